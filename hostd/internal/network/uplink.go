package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// anyUplink starts the name of every uplink in the host's namespace.
	anyUplink = "rou"
	uplink    = "uplink"
	// hostHop stands for the host on an uplink. No interface has this address.
	hostHop = "192.0.0.5"
)

var (
	// uplinkPool gives each gateway an address that the host can tell apart. It
	// is half of the range that RFC 2544 keeps off real networks.
	uplinkPool = netip.MustParsePrefix("198.19.0.0/16")

	uplinkMAC = net.HardwareAddr{0x02, 0x52, 0, 0, 1, 2}
	hostMAC   = net.HardwareAddr{0x02, 0x52, 0, 0, 1, 1}
)

func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), 32)}
}

// addUplink joins a gateway's namespace to the host's, behind NAT. It adds no
// route, so nothing leaves until a policy is applied.
func (n *Network) addUplink(gateway *Namespace) error {
	address, err := n.claimAddress(gateway)
	if err != nil {
		return fmt.Errorf("add an uplink: %w", err)
	}
	return gateway.inside(func() error {
		link, err := netlink.LinkByName(uplink)
		if err != nil {
			return err
		}
		return errors.Join(
			netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(address)}), netlink.LinkSetUp(link), addNeighbour(link, hostHop, hostMAC),
			sysctl("ipv4/ip_forward", 1),
			// iptables starts from this thread, and so in this namespace.
			n.tables.Append("nat", "POSTROUTING", "-o", uplink, "-j", "MASQUERADE"),
		)
	})
}

// claimAddress makes the veth pair, and routes a free address to it. The
// host's routing table is the allocator: it refuses a second route to an
// address, whichever daemon made the first, and forgets it with the link.
func (n *Network) claimAddress(gateway *Namespace) (netip.Prefix, error) {
	for range 100 {
		slot := uint16(1 + rand.N(1<<16-2))
		ip := uplinkPool.Addr().As4()
		binary.BigEndian.PutUint16(ip[2:], slot)
		address := netip.PrefixFrom(netip.AddrFrom4(ip), 32)

		link := newVeth(fmt.Sprintf("%s%04x", n.linkPrefix, slot), hostMAC, uplink, uplinkMAC, gateway)
		err := netlink.LinkAdd(link)
		if err == nil {
			err = errors.Join(setIPv6Off(link.Name), netlink.LinkSetUp(link), addNeighbour(link, address.Addr().String(), uplinkMAC),
				netlink.RouteAdd(&netlink.Route{LinkIndex: link.Index, Dst: ipNet(address), Scope: netlink.SCOPE_LINK}))
			if err != nil {
				_ = netlink.LinkDel(link)
			}
		}
		if !errors.Is(err, unix.EEXIST) {
			return address, err
		}
	}
	return netip.Prefix{}, fmt.Errorf("no address is free in %s", uplinkPool)
}

// removeUplink deletes the gateway's uplink now. The kernel would delete it with the namespace, but only once the
// namespace's last socket has closed.
func removeUplink(gateway *Namespace) error {
	return gateway.inside(func() error {
		link, err := netlink.LinkByName(uplink)
		if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
			return nil
		} else if err != nil {
			return err
		}
		return netlink.LinkDel(link)
	})
}
