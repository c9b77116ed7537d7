package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"

	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
)

// The guest link. Snapshots hold its addresses, so they never change.
const (
	GuestIP   = agentapi.GuestIP
	GatewayIP = agentapi.GatewayIP
	linkBits  = agentapi.LinkBits
	// GuestDevice is the link's name in the gateway.
	GuestDevice = "guest"
	vethInGuest = "eth0"
)

var (
	// GuestMAC is fixed like the addresses, or the neighbour tables would go stale at a restore.
	GuestMAC   = net.HardwareAddr{0x02, 0x52, 0, 0, 0, 2}
	gatewayMAC = net.HardwareAddr{0x02, 0x52, 0, 0, 0, 1}
	guestLink  = netip.PrefixFrom(netip.MustParseAddr(GuestIP), linkBits).Masked()
)

// Veth is the Link for a runtime that takes over every interface of a
// namespace. That namespace is a second one, at GuestPath.
func Veth(dir string, gateway *Namespace) error {
	guest, err := newNamespace()
	if err != nil {
		return err
	}
	defer guest.Close()
	if err := guest.keepAt(GuestPath(dir)); err != nil {
		return err
	}
	if err := addGuestLink(gateway, newVeth(GuestDevice, gatewayMAC, vethInGuest, GuestMAC, guest)); err != nil {
		return err
	}
	return guest.inside(func() error {
		loopback, err1 := netlink.LinkByName("lo")
		eth, err2 := netlink.LinkByName(vethInGuest)
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		// Only the loopback keeps IPv6, for apps that listen on ::1.
		return errors.Join(setIPv6Off(vethInGuest), netlink.LinkSetUp(loopback), bringUp(eth, GuestIP, GatewayIP, gatewayMAC),
			netlink.RouteAdd(&netlink.Route{LinkIndex: eth.Attrs().Index, Gw: net.ParseIP(GatewayIP)}))
	})
}

// Tap returns the Link for a virtual machine that runs in the gateway as user.
func Tap(user int) Link {
	return func(_ string, gateway *Namespace) error {
		attrs := netlink.NewLinkAttrs()
		attrs.Name = GuestDevice
		return addGuestLink(gateway, &netlink.Tuntap{
			LinkAttrs: attrs, Mode: netlink.TUNTAP_MODE_TAP, Owner: uint32(user), Group: uint32(user),
			Flags: netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR,
		})
	}
}

func newVeth(name string, mac net.HardwareAddr, peer string, peerMAC net.HardwareAddr, peerIn *Namespace) *netlink.Veth {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr = name, mac
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = peer, peerMAC, netlink.NsFd(peerIn.file.Fd())
	return veth
}

func addGuestLink(gateway *Namespace, link netlink.Link) error {
	return gateway.inside(func() error {
		if err := netlink.LinkAdd(link); err != nil {
			return err
		}
		// Reverse-path filtering drops every packet from the guest with a source that is not its own.
		return errors.Join(sysctl("ipv4/conf/"+GuestDevice+"/rp_filter", 1), netlink.LinkSetHardwareAddr(link, gatewayMAC),
			bringUp(link, GatewayIP, GuestIP, GuestMAC))
	})
}

func bringUp(link netlink.Link, own, peer string, peerMAC net.HardwareAddr) error {
	address := netip.PrefixFrom(netip.MustParseAddr(own), linkBits)
	return errors.Join(netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(address)}), netlink.LinkSetUp(link), addNeighbour(link, peer, peerMAC))
}

// addNeighbour spares the first packet an ARP exchange.
func addNeighbour(link netlink.Link, ip string, mac net.HardwareAddr) error {
	return netlink.NeighAdd(&netlink.Neigh{LinkIndex: link.Attrs().Index, State: netlink.NUD_PERMANENT, IP: net.ParseIP(ip), HardwareAddr: mac})
}

// sysctl sets a value in the namespace of the calling thread.
func sysctl(name string, value int) error {
	return os.WriteFile("/proc/sys/net/"+name, fmt.Append(nil, value), 0)
}

func setIPv6Off(link string) error {
	err := sysctl("ipv6/conf/"+link+"/disable_ipv6", 1)
	if errors.Is(err, os.ErrNotExist) {
		return nil // The kernel has no IPv6.
	}
	return err
}
