package network

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/vishvananda/netlink"
)

// The two ends of every guest link. Snapshots hold these values, so they never
// change. RFC 7335 sets the range aside for links that stay inside one machine,
// so it hides no network that a guest might be allowed to reach.
const (
	GuestIP   = "192.0.0.2"
	gatewayIP = "192.0.0.1"
	linkBits  = 30
)

var (
	guestMAC   = net.HardwareAddr{0x02, 0x52, 0, 0, 0, 2}
	gatewayMAC = net.HardwareAddr{0x02, 0x52, 0, 0, 0, 1}
)

// Join links a guest's namespace to its gateway's with a veth pair.
func Join(gateway, guest *Namespace) error {
	err := gateway.inside(func() error {
		if err := setIPv6Off("default"); err != nil {
			return err
		}
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.HardwareAddr = "guest", gatewayMAC
		veth := netlink.NewVeth(attrs)
		veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = "eth0", guestMAC, netlink.NsFd(guest.file.Fd())
		if err := netlink.LinkAdd(veth); err != nil {
			return err
		}
		return bringUp(veth, gatewayIP, GuestIP, guestMAC)
	})
	if err != nil {
		return fmt.Errorf("set up the gateway's link: %w", err)
	}
	err = guest.inside(func() error {
		loopback, err1 := netlink.LinkByName("lo")
		eth, err2 := netlink.LinkByName("eth0")
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		// Only the loopback keeps IPv6, for apps that listen on ::1.
		return errors.Join(setIPv6Off("eth0"), netlink.LinkSetUp(loopback), bringUp(eth, GuestIP, gatewayIP, gatewayMAC),
			netlink.RouteAdd(&netlink.Route{LinkIndex: eth.Attrs().Index, Gw: net.ParseIP(gatewayIP)}))
	})
	if err != nil {
		return fmt.Errorf("set up the guest's link: %w", err)
	}
	return nil
}

// bringUp gives link its address and a fixed neighbour, which spares the first dial an ARP exchange.
func bringUp(link netlink.Link, own, peer string, peerMAC net.HardwareAddr) error {
	return errors.Join(
		netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(own), Mask: net.CIDRMask(linkBits, 32)}}),
		netlink.LinkSetUp(link),
		netlink.NeighAdd(&netlink.Neigh{LinkIndex: link.Attrs().Index, State: netlink.NUD_PERMANENT, IP: net.ParseIP(peer), HardwareAddr: peerMAC}),
	)
}

func setIPv6Off(link string) error {
	err := os.WriteFile("/proc/sys/net/ipv6/conf/"+link+"/disable_ipv6", []byte("1"), 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil // The kernel has no IPv6.
	}
	return err
}
