package agent

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// This kernel stands in for a virtual machine's, in a network namespace that has the guest link and no way out.
func TestVisitorOfAVirtualMachineComesFromTheGateway(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("SKIPPED: a network namespace needs root; `make test` uses sudo")
	}
	runtime.LockOSThread() // The thread ends with the test, and so does its namespace.
	link := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "eth0"}, PeerName: "gateway"}
	if err := errors.Join(unix.Unshare(unix.CLONE_NEWNET), netlink.LinkAdd(link), configureNetwork()); err != nil {
		t.Fatal(err)
	}
	dial := vmVisitor()
	for _, listen := range []string{"[::]:80", "0.0.0.0:81", "192.0.0.2:82"} {
		address := netip.MustParseAddrPort(listen)
		listener, err := net.Listen("tcp", listen)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		visitor, err := dial(t.Context(), address)
		if err != nil {
			t.Fatal(err)
		}
		defer visitor.Close()
		app, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		defer app.Close()
		if _, err := app.Write([]byte("x")); err != nil || app.RemoteAddr().(*net.TCPAddr).IP.String() != "192.0.0.1" {
			t.Errorf("%s sees %v: %v", listen, app.RemoteAddr(), err)
		}
		if _, err := visitor.Read(make([]byte, 1)); err != nil {
			t.Error(err)
		}
	}
	// The host's own connections have lower ports, and their answers must still leave the guest.
	out, err := net.Dial("udp", "192.0.0.1:40000")
	if err != nil || out.LocalAddr().(*net.UDPAddr).IP.String() != "192.0.0.2" {
		t.Fatalf("the way to the host starts at %v: %v", out, err)
	}
	_ = out.Close()
}
