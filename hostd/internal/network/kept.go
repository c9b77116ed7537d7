package network

import (
	"context"
	"errors"
	"hash/fnv"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A connection that is kept through a hibernation comes from one of these ports, which are below those that Linux picks by itself,
// or goes to an address in peerRange. That is how rouse-runsc knows it. Memory images hold such connections, so these values never change.
const firstKeptPort, lastKeptPort = 10000, 29999

// peerRange is reserved and in ranges.Closed, so it hides no host that a guest could otherwise reach.
var peerRange = netip.MustParsePrefix("240.0.0.0/8")

// PeerAddress returns the address at which a guest reaches the peer that it knows by name. It is
// the same on every host, so an app may remember it across a sleep, a move or a fork.
func PeerAddress(name string) netip.Addr {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(name)) // It never fails.
	sum := hash.Sum32()
	return netip.AddrFrom4([4]byte{peerRange.Addr().As4()[0], byte(sum >> 16), byte(sum >> 8), 1 + byte(sum%254)})
}

// DialKept is like Dial, for a connection that is to be kept through a hibernation.
func (g *Gateway) DialKept(ctx context.Context, port int) (conn *net.TCPConn, err error) {
	for range 100 {
		from := netip.AddrPortFrom(netip.MustParseAddr(GatewayIP), uint16(firstKeptPort+rand.N(lastKeptPort-firstKeptPort+1)))
		if conn, err = g.namespace.dial(ctx, from, port); !errors.Is(err, syscall.EADDRINUSE) && !errors.Is(err, syscall.EADDRNOTAVAIL) {
			break
		}
	}
	return conn, err
}

// ListenAsPeer takes the guest's connections to one port of a PeerAddress.
func (g *Gateway) ListenAsPeer(address netip.AddrPort) (listener *net.TCPListener, _ error) {
	err := g.Inside(func() error {
		link, err := netlink.LinkByName(GuestDevice)
		if err == nil {
			err = netlink.RouteReplace(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: ipNet(peerRange), Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST})
		}
		if err != nil {
			return err
		}
		config := net.ListenConfig{}
		config.SetMultipathTCP(false) // Only a plain TCP socket can be kept.
		opened, err := config.Listen(context.Background(), "tcp4", address.String())
		listener, _ = opened.(*net.TCPListener)
		return err
	})
	return listener, err
}

// Inside runs fn on a thread that is in the gateway.
func (g *Gateway) Inside(fn func() error) error { return g.namespace.inside(fn) }
