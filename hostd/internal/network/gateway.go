package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"

	"github.com/vishvananda/netlink"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/egress"
)

// Guest is what a gateway knows of its sandbox.
type Guest struct {
	Egress sandbox.Egress
	// Peers, which may be nil, resolves the names of the guest's peers.
	Peers PeerResolver
	// Refused, which may be nil, is told what the egress rules have refused; see egress.Config.
	Refused func(detail string)
	// Running means that an earlier daemon has served the gateway, and left its routes there.
	Running bool
}

// Gateway is a daemon's handle on the network of a running machine.
type Gateway struct {
	// Guard keeps the guest to its egress rules.
	Guard     *egress.Guard
	namespace *Namespace
	dns       *forwarder
}

// Open opens the network that Create made, routes what the guest may reach, and serves its DNS.
func (n *Network) Open(dir string, guest Guest) (*Gateway, error) {
	namespace, err := openNamespace(GatewayPath(dir))
	if err != nil {
		return nil, err
	}
	g, routes := &Gateway{namespace: namespace}, &routeTable{gateway: namespace, unread: guest.Running, noUplink: n.tables == nil && !guest.Running}
	g.Guard, err = egress.NewGuard(egress.Config{Operator: n.config.Egress, Router: routes, File: filepath.Join(dir, lookupsFile), Refused: guest.Refused}, guest.Egress)
	if err != nil {
		return nil, errors.Join(err, namespace.Close())
	}
	g.dns = &forwarder{servers: n.config.Resolvers, peers: guest.Peers, guard: g.Guard}
	if err := g.dns.listen(namespace); err != nil {
		return nil, errors.Join(fmt.Errorf("serve DNS: %w", err), namespace.Close())
	}
	return g, nil
}

// SetEgress replaces the guest's egress rules, and ends its connections to what they close.
func (g *Gateway) SetEgress(rules sandbox.Egress) error { return g.Guard.SetRules(rules) }

// Dial connects to a TCP port of the guest.
func (g *Gateway) Dial(ctx context.Context, port int) (net.Conn, error) {
	conn, err := g.namespace.dial(ctx, netip.AddrPort{}, port)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Traffic returns the bytes that have gone to the guest and come from it.
func (g *Gateway) Traffic() (in, out int64) {
	_ = g.namespace.inside(func() error { // A link that has gone counts nothing.
		link, err := netlink.LinkByName(GuestDevice)
		if err == nil && link.Attrs().Statistics != nil {
			in, out = int64(link.Attrs().Statistics.TxBytes), int64(link.Attrs().Statistics.RxBytes)
		}
		return err
	})
	return in, out
}

// Close lets go of the network without removing it.
func (g *Gateway) Close() {
	g.dns.close()
	_ = g.namespace.Close()
}
