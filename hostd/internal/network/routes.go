package network

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/egress"
	"github.com/rouse-proxy/rouse/hostd/internal/keptconn"
)

const (
	// policyPriority marks the routes of the egress rules. It also puts them behind the guest link's own route, in case
	// one of them has the same prefix.
	policyPriority = 1
	// maxResetting bounds the addresses for which a gateway answers with resets.
	maxResetting = 1024
)

// routeTable is the egress.Router of a gateway. The egress.Guard's lock guards it.
type routeTable struct {
	gateway *Namespace
	// noUplink means that the operator allowed no egress when the gateway was made, so it has no routes.
	noUplink bool
	// unread is set until the routes that an earlier daemon left have been read into installed.
	unread bool
	// installed has the type of each route that the kernel has: unicast, unreachable or local.
	installed map[netip.Prefix]int
	// resetting has the closed addresses that the guest had connections to. Their routes are local, so the gateway
	// answers for them with a reset. TCP takes "unreachable" for a passing fault, and would try for minutes.
	resetting []netip.Addr
}

// Set implements egress.Router.
func (r *routeTable) Set(routes egress.Routes) error {
	if r.noUplink {
		return nil
	}
	wanted := make(map[netip.Prefix]int, len(routes))
	for prefix, open := range routes {
		if wanted[prefix] = unix.RTN_UNREACHABLE; open {
			wanted[prefix] = unix.RTN_UNICAST
		}
		if prefix.Bits() > linkBits && guestLink.Contains(prefix.Addr()) {
			delete(wanted, prefix) // This route would cut the host off from the guest.
		}
	}
	r.resetting = slices.DeleteFunc(r.resetting, routes.Reach)
	for _, address := range r.resetting {
		wanted[netip.PrefixFrom(address, 32)] = unix.RTN_LOCAL
	}
	if maps.Equal(wanted, r.installed) {
		return nil
	}
	return r.gateway.inside(func() error { return r.install(wanted) })
}

// install changes the kernel's routes into wanted. It adds the longest prefixes first, and then removes the shortest first, so
// that each address goes straight from its old verdict to its new one. The caller's thread is in the gateway.
func (r *routeTable) install(wanted map[netip.Prefix]int) error {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	link, err := handle.LinkByName(uplink)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		r.noUplink = true
		return nil
	} else if err != nil {
		return err
	}
	if err := r.read(handle); err != nil {
		return fmt.Errorf("list the gateway's routes: %w", err)
	}
	for _, prefix := range slices.Backward(differing(wanted, r.installed)) {
		if err := handle.RouteReplace(newRoute(prefix, wanted[prefix], link)); err != nil {
			return fmt.Errorf("route %s: %w", prefix, err)
		}
		r.installed[prefix] = wanted[prefix]
	}
	for _, prefix := range differing(r.installed, wanted) {
		if err := handle.RouteDel(newRoute(prefix, r.installed[prefix], link)); err != nil {
			return fmt.Errorf("remove the route to %s: %w", prefix, err)
		}
		delete(r.installed, prefix)
	}
	return nil
}

// differing returns the prefixes of these that those lacks or has with another type, shortest first.
func differing(these, those map[netip.Prefix]int) (prefixes []netip.Prefix) {
	for prefix, kind := range these {
		if those[prefix] != kind {
			prefixes = append(prefixes, prefix)
		}
	}
	slices.SortFunc(prefixes, func(a, b netip.Prefix) int { return cmp.Compare(a.Bits(), b.Bits()) })
	return prefixes
}

func newRoute(prefix netip.Prefix, kind int, uplink netlink.Link) *netlink.Route {
	route := &netlink.Route{Dst: ipNet(prefix), Type: kind, Priority: policyPriority}
	switch kind {
	case unix.RTN_UNICAST:
		route.LinkIndex, route.Gw, route.Flags = uplink.Attrs().Index, net.ParseIP(hostHop), unix.RTNH_F_ONLINK
	case unix.RTN_LOCAL:
		route.LinkIndex, route.Scope = uplink.Attrs().Index, netlink.SCOPE_HOST
	}
	return route
}

// read makes sure that installed has the routes that the gateway had before this daemon set any.
func (r *routeTable) read(handle *netlink.Handle) error {
	if r.installed == nil {
		r.installed = map[netip.Prefix]int{}
	}
	if !r.unread {
		return nil
	}
	found, err := handle.RouteList(nil, netlink.FAMILY_V4)
	for _, route := range found {
		if route.Priority == policyPriority && route.Dst != nil {
			bits, _ := route.Dst.Mask.Size()
			r.installed[netip.PrefixFrom(addrOf(route.Dst.IP), bits)] = route.Type
		}
	}
	r.unread = err != nil
	return err
}

func addrOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

// EndConnections implements egress.Router.
func (r *routeTable) EndConnections(routes egress.Routes) error {
	if r.noUplink {
		return nil
	}
	closed := &closedFlows{routes: routes}
	err := r.gateway.inside(func() error {
		// Without its entry in the gateway's NAT, nothing more of a flow reaches the guest.
		_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, netlink.FAMILY_V4, closed)
		return err
	})
	if err != nil {
		return fmt.Errorf("end the connections to closed addresses: %w", err)
	}
	for _, ends := range closed.tcp {
		if len(r.resetting) < maxResetting && !slices.Contains(r.resetting, ends.Host.Addr()) {
			r.resetting = append(r.resetting, ends.Host.Addr())
		}
	}
	if err := r.Set(routes); err != nil {
		return err
	}
	// This reaches an app that only waits to read. If a packet is lost, the guest gets its reset when it next sends.
	_ = keptconn.Reset(r, closed.tcp)
	return nil
}

// Inside implements keptconn.Namespace.
func (r *routeTable) Inside(fn func() error) error { return r.gateway.inside(fn) }

// closedFlows matches the guest's flows through the uplink that routes no longer allow, and notes those that are TCP.
type closedFlows struct {
	routes egress.Routes
	tcp    []keptconn.Ends
}

func (c *closedFlows) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	out := flow.Forward
	ends := keptconn.Ends{Guest: netip.AddrPortFrom(addrOf(out.SrcIP), out.SrcPort), Host: netip.AddrPortFrom(addrOf(out.DstIP), out.DstPort)}
	if !uplinkPool.Contains(addrOf(flow.Reverse.DstIP)) || !guestLink.Contains(ends.Guest.Addr()) || c.routes.Reach(ends.Host.Addr()) {
		return false
	}
	if out.Protocol == unix.IPPROTO_TCP {
		c.tcp = append(c.tcp, ends)
	}
	return true
}
