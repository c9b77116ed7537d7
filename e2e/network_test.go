package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

// The tests' own namespace is the host. Two namespaces beside it stand for the internet and for a private network.
const (
	hostOutside, internet, otherInternet = "203.0.113.1", "203.0.113.10", "203.0.113.11"
	hostInside, private                  = "10.9.0.1", "10.9.0.10"
)

// in runs fn on a thread in a network namespace.
func in(t *testing.T, path string, fn func() error) {
	t.Helper()
	namespace, err := os.Open(path)
	rig.Must(t, err)
	defer namespace.Close()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // The thread ends with the goroutine.
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			done <- err
			return
		}
		done <- fn()
	}()
	rig.Must(t, <-done)
}

// serveCaller answers each request with the address that it came from.
func serveCaller(t *testing.T) func() error {
	return func() error {
		listener, err := net.Listen("tcp4", ":80")
		if err == nil {
			t.Cleanup(func() { _ = listener.Close() })
			go func() {
				_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					caller, _, _ := net.SplitHostPort(r.RemoteAddr)
					fmt.Fprint(w, caller)
				}))
			}()
		}
		return err
	}
}

func addNetwork(t *testing.T, name, host string, addresses ...string) {
	rig.Run(t, "sh", "-ec", `name=$0 host=$1
		ip netns add $name
		ip link add $name type veth peer name eth0 netns $name
		ip address add $host/24 dev $name
		ip link set $name up
		for address in $2; do ip -n $name address add $address/24 dev eth0; done
		ip -n $name link set eth0 up
		ip -n $name route add default via $host`, name, host, strings.Join(addresses, " "))
	t.Cleanup(func() { rig.Run(t, "sh", "-c", "ip link delete $0; ip netns delete $0", name) })
	in(t, "/run/netns/"+name, serveCaller(t))
}

// startResolver answers every question for an IPv4 address with the internet's, on the host's loopback.
func startResolver(t *testing.T) string {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	rig.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		buf := make([]byte, 1500)
		for n, from, err := socket.ReadFrom(buf); err == nil; n, from, err = socket.ReadFrom(buf) {
			var m dnsmessage.Message
			if m.Unpack(buf[:n]) != nil || len(m.Questions) != 1 {
				continue
			}
			m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
			if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
				m.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: [4]byte(net.ParseIP(internet).To4())},
				}}
			}
			answer, _ := m.Pack()
			_, _ = socket.WriteTo(answer, from)
		}
	}()
	return socket.LocalAddr().String()
}

func reaches(s *rig.Sandbox, to, seenAs string) { s.Get("/fetch?from=" + to).WantBody(seenAs) }

func cannotReach(s *rig.Sandbox, to ...string) {
	for _, address := range to {
		s.Get("/fetch?from=" + address).Want(http.StatusTeapot)
	}
}

func TestGuestsReachOnlyWhatIsAllowed(t *testing.T) {
	addNetwork(t, "internet", hostOutside, internet, otherInternet)
	addNetwork(t, "private", hostInside, private)
	rig.Must(t, serveCaller(t)())
	// As Docker leaves a host: forwarding is dropped by default, and a port is published.
	docker := `iptables $0 PREROUTING -t nat -d ` + hostOutside + ` -p tcp --dport 8000 -j DNAT --to ` + private + `:80; iptables -P FORWARD $1`
	rig.Run(t, "sh", "-ec", docker, "-A", "DROP")
	t.Cleanup(func() { rig.Run(t, "sh", "-ec", docker, "-D", "ACCEPT") })
	resolver := startResolver(t)
	up := rig.StartUp(t, "--dns", resolver)
	run := rig.RunDir(t, filepath.Join(up.Dir, "host"))
	gateway := func(s *rig.Sandbox, command string) string {
		return rig.Run(t, "nsenter", "--net="+filepath.Join(run, s.ID, "gateway.net"), "sh", "-c", command)
	}

	s, neighbour := up.CreateApp(), up.CreateApp(`"egress": {"allow": ["`+internet+`", "10.0.0.0/8"]}`)
	neighbourAddress := gateway(neighbour, `ip -o -4 address show uplink | awk '{ sub("/.*", "", $4); printf "%s", $4 }'`)
	for _, sleep := range sleeps {
		reaches(s, internet, hostOutside)
		reaches(s, "example.test", hostOutside)
		reaches(neighbour, internet, hostOutside)
		cannotReach(neighbour, otherInternet, private)
		cannotReach(s, private, hostInside, hostOutside, hostOutside+":8000", "192.0.0.1", neighbourAddress+":3000")
		s.Act(sleep.action)
		neighbour.Act(sleep.action)
	}
	reaches(s, otherInternet, hostOutside)
	// The rule for cloud metadata is read, and nothing is sent to it.
	equal(t, "the link-local route", strings.Fields(gateway(s, "ip route show 169.254.0.0/16"))[0], "unreachable")
	cannotReach(up.CreateApp(`"egress": {"deny": ["0.0.0.0/0"]}`), internet, "example.test")

	if s.Record().Runtime == "gvisor" { // Its guests cannot forge a packet, so the test does, at their end of the link.
		checkSpoofing(t, filepath.Join(run, s.ID, "guest.net"))
	}

	up.Signal(syscall.SIGKILL)
	up.Start()
	reaches(s, "example.test", hostOutside)
	cannotReach(s, hostOutside)

	opened := rig.StartUp(t, "--dns", resolver, "--egress-allow", "10.9.0.0/24", "--egress-deny", otherInternet).CreateApp()
	reaches(opened, private, hostInside)
	cannotReach(opened, otherInternet, hostInside)
	cannotReach(s, private)
}

func checkSpoofing(t *testing.T, guestNamespace string) {
	var sink net.PacketConn
	in(t, "/run/netns/internet", func() (err error) { sink, err = net.ListenPacket("udp4", ":9999"); return err })
	defer sink.Close()
	rig.Run(t, "nsenter", "--net="+guestNamespace, "sh", "-ec", `for a in 198.19.0.77 203.0.113.77 192.0.0.2; do ip address add $a/32 dev eth0; done
		ip neighbour replace 192.0.0.1 lladdr 02:52:00:00:00:01 dev eth0; ip route replace default via 192.0.0.1 dev eth0 onlink`)
	for _, source := range []string{"198.19.0.77", "203.0.113.77", "192.0.0.2"} {
		in(t, guestNamespace, func() error {
			conn, err := net.DialUDP("udp4", &net.UDPAddr{IP: net.ParseIP(source)}, &net.UDPAddr{IP: net.ParseIP(internet), Port: 9999})
			if err != nil {
				return err
			}
			defer conn.Close()
			_, err = conn.Write([]byte(source))
			return err
		})
	}
	rig.Run(t, "nsenter", "--net="+guestNamespace, "ip", "address", "flush", "dev", "eth0")
	buf := make([]byte, 64)
	_ = sink.SetReadDeadline(time.Now().Add(isolated.Stretch(time.Minute)))
	n, _, err := sink.ReadFrom(buf)
	rig.Must(t, err)
	equal(t, "the source of the first packet to arrive", string(buf[:n]), "192.0.0.2")
}
