package placement

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Templates is the hosts with their templates. A name means its latest template on any of them.
type Templates struct {
	Hosts []store.Host
	Held  map[string][]hostapi.HeldTemplate // by host
	// latest has the latest template of each name. It leaves out the templates that only a lost host could supply.
	latest []hostapi.HeldTemplate
}

// SameName reports whether two templates have one name in one workspace.
func SameName(a, b sandbox.Template) bool { return a.Workspace == b.Workspace && a.Name == b.Name }

// All returns the latest template of each name.
func (ts Templates) All() (all []sandbox.Template) {
	for _, t := range ts.latest {
		all = append(all, t.Template)
	}
	return all
}

// Named returns what a host has under a template's name.
func (ts Templates) Named(host store.Host, t sandbox.Template) (hostapi.HeldTemplate, bool) {
	at := slices.IndexFunc(ts.Held[host.ID], func(own hostapi.HeldTemplate) bool { return SameName(own.Template, t) })
	if at < 0 {
		return hostapi.HeldTemplate{}, false
	}
	return ts.Held[host.ID][at], true
}

// Has reports whether a host has this very template under its name.
func (ts Templates) Has(host store.Host, t sandbox.Template) bool {
	own, named := ts.Named(host, t)
	return named && own.ID == t.ID
}

// HostsFor ranks the hosts for a new sandbox, and maps each host that would have to fetch the template to that template.
func (ts Templates) HostsFor(workspace string, spec sandbox.Spec) (hosts []store.Host, fetches map[string]*sandbox.Template, _ error) {
	ranked := Rank(ts.Hosts, Need{Capacity: SizeOf(spec)})
	if len(ranked) == 0 {
		return nil, nil, NoHost()
	}
	t, err := sandbox.FindTemplate(ts.All(), workspace, spec.Template)
	if err != nil {
		return nil, nil, err
	}
	replicated := slices.ContainsFunc(ts.Hosts, func(host store.Host) bool {
		own, _ := ts.Named(host, t)
		return own.ID == t.ID && own.Replicated
	})
	fetches = map[string]*sandbox.Template{}
	for _, host := range ranked {
		// Every host builds its own base template, so its ID may differ.
		if _, named := ts.Named(host, t); ts.Has(host, t) || named && strings.EqualFold(spec.Template, sandbox.DefaultTemplate) {
			hosts = append(hosts, host)
		} else if replicated && host.HasStorage && t.Name != sandbox.DefaultTemplate {
			hosts, fetches[host.ID] = append(hosts, host), &t
		}
	}
	return hosts, fetches, nil
}

// OnlyOn returns the templates that would be lost with a host.
func (ts Templates) OnlyOn(host store.Host) (only []hostapi.HeldTemplate) {
	for _, t := range ts.latest {
		own, _ := ts.Named(host, t.Template)
		elsewhere := slices.ContainsFunc(Rank(ts.Hosts, Need{Avoid: host.ID}), func(other store.Host) bool { return ts.Has(other, t.Template) })
		if own.ID == t.ID && !elsewhere && t.Name != sandbox.DefaultTemplate {
			only = append(only, own)
		}
	}
	return only
}

// IsDrained reports whether a host has no sandbox or snapshot, and no template that would be lost with it.
func (ts Templates) IsDrained(host store.Host) bool {
	return host.Sandboxes == 0 && host.Snapshots == 0 && len(ts.OnlyOn(host)) == 0
}

// NewTemplates takes the templates that each host holds, by its ID.
func NewTemplates(hosts []store.Host, held map[string][]hostapi.HeldTemplate) Templates {
	ts := Templates{Hosts: hosts, Held: held}
	for _, host := range hosts {
		for _, t := range held[host.ID] {
			if !host.Lost || t.Replicated && t.Name != sandbox.DefaultTemplate {
				ts.latest = append(ts.latest, t)
			}
		}
	}
	slices.SortFunc(ts.latest, func(a, b hostapi.HeldTemplate) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Workspace, b.Workspace), b.CreatedAt.Compare(a.CreatedAt))
	})
	ts.latest = slices.CompactFunc(ts.latest, func(a, b hostapi.HeldTemplate) bool { return SameName(a.Template, b.Template) })
	return ts
}
