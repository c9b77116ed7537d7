package control

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Host is a registered host as operators see it.
type Host struct {
	hostapi.HostInfo
	State string           `json:"state" enum:"alive,draining,drained,lost" doc:"A drained host holds nothing that is not elsewhere too, and can be shut down."`
	Load  hostapi.Capacity `json:"load" doc:"What its sandboxes add up to."`
	// DrainError is empty unless it is draining.
	DrainError string `json:"drain_error,omitempty" doc:"Why the last try at moving something failed."`
}

// Hosts lists the registered hosts.
func (s *Service) Hosts(ctx context.Context) ([]Host, error) {
	fleet, err := s.fleet(ctx)
	if err != nil {
		return nil, err
	}
	stock, err := s.stock(ctx, fleet)
	hosts := make([]Host, len(fleet.Hosts))
	for i, host := range fleet.Hosts {
		hosts[i] = Host{HostInfo: host.HostInfo, State: "alive", Load: host.Load}
		switch {
		case host.Lost:
			hosts[i].State = "lost"
		case host.Draining && stock.isDrained(host):
			hosts[i].State = "drained"
		case host.Draining:
			hosts[i].State, hosts[i].DrainError = "draining", host.DrainError
		}
	}
	slices.SortFunc(hosts, func(a, b Host) int { return strings.Compare(a.ID, b.ID) })
	return hosts, err
}

// Host returns one registered host.
func (s *Service) Host(ctx context.Context, id string) (Host, error) {
	hosts, err := s.Hosts(ctx)
	if err != nil {
		return Host{}, err
	}
	if at := slices.IndexFunc(hosts, func(host Host) bool { return strings.EqualFold(host.ID, id) }); at >= 0 {
		return hosts[at], nil
	}
	return Host{}, sandbox.Errorf(sandbox.CodeNoRoute, "there is no such host")
}

// ForgetHost takes a lost host off the list, and stops waiting for it to acknowledge deletions. Its sandboxes keep their records.
func (s *Service) ForgetHost(ctx context.Context, id string) error {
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
func (s *Service) Ready(ctx context.Context) error {
	fleet, err := s.fleet(ctx)
	if err == nil {
		_, err = s.first(ctx, rank(fleet.Hosts, need{}))
	}
	return err
}

// Serving returns nil if Redis answers, and is not known to lack records.
func (s *Service) Serving(ctx context.Context) error {
	_, err := s.fleet(ctx)
	if err == nil && s.memory.rebuiltSince(time.Now()) {
		return rebuilding()
	}
	return err
}

// Census counts the sandboxes in each state but deleted.
func (s *Service) Census(ctx context.Context) (map[sandbox.State]int, error) {
	return s.store.Census(ctx)
}

// SweeperLag returns how long the most overdue sandbox had been due at this edge's last sweep.
func (s *Service) SweeperLag() time.Duration { return time.Duration(s.lag.Load()) }

func (s *Service) client(host store.Host) *hostapi.Client {
	client, ok := s.clients.Load(host.Address)
	if !ok {
		client, _ = s.clients.LoadOrStore(host.Address, hostapi.NewClient(host.Address, s.tokens, s.identity))
	}
	return client.(*hostapi.Client)
}

// reach returns the client for a host, unless it is lost. Another may then be running its sandboxes.
func (s *Service) reach(ctx context.Context, id string) (*hostapi.Client, error) {
	host, err := s.store.Host(ctx, id)
	if err != nil {
		return nil, err
	} else if host.Lost {
		return nil, s.hostLost()
	}
	return s.client(host), nil
}

func (s *Service) hostLost() error {
	return sandbox.Errorf(sandbox.CodeHostLost, "its host has been silent for over %v", s.store.Lease)
}
