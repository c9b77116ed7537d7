// Package hosts takes the hosts' heartbeats, and lets operators list, drain and remove hosts.
package hosts

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/fleet"
	"github.com/rouse-proxy/rouse/control/internal/placement"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Registry stores the hosts' heartbeats in Redis, and serves operators' calls about hosts.
type Registry struct {
	store  *store.Store
	fleet  *fleet.Fleet
	tokens hostapi.Tokens
	// onlyTLS refuses heartbeats on the public API.
	onlyTLS bool
}

// New returns a Registry. With onlyTLS it takes heartbeats only from the handler that Heartbeats returns.
func New(store *store.Store, fleet *fleet.Fleet, tokens hostapi.Tokens, onlyTLS bool) *Registry {
	return &Registry{store, fleet, tokens, onlyTLS}
}

// Host is a registered host as operators see it.
type Host struct {
	hostapi.HostInfo
	State string           `json:"state" enum:"alive,draining,drained,lost" doc:"A drained host holds nothing that is not elsewhere too, and can be shut down."`
	Load  hostapi.Capacity `json:"load" doc:"What its sandboxes add up to."`
	// DrainError is empty unless the host is draining.
	DrainError string `json:"drain_error,omitempty" doc:"Why the last try at moving something failed."`
}

// Hosts lists the registered hosts.
func (s *Registry) Hosts(ctx context.Context) ([]Host, error) {
	all, err := s.fleet.List(ctx)
	if err != nil {
		return nil, err
	}
	templates, err := s.fleet.TemplatesOf(ctx, all)
	hosts := make([]Host, len(all.Hosts))
	for i, host := range all.Hosts {
		hosts[i] = Host{HostInfo: host.HostInfo, State: "alive", Load: host.Load}
		switch {
		case host.Lost:
			hosts[i].State = "lost"
		case host.Draining && templates.IsDrained(host):
			hosts[i].State = "drained"
		case host.Draining:
			hosts[i].State, hosts[i].DrainError = "draining", host.DrainError
		}
	}
	slices.SortFunc(hosts, func(a, b Host) int { return strings.Compare(a.ID, b.ID) })
	return hosts, err
}

// Host returns one registered host.
func (s *Registry) Host(ctx context.Context, id string) (Host, error) {
	hosts, err := s.Hosts(ctx)
	if err != nil {
		return Host{}, err
	}
	if at := slices.IndexFunc(hosts, func(host Host) bool { return strings.EqualFold(host.ID, id) }); at >= 0 {
		return hosts[at], nil
	}
	return Host{}, sandbox.Errorf(sandbox.CodeNoRoute, "there is no such host")
}

// Savings asks a host how much memory and disk sleep saves it.
func (s *Registry) Savings(ctx context.Context, id string) (hostapi.Savings, error) {
	host, err := s.Host(ctx, id)
	if err = cmp.Or(err, host.Features.Require(sandbox.FeatureSavings, "the host")); err != nil {
		return hostapi.Savings{}, err
	}
	client, err := s.fleet.Reach(ctx, host.ID)
	if err != nil {
		return hostapi.Savings{}, err
	}
	return hostapi.Totals{Client: client}.Savings(ctx)
}

// ForgetHost takes a lost host off the list, and stops waiting for it to acknowledge deletions. Its sandboxes keep their records.
func (s *Registry) ForgetHost(ctx context.Context, id string) error {
	host, err := s.Host(ctx, id)
	if err != nil {
		return err
	}
	if forgotten, err := s.store.Forget(ctx, host.ID); forgotten || err != nil {
		return err
	}
	return sandbox.Errorf(sandbox.CodeHostAlive, "only a lost host can be removed; drain it, stop its daemon, and wait %v", s.store.Lease)
}

// Ready returns nil if a sandbox could be created now.
func (s *Registry) Ready(ctx context.Context) error {
	all, err := s.fleet.List(ctx)
	if err == nil {
		_, err = s.fleet.First(ctx, placement.Rank(all.Hosts, placement.Need{}))
	}
	return err
}

// Serving returns nil if Redis answers, and is not known to lack records.
func (s *Registry) Serving(ctx context.Context) error {
	_, err := s.fleet.List(ctx)
	if err == nil && s.fleet.RebuiltSince(time.Now()) {
		return fleet.Rebuilding()
	}
	return err
}

// Drain starts or ends the emptying of a host. The edges then do it in the background.
func (s *Registry) Drain(ctx context.Context, id string, draining bool) (Host, error) {
	host, err := s.Host(ctx, id)
	if err != nil {
		return host, err
	}
	client, err := s.fleet.Reach(ctx, host.ID)
	if err == nil {
		err = client.Drain(ctx, draining)
	}
	if err == nil {
		err = client.Sync(ctx)
	}
	if err != nil {
		return host, err
	}
	return s.Host(ctx, id)
}
