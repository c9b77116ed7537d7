package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"

	"github.com/rouse-proxy/rouse/internal/rig"
)

const deniedInternet = "203.0.113.12"

// startZone starts a resolver on the host's loopback. Each name has the given records as its answer.
func startZone(t *testing.T, zone map[string][]string) string {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	rig.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		_ = dns.ActivateAndServe(nil, socket, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			answer := new(dns.Msg).SetReply(query)
			answer.RecursionAvailable = true
			for _, text := range zone[strings.TrimSuffix(query.Question[0].Name, ".")] {
				if record, _ := dns.NewRR(text); query.Question[0].Qtype == dns.TypeA {
					answer.Answer = append(answer.Answer, record)
				}
			}
			_ = w.WriteMsg(answer)
		}))
	}()
	return socket.LocalAddr().String()
}

// startNamedInternet starts Rouse beside a mock internet and a mock private network, whose addresses have names.
func startNamedInternet(t *testing.T) *rig.Up {
	addNetwork(t, "internet", hostOutside, internet, otherInternet, deniedInternet)
	addNetwork(t, "private", hostInside, private)
	return rig.StartUp(t, "--compact-after", "1ms", "--egress-deny", deniedInternet, "--dns", startZone(t, map[string][]string{
		"one.test":         {"one.test. CNAME cdn.test.", "cdn.test. A " + internet},
		"cdn.test":         {"cdn.test. A " + internet},
		"two.test":         {"two.test. A " + otherInternet},
		"private.any.test": {"private.any.test. A " + private},
		"denied.any.test":  {"denied.any.test. A " + deniedInternet},
		"alias.any.test":   {"alias.any.test. CNAME bad.test.", "bad.test. A " + otherInternet},
	}))
}

func setEgress(s *rig.Sandbox, rules string) {
	s.API("PATCH", "", `{"egress": `+rules+`}`).Want(http.StatusOK)
}

func TestEgressByName(t *testing.T) {
	up := startNamedInternet(t)
	s := up.CreateApp(`"network": "shop", "egress": {"allow": ["One.Test.", "*.any.test"], "deny": ["bad.test"]}`)
	var record struct {
		Egress struct{ Allow, Deny []string }
	}
	s.API("GET", "", "").Want(http.StatusOK).Decode(&record)
	equal(t, "the rules", fmt.Sprint(record.Egress), "{[One.Test. *.any.test] [bad.test]}")

	cannotReach(s, internet)
	reaches(s, "one.test", hostOutside)
	cannotReach(s, "two.test", "cdn.test", "alias.any.test", "private.any.test", "denied.any.test", otherInternet, private, deniedInternet)
	want := []string{
		`"alias.any.test" was refused: it is an alias of bad.test, which is in egress.deny`,
		`"cdn.test" was refused: it is not in egress.allow`,
		`"denied.any.test" was refused: its address ` + deniedInternet + ` is closed on this host`,
		`"private.any.test" was refused: its address ` + private + ` is closed on this host`,
		`"two.test" was refused: it is not in egress.allow`,
	}
	rig.Eventually(t, "each refusal has an event", func() bool { return len(s.Details("egress_refused")) >= len(want) })
	equal(t, "the events", fmt.Sprint(slices.Sorted(slices.Values(s.Details("egress_refused")))), fmt.Sprint(want))

	up.CreateApp(`"name": "db", "network": "shop"`)
	s.Get("/fetch?from=db.internal:3000/hello").Want(http.StatusOK)

	// From here on the guest uses the address that it has looked up, as an app that remembers it does.
	fork := s.Fork(1)[0]
	reaches(fork, internet, hostOutside)
	cannotReach(fork, otherInternet)
	up.Signal(syscall.SIGKILL)
	up.Start()
	reaches(s, internet, hostOutside)
	for _, size := range []string{"0", largeMB} { // A small image is unpacked, and a large one is loaded on demand.
		s.Get("/hog?mb=" + size).Want(http.StatusOK)
		s.Act("hibernate")
		up.AwaitCompacted(s)
		reaches(s, internet, hostOutside)
	}

	s.Act("hibernate")
	setEgress(s, `{"allow": ["two.test"]}`)
	s.WantState("hibernated")
	cannotReach(s, internet, "one.test")
	reaches(s, "two.test", hostOutside)
	s.Act("stop")
	cannotReach(s, otherInternet)
	reaches(s, "two.test", hostOutside)
}

// serveEcho serves two ports of the mock internet: 4000 greets and echoes, and 4001 never answers. It sends on the channel for each connection to 4001.
func serveEcho(t *testing.T) <-chan struct{} {
	waiting := make(chan struct{}, 10)
	for address, serve := range map[string]func(net.Conn){
		":4000": func(conn net.Conn) { fmt.Fprintln(conn, "hello"); _, _ = io.Copy(conn, conn) },
		":4001": func(conn net.Conn) { waiting <- struct{}{}; _, _ = io.Copy(io.Discard, conn) },
	} {
		var listener net.Listener
		in(t, "/run/netns/internet", func() (err error) { listener, err = net.Listen("tcp4", address); return err })
		t.Cleanup(func() { _ = listener.Close() })
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go func() { <-t.Context().Done(); _ = conn.Close() }()
				go serve(conn)
			}
		}()
	}
	return waiting
}

func TestEgressChangesOnALiveSandbox(t *testing.T) {
	up := startNamedInternet(t)
	waiting, s := serveEcho(t), up.CreateApp()
	echo := func(name string) rig.Reply { return s.Get("/pooled?word=hi&to=" + name + ":4000") }
	echo("one.test").WantBody("hi")
	echo("two.test").WantBody("hi")
	s.Sh("(wget -O- http://two.test:4001; touch /ended) >/wget.log 2>&1 &")
	rig.Eventually(t, "the download has connected", func() bool { return len(waiting) > 0 })

	setEgress(s, `{"allow": ["one.test"]}`)
	echo("one.test").WantBody("hi")
	echo("two.test").Want(http.StatusTeapot)
	rig.Eventually(t, "the download that only waited has ended", func() bool { return s.Read("/ended").Status == http.StatusOK })
	cannotReach(s, "two.test", otherInternet)

	// The next daemon must find the routes that this one has made, or it could not remove them.
	up.Signal(syscall.SIGKILL)
	up.Start()
	echo("one.test").WantBody("hi")
	s.Act("pause")
	setEgress(s, `{"allow": ["two.test"]}`)
	s.WantState("paused")
	echo("one.test").Want(http.StatusTeapot)
	cannotReach(s, "one.test", internet)
	reaches(s, "two.test", hostOutside)

	setEgress(s, `{}`)
	reaches(s, internet, hostOutside)
	reaches(s, "cdn.test", hostOutside)
	cannotReach(s, private, deniedInternet)
	setEgress(s, `{"deny": ["0.0.0.0/0"]}`)
	cannotReach(s, internet, otherInternet, "cdn.test")
	rig.Eventually(t, "the refusal has an event", func() bool {
		return slices.Contains(s.Details("egress_refused"), `"cdn.test" was refused: the sandbox may reach nothing`)
	})
	s.API("PATCH", "", `{"egress": {"allow": ["https://one.test"]}}`).WantProblem(http.StatusUnprocessableEntity, "INVALID_REQUEST", "egress.allow")
}
