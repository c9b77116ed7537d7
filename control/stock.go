package control

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// stock is the hosts with their templates. A name means its latest template on any of them.
type stock struct {
	hosts []store.Host
	held  map[string][]hostapi.HeldTemplate // by host
	// latest has each name once. It leaves out what only a lost host could supply.
	latest []hostapi.HeldTemplate
}

func sameName(a, b sandbox.Template) bool { return a.Workspace == b.Workspace && a.Name == b.Name }

func (s *Service) stock(ctx context.Context, fleet store.Fleet) (stock, error) {
	held, err := s.store.Templates(ctx)
	st := stock{hosts: fleet.Hosts, held: held}
	for _, host := range fleet.Hosts {
		for _, t := range held[host.ID] {
			if !host.Lost || t.Replicated && t.Name != sandbox.DefaultTemplate {
				st.latest = append(st.latest, t)
			}
		}
	}
	slices.SortFunc(st.latest, func(a, b hostapi.HeldTemplate) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Workspace, b.Workspace), b.CreatedAt.Compare(a.CreatedAt))
	})
	st.latest = slices.CompactFunc(st.latest, func(a, b hostapi.HeldTemplate) bool { return sameName(a.Template, b.Template) })
	return st, err
}

func (s *Service) currentStock(ctx context.Context) (stock, error) {
	fleet, err := s.fleet(ctx)
	if err != nil {
		return stock{}, err
	}
	return s.stock(ctx, fleet)
}

func (st stock) templates() (all []sandbox.Template) {
	for _, t := range st.latest {
		all = append(all, t.Template)
	}
	return all
}

// named returns what a host has under a template's name.
func (st stock) named(host store.Host, t sandbox.Template) (hostapi.HeldTemplate, bool) {
	at := slices.IndexFunc(st.held[host.ID], func(own hostapi.HeldTemplate) bool { return sameName(own.Template, t) })
	if at < 0 {
		return hostapi.HeldTemplate{}, false
	}
	return st.held[host.ID][at], true
}

func (st stock) has(host store.Host, t sandbox.Template) bool {
	own, named := st.named(host, t)
	return named && own.ID == t.ID
}

// hostsFor ranks the hosts for a new sandbox, and returns the template for each that would have to fetch it.
func (st stock) hostsFor(workspace string, spec sandbox.Spec) (hosts []store.Host, fetches map[string]*sandbox.Template, _ error) {
	ranked := rank(st.hosts, need{Capacity: sizeOf(spec)})
	if len(ranked) == 0 {
		return nil, nil, noHost()
	}
	t, err := sandbox.FindTemplate(st.templates(), workspace, spec.Template)
	if err != nil {
		return nil, nil, err
	}
	replicated := slices.ContainsFunc(st.hosts, func(host store.Host) bool {
		own, _ := st.named(host, t)
		return own.ID == t.ID && own.Replicated
	})
	fetches = map[string]*sandbox.Template{}
	for _, host := range ranked {
		// Every host builds a base of its own.
		if _, named := st.named(host, t); st.has(host, t) || named && strings.EqualFold(spec.Template, sandbox.DefaultTemplate) {
			hosts = append(hosts, host)
		} else if replicated && host.HasStorage && t.Name != sandbox.DefaultTemplate {
			hosts, fetches[host.ID] = append(hosts, host), &t
		}
	}
	return hosts, fetches, nil
}

// onlyOn returns the templates that would go with a host.
func (st stock) onlyOn(host store.Host) (only []hostapi.HeldTemplate) {
	for _, t := range st.latest {
		own, _ := st.named(host, t.Template)
		elsewhere := slices.ContainsFunc(rank(st.hosts, need{avoid: host.ID}), func(other store.Host) bool { return st.has(other, t.Template) })
		if own.ID == t.ID && !elsewhere && t.Name != sandbox.DefaultTemplate {
			only = append(only, own)
		}
	}
	return only
}

func (st stock) isDrained(host store.Host) bool {
	return host.Sandboxes == 0 && host.Snapshots == 0 && len(st.onlyOn(host)) == 0
}
