package agent

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
)

// A visitor connects to a listener of this guest so that the app sees sandbox.VisitorIP, as it does when the host
// connects from outside. Apps trust loopback, so they must never see a visitor come from there.
type visitor func(ctx context.Context, listener netip.AddrPort) (net.Conn, error)

var visitorIP, guestIP = netip.MustParseAddr(sandbox.VisitorIP), netip.MustParseAddr(agentapi.GuestIP)

func dialPlainly(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, to)
}

// orAt returns listener, with ip in place of a wildcard.
func orAt(listener netip.AddrPort, ip netip.Addr) netip.AddrPort {
	if listener.Addr().IsUnspecified() {
		return netip.AddrPortFrom(ip, listener.Port())
	}
	return listener
}

// gvisorVisitor connects over loopback, because only such a connection is sure to survive a restore. rouse-runsc shows
// apps the visitor's and the guest's addresses in place of the two that are used here.
func gvisorVisitor(ctx context.Context, listener netip.AddrPort) (net.Conn, error) {
	from, to := netip.AddrFrom4([4]byte{127, 82, 0, 1}), netip.AddrFrom4([4]byte{127, 82, 0, 2})
	return new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPortFrom(from, 0), orAt(listener, to))
}

// In a virtual machine the agent sends from the visitor's address, with a port above those that
// Linux picks for the host's own connections. A routing rule keeps the app's answers to such ports in the guest.
const firstVisitorPort, lastVisitorPort = 61000, 65534

// vmVisitor sets up the routing. On a kernel without policy routing, visitors come from the guest's own address.
func vmVisitor() visitor {
	if routeVisitors() != nil {
		return func(ctx context.Context, listener netip.AddrPort) (net.Conn, error) {
			return dialPlainly(ctx, orAt(listener, guestIP))
		}
	}
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) {
			err = errors.Join(unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_TRANSPARENT, 1), unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
		})
		return errors.Join(controlErr, err)
	}}
	return func(ctx context.Context, listener netip.AddrPort) (conn net.Conn, err error) {
		for range 100 {
			from := netip.AddrPortFrom(visitorIP, uint16(firstVisitorPort+rand.N(lastVisitorPort-firstVisitorPort+1)))
			if conn, err = dialer.DialTCP(ctx, "tcp", from, orAt(listener, guestIP)); !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, unix.EADDRNOTAVAIL) {
				break
			}
		}
		return conn, err
	}
}

// routeVisitors does `ip route add local VISITOR dev lo table 82` and `ip rule add to VISITOR dport FIRST-LAST lookup 82`.
func routeVisitors() error {
	const table, loopbackIndex = 82, 1
	order := binary.NativeEndian
	attribute := func(message []byte, kind uint16, value []byte) []byte {
		return append(order.AppendUint16(order.AppendUint16(message, uint16(4+len(value))), kind), value...)
	}
	// Both start with a struct rtmsg: family, lengths of destination and source, TOS, table, protocol, scope, type and flags.
	route := []byte{unix.AF_INET, 32, 0, 0, table, unix.RTPROT_BOOT, unix.RT_SCOPE_HOST, unix.RTN_LOCAL, 0, 0, 0, 0}
	route = attribute(attribute(route, unix.RTA_DST, visitorIP.AsSlice()), unix.RTA_OIF, order.AppendUint32(nil, loopbackIndex))
	rule := []byte{unix.AF_INET, 32, 0, 0, table, 0, 0, unix.FR_ACT_TO_TBL, 0, 0, 0, 0}
	rule = attribute(attribute(rule, unix.FRA_DST, visitorIP.AsSlice()), unix.FRA_DPORT_RANGE, order.AppendUint16(order.AppendUint16(nil, firstVisitorPort), lastVisitorPort))
	return errors.Join(askNetlink(unix.RTM_NEWROUTE, route), askNetlink(unix.RTM_NEWRULE, rule))
}

// askNetlink sends one request, and returns the kernel's verdict.
func askNetlink(kind uint16, body []byte) error {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	header := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind, Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE}
	message, _ := binary.Append(nil, binary.NativeEndian, header) // Its size is fixed.
	if _, err := unix.Write(socket, append(message, body...)); err != nil {
		return err
	}
	answer := make([]byte, 512)
	if _, err := unix.Read(socket, answer); err != nil {
		return err
	}
	if code := int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:])); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}
