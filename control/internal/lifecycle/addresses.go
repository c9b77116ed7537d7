package lifecycle

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// AddressRules are the subdomains and the edge ports that the operator offers.
type AddressRules struct {
	// Subdomains are patterns, in which * stands for any text.
	Subdomains []string
	// Both are 0 if there are no edge ports.
	FirstEdgePort, LastEdgePort int
}

// settleAddresses refuses the addresses of ports that the operator does not offer, and picks the edge ports that are left open.
// before has the sandbox's ports until now.
func (s *Manager) settleAddresses(ctx context.Context, ports []sandbox.Port, before sandbox.Spec) error {
	rules := s.addresses
	for n, port := range ports {
		had := before.SettingsOf(port.Port)
		switch {
		case port.Subdomain != "" && port.Subdomain != had.Subdomain && !sandbox.FitsSubdomains(port.Subdomain, rules.Subdomains):
			return sandbox.Invalid("subdomain", "%q fits none of the operator's patterns, which are set by the option subdomains: %s", port.Subdomain, strings.Join(rules.Subdomains, " "))
		case port.EdgePort == 0:
		case had.EdgePort != 0 && (port.EdgePort == had.EdgePort || port.EdgePort == sandbox.AnyEdgePort):
			ports[n].EdgePort = had.EdgePort
		case rules.FirstEdgePort == 0:
			return sandbox.Invalid("edge_port", "needs the operator to offer a range, with the option edge_ports or with `rouse up --edge-ports`")
		case port.EdgePort == sandbox.AnyEdgePort:
			free, err := s.store.FreeEdgePorts(ctx, rules.FirstEdgePort, rules.LastEdgePort)
			if err != nil {
				return err
			}
			free = slices.DeleteFunc(free, func(number int) bool {
				return slices.ContainsFunc(ports, func(other sandbox.Port) bool { return other.EdgePort == number })
			})
			if len(free) == 0 {
				return sandbox.Errorf(sandbox.CodeQuota, "all the edge ports from %d to %d are taken", rules.FirstEdgePort, rules.LastEdgePort)
			}
			ports[n].EdgePort = s.edgePorts.pick(free)
		case port.EdgePort < rules.FirstEdgePort || port.EdgePort > rules.LastEdgePort:
			return sandbox.Invalid("edge_port", "must be between %d and %d, or -1 for any that is free, not %d", rules.FirstEdgePort, rules.LastEdgePort, port.EdgePort)
		}
	}
	return nil
}

// portPicker hands out edge ports in turn. So one edge never picks a port twice at once, and a freed port is the last to get
// a new owner. Each edge starts at a random port, so two edges seldom pick the same.
type portPicker struct {
	mu   sync.Mutex // guards last
	last int
}

// pick takes ports in rising order.
func (p *portPicker) pick(free []int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	at, _ := slices.BinarySearch(free, p.last+1)
	if p.last == 0 {
		at = rand.N(len(free))
	}
	p.last = free[at%len(free)]
	return p.last
}

// putPort is Change for a port with a subdomain or an edge port.
func (s *Manager) putPort(ctx context.Context, workspace, ref string, change sandbox.Change) (sandbox.Report, error) {
	record, err := s.directory.Live(ctx, workspace, ref)
	if err != nil {
		return sandbox.Report{}, err
	}
	changed, err := record.With(change, time.Now())
	if err != nil {
		return sandbox.Report{}, err
	}
	ports := []sandbox.Port{{Port: change.PutPort.Port, PortSettings: changed.SettingsOf(change.PutPort.Port)}}
	if err := s.settleAddresses(ctx, ports, record.Spec); err != nil {
		return sandbox.Report{}, err
	}
	change.PutPort = &ports[0]
	fresh := slices.DeleteFunc(ports[0].Addresses(), func(address string) bool { return record.PortAt(address) != 0 })
	return s.changeWithAddresses(ctx, record, change, fresh)
}

// changeWithAddresses makes a change that gives a sandbox addresses, unless another sandbox has one of them. They are taken
// first. A record that lists an address gets it as soon as it is free, so only the holder's record may list it.
func (s *Manager) changeWithAddresses(ctx context.Context, record sandbox.Record, change sandbox.Change, addresses []string) (report sandbox.Report, err error) {
	ctx = context.WithoutCancel(ctx)
	for _, address := range addresses {
		if err == nil {
			err = s.store.TakeDomain(ctx, address, record.ID)
		}
	}
	if err == nil {
		report, err = s.change(ctx, record.Workspace, record.ID.String(), change)
	}
	for _, address := range addresses {
		if err != nil {
			_ = s.store.ReleaseDomain(ctx, address, record.ID) // The sandbox's next status releases it too.
		}
	}
	return report, err
}
