package network

import (
	"context"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/egress"
)

// listenDNS opens a UDP and a TCP socket on one loopback port.
func listenDNS(t *testing.T) (net.PacketConn, net.Listener, netip.AddrPort) {
	t.Helper()
	for {
		tcp, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = tcp.Close() })
		if udp, err := net.ListenPacket("udp4", tcp.Addr().String()); err == nil {
			t.Cleanup(func() { _ = udp.Close() })
			return udp, tcp, netip.MustParseAddrPort(tcp.Addr().String())
		}
	}
}

func startResolver(t *testing.T, handler dns.HandlerFunc) netip.AddrPort {
	udp, tcp, address := listenDNS(t)
	go func() { _ = dns.ActivateAndServe(nil, udp, handler) }() // Both servers end when the test closes their sockets.
	go func() { _ = dns.ActivateAndServe(tcp, nil, handler) }()
	return address
}

func startForwarder(t *testing.T, servers ...netip.AddrPort) *forwarder {
	guard, err := egress.NewGuard(egress.Config{Router: &routeTable{noUplink: true}, File: filepath.Join(t.TempDir(), lookupsFile)}, sandbox.Egress{})
	if err != nil {
		t.Fatal(err)
	}
	f := &forwarder{servers: servers, guard: guard, peers: func(_ context.Context, name string) (netip.Addr, error) {
		if name != "db" {
			return netip.Addr{}, sandbox.NotFound()
		}
		return PeerAddress(name), nil
	}}
	f.udp, f.tcp, _ = listenDNS(t)
	f.start()
	t.Cleanup(f.close)
	return f
}

func sendQuery(t *testing.T, f *forwarder, network string) *dns.Conn {
	t.Helper()
	conn, err := dns.Dial(network, f.tcp.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	conn.UDPSize = dns.DefaultMsgSize
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	_ = conn.WriteMsg(new(dns.Msg).SetQuestion("example.test.", dns.TypeTXT)) // The caller checks what arrives.
	return conn
}

func TestLargeAnswerComesFromTheFirstResolverThatWorks(t *testing.T) {
	text := slices.Repeat([]string{strings.Repeat("x", 250)}, 16) // The answer is just under 4,096 bytes.
	working := startResolver(t, func(w dns.ResponseWriter, query *dns.Msg) {
		answer := new(dns.Msg).SetReply(query)
		answer.Answer = []dns.RR{&dns.TXT{Hdr: dns.RR_Header{Name: "example.test.", Rrtype: dns.TypeTXT, Class: dns.ClassINET}, Txt: text}}
		_ = w.WriteMsg(answer)
	})
	udp, tcp, closed := listenDNS(t)
	f := startForwarder(t, closed, working)
	_, _ = udp.Close(), tcp.Close()
	for _, network := range []string{"udp", "tcp"} {
		answer, err := sendQuery(t, f, network).ReadMsg()
		if err != nil || len(answer.Answer) != 1 || !slices.Equal(answer.Answer[0].(*dns.TXT).Txt, text) {
			t.Errorf("over %s the answer is %v, with the error %v", network, answer, err)
		}
	}
}

func TestLookupsAreBoundedAndEndAtClose(t *testing.T) {
	asked := make(chan struct{}, 2*maxLookups)
	f := startForwarder(t, startResolver(t, func(dns.ResponseWriter, *dns.Msg) { asked <- struct{}{} }))
	began := time.Now()
	for i := range maxLookups {
		sendQuery(t, f, []string{"udp", "tcp"}[i%2])
		select {
		case <-asked:
		case <-time.After(10 * time.Second):
			t.Fatalf("lookup %d did not reach the resolver", i)
		}
	}
	sendQuery(t, f, "udp")
	_, _ = sendQuery(t, f, "tcp").ReadMsg() // This returns when the forwarder hangs up.
	time.Sleep(50 * time.Millisecond)       // A query that was wrongly passed on has time to arrive.
	f.close()
	if len(asked) > 0 || len(f.slots) > 0 {
		t.Errorf("%d lookups went over the bound, and %d outlived close", len(asked), len(f.slots))
	}
	if took := time.Since(began); took >= lookupTimeout {
		t.Errorf("refusing and closing took %v, so one of them waited for lookups to time out", took)
	}
}

func TestRulesApplyOverBothTransportsAndToOpenStreams(t *testing.T) {
	asked := make(chan string, 100)
	f := startForwarder(t, startResolver(t, func(w dns.ResponseWriter, query *dns.Msg) {
		asked <- query.Question[0].Name
		answer := new(dns.Msg).SetReply(query)
		answer.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: query.Question[0].Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(203, 0, 113, 1)}}
		_ = w.WriteMsg(answer)
	}))
	for _, network := range []string{"udp", "tcp"} {
		setNames(t, f)
		conn := sendQuery(t, f, network)
		if _, err := conn.ReadMsg(); err != nil || <-asked != "example.test." {
			t.Fatalf("over %s, with no rules: %v", network, err)
		}
		setNames(t, f, "allowed.test")
		for name, want := range map[string]int{"example.test.": 0, "other.internal.": 0, "Allowed.Test.": 1, "db.": 1, "db.internal.": 1} {
			_ = conn.WriteMsg(new(dns.Msg).SetQuestion(name, dns.TypeA)) // The read meets any failure too.
			if answer, err := conn.ReadMsg(); err != nil || len(answer.Answer) != want || (answer.Rcode == dns.RcodeNameError) != (want == 0) {
				t.Errorf("over %s, %s gave %v, %v", network, name, answer, err)
			}
		}
		twoQuestions := new(dns.Msg).SetQuestion("allowed.test.", dns.TypeA)
		twoQuestions.Question = append(twoQuestions.Question, dns.Question{Name: "example.test.", Qtype: dns.TypeA, Qclass: dns.ClassINET})
		packed, _ := twoQuestions.Pack()
		if f.answer(network, packed) != nil || f.answer(network, packed[:len(packed)-8]) != nil {
			t.Errorf("over %s, a malformed query was answered", network)
		}
		if len(asked) != 1 || <-asked != "allowed.test." {
			t.Fatalf("over %s, the resolver was not asked for just the allowed name", network)
		}
	}
}

func setNames(t *testing.T, f *forwarder, allow ...string) {
	t.Helper()
	if err := f.guard.SetRules(sandbox.Egress{Written: sandbox.EgressRequest{Allow: allow}}); err != nil {
		t.Fatal(err)
	}
}

func TestFilteredAnswerThatIsTooLargeForUDPIsTruncated(t *testing.T) {
	f := startForwarder(t, startResolver(t, func(w dns.ResponseWriter, query *dns.Msg) {
		answer := new(dns.Msg).SetReply(query)
		for range 4 {
			answer.Answer = append(answer.Answer, &dns.TXT{Hdr: dns.RR_Header{Name: "example.test.", Rrtype: dns.TypeTXT, Class: dns.ClassINET}, Txt: []string{strings.Repeat("x", 250)}})
		}
		_ = w.WriteMsg(answer)
	}))
	setNames(t, f, "example.test")
	for network, records := range map[string]int{"udp": 1, "tcp": 4} {
		if answer, err := sendQuery(t, f, network).ReadMsg(); err != nil || len(answer.Answer) != records || answer.Truncated != (network == "udp") {
			t.Errorf("over %s the answer is %v, with the error %v", network, answer, err)
		}
	}
}
