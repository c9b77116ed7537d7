package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// guest is a Guard with a fake router and a fake resolver.
type guest struct {
	*Guard
	t        *testing.T
	routes   Routes
	setError error
	refusals []string
	asked    []string
}

func (g *guest) Set(routes Routes) error {
	if g.setError == nil {
		g.routes = routes
	}
	return g.setError
}

func (g *guest) EndConnections(Routes) error { return nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rules takes each list as entries with spaces between them.
func rules(t *testing.T, allow, deny string) sandbox.Egress {
	t.Helper()
	spec, err := sandbox.Request{Egress: sandbox.EgressRequest{Allow: strings.Fields(allow), Deny: strings.Fields(deny)}}.Spec(time.Now())
	must(t, err)
	return spec.Egress
}

func newGuest(t *testing.T, allow, deny string) *guest {
	operator := sandbox.Egress{Allow: prefixes("10.1.0.0/16"), Deny: prefixes("198.51.100.0/24")}
	return openGuest(t, Config{Operator: operator, File: filepath.Join(t.TempDir(), "lookups")}, allow, deny)
}

func openGuest(t *testing.T, config Config, allow, deny string) *guest {
	g := &guest{t: t}
	config.Router, config.Refused = g, func(detail string) { g.refusals = append(g.refusals, detail) }
	var err error
	g.Guard, err = NewGuard(config, rules(t, allow, deny))
	must(t, err)
	return g
}

// lookUp asks for a name that the resolver answers with the given aliases and then addresses. It returns
// the addresses that the guest is told, or else the answer's code.
func (g *guest) lookUp(name string, through ...string) string {
	g.t.Helper()
	ask := func(query *dns.Msg) *dns.Msg {
		answer, owner := new(dns.Msg).SetReply(query), query.Question[0].Name
		g.asked = append(g.asked, owner)
		for _, next := range through {
			header := dns.RR_Header{Name: owner, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 60}
			if address, err := netip.ParseAddr(next); err == nil {
				answer.Answer = append(answer.Answer, &dns.A{Hdr: header, A: address.AsSlice()})
			} else {
				header.Rrtype, owner = dns.TypeCNAME, next+"."
				answer.Answer = append(answer.Answer, &dns.CNAME{Hdr: header, Target: owner})
			}
		}
		stray, _ := dns.NewRR("stray.test. A 203.0.113.99")
		answer.Answer, answer.Extra = append(answer.Answer, stray), []dns.RR{stray}
		return answer
	}
	query := new(dns.Msg).SetQuestion(name+".", dns.TypeA)
	if !g.Filters() {
		g.Observe(query.Question[0], ask(query))
		return "unfiltered"
	}
	reply := g.Answer(query, ask)
	if len(reply.Extra) > 0 || slices.ContainsFunc(reply.Answer, func(record dns.RR) bool { return record.Header().Name != name+"." }) {
		g.t.Errorf("the answer has another name: %v", reply)
	}
	if reply.Rcode != dns.RcodeSuccess {
		return dns.RcodeToString[reply.Rcode]
	}
	return strings.Trim(fmt.Sprint(addressesIn(reply.Answer)), "[]")
}

func (g *guest) want(open bool, addresses ...string) {
	g.t.Helper()
	for _, address := range addresses {
		if g.routes.Reach(netip.MustParseAddr(address)) != open {
			g.t.Errorf("want %s open: %v", address, open)
		}
	}
}

const one, two, three = "203.0.113.1", "203.0.113.2", "203.0.113.3"

func TestWhichNamesResolve(t *testing.T) {
	for _, c := range []struct{ allow, deny, resolve, refuse string }{
		{"A.Test.", "", "a.test A.TEST", "b.test x.a.test xa.test a.test.b test"},
		{"*.a.test", "", "x.a.test y.x.a.test", `a.test xa.test x\.a.test`},
		{"*.a.test x.b.a.test", "*.b.a.test c.a.test", "b.a.test x.b.a.test x.c.a.test", "y.b.a.test C.a.test"},
		{"a.test *.a.test", "a.test *.a.test", "", "a.test x.a.test"},
		{"", "*.a.test", "a.test b.test", "x.a.test"},
		{"203.0.113.0/24", "a.test", "b.test", "a.test"},
		{"203.0.113.0/24 a.test", "", "a.test", "b.test"},
		{"*", "a.test", "b.test", "a.test"},
		{"a.test", "* 0.0.0.0/0", "a.test", "b.test"},
		{"", "0.0.0.0/0", "", "a.test"},
	} {
		for name := range strings.FieldsSeq(c.resolve) {
			g := newGuest(t, c.allow, c.deny)
			if got := g.lookUp(name, one); got != one || len(g.refusals) > 0 {
				t.Errorf("%+v: %s gave %s, %q", c, name, got, g.refusals)
			}
			g.want(true, one)
		}
		for name := range strings.FieldsSeq(c.refuse) {
			g := newGuest(t, c.allow, c.deny)
			if got := g.lookUp(name, one); got != "NXDOMAIN" || len(g.asked) > 0 || len(g.refusals) != 1 {
				t.Errorf("%+v: %s gave %s, %q, and the resolver was asked %q", c, name, got, g.refusals, g.asked)
			}
		}
	}
}

func TestAllowedNameOpensOnlyWhatNobodyHasClosed(t *testing.T) {
	g := newGuest(t, "*.test", "203.0.113.128/25")
	g.want(false, one)
	for address, why := range map[string]string{"10.9.0.1": "is closed on this host", "198.51.100.1": "is closed on this host", "203.0.113.200": "is in egress.deny"} {
		name := address + ".test"
		if got := g.lookUp(name, address); got != "NXDOMAIN" || !slices.Contains(g.refusals, fmt.Sprintf("%q was refused: its address %s %s", name, address, why)) {
			t.Errorf("%s gave %s, %q", name, got, g.refusals)
		}
		if got := g.lookUp("mixed.test", address, one, "10.1.0.1", "127.0.0.1"); got != one+" 10.1.0.1 127.0.0.1" {
			t.Errorf("with %s among its addresses a name gave %s", address, got)
		}
		g.want(false, address)
	}
	g.want(true, one, "10.1.0.1")
	g.want(false, two, "203.0.113.99", "127.0.0.1")

	g = openGuest(t, Config{Operator: sandbox.Egress{Deny: prefixes("0.0.0.0/0")}, File: g.config.File}, "*.test", "")
	if got := g.lookUp("a.test", one); got != "NXDOMAIN" || len(g.asked) > 0 || g.routes.anyOpen() {
		t.Errorf("on a host with no egress a name gave %s, and the routes are %v", got, g.routes)
	}
}

func TestAliases(t *testing.T) {
	g := newGuest(t, "a.test", "* *.bad.test")
	for _, c := range [][]string{
		{one, "a.test", "cdn.test", "edge.test", one},
		{"NXDOMAIN", "cdn.test", two},
		{"NXDOMAIN", "other.test", "a.test", two},
		{"NXDOMAIN", "a.test", "X.Bad.test", "cdn.test", two},
		{"SERVFAIL", "a.test", "cdn.test", "a.test", two},
	} {
		if got := g.lookUp(c[1], c[2:]...); got != c[0] {
			t.Errorf("%q gave %s", c, got)
		}
	}
	g.want(true, one)
	g.want(false, two)
	must(t, g.SetRules(rules(t, "a.test", "edge.test")))
	g.want(false, one)
}

func TestOpenAddressesFollowTheRules(t *testing.T) {
	g := newGuest(t, "", "")
	g.lookUp("a.test", one)
	g.lookUp("b.test", one, two)
	g.lookUp("private.test", "10.9.0.1")
	if _, err := os.Stat(g.config.File); err == nil || g.Save() != nil || len(g.refusals) != 1 {
		t.Errorf("a guest with no names has stored its lookups, or has the refusals %q", g.refusals)
	}
	must(t, g.SetRules(rules(t, "b.test", "")))
	g.want(true, one, two)
	g.want(false, three)
	must(t, g.SetRules(rules(t, "a.test", "")))
	g.want(true, one)
	g.want(false, two)
	g.lookUp("a.test", three)

	next := openGuest(t, g.config, "a.test", "")
	next.want(true, one, three)
	next.want(false, two)
	copied := newGuest(t, "b.test", one)
	must(t, copied.Restore(g.Save()))
	copied.want(true, two)
	copied.want(false, one, three)
}

func TestAddressIsNotToldUntilItIsRouted(t *testing.T) {
	g := newGuest(t, "a.test", "")
	if g.setError = errors.New("no memory"); g.lookUp("a.test", one) != "SERVFAIL" {
		t.Error("the guest was told an address that has no route")
	}
	g.setError = nil
	g.lookUp("a.test", one)
	g.want(true, one)
}

func TestLookupsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, last := newGuest(t, "*.test", ""), netip.MustParseAddr("10.1.0.0")
		lookUpNew := func(name string, count int) string {
			var addresses []string
			for range count {
				last = last.Next()
				addresses = append(addresses, last.String())
			}
			return g.lookUp(name, addresses...)
		}
		g.lookUp("quiet.test", one)
		for range learningBurst - 1 {
			lookUpNew("busy.test", 5)
		}
		g.want(true, one, last.String())
		g.want(false, "10.1.0.1")
		if lookUpNew("busy.test", 1) != "SERVFAIL" || g.lookUp("quiet.test", one) != one {
			t.Error("over the rate, want just the lookups of new addresses to fail")
		}
		for i := range 200 {
			time.Sleep(learningInterval)
			if got := len(strings.Fields(lookUpNew(fmt.Sprint(i, ".test"), 40))); got != maxAddresses {
				t.Fatalf("an answer has %d addresses", got)
			}
		}
		file, _ := os.ReadFile(g.config.File)
		if opened, lines := len(g.routes)-len(g.policy.routes), strings.Count(string(file), "\n"); opened != maxLeads || lines > 2*maxLeads {
			t.Errorf("%d addresses are open, and the file has %d lines", opened, lines)
		}
	})
}

func TestRefusalsAreBoundedInRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuest(t, "a.test", "")
		for i := range refusalBurst + 5 {
			g.lookUp("Same.test")
			g.lookUp(fmt.Sprint(i, ".test"))
		}
		time.Sleep(refusalInterval)
		g.lookUp("same.test")
		g.lookUp("late.test")
		g.lookUp("later.test")
		if len(g.refusals) != refusalBurst+1 || g.refusals[0] != `"Same.test" was refused: it is not in egress.allow` ||
			g.refusals[refusalBurst] != `"late.test" was refused: it is not in egress.allow (6 earlier refusals have no event)` {
			t.Errorf("the refusals are %q", g.refusals)
		}
	})
}

// FuzzAnswer takes a guest's query and a resolver's answer from the wire.
func FuzzAnswer(f *testing.F) {
	for _, name := range []string{"x.a.test.", `\027[2J\010\"\255.test.`, `x\.a.test.`} {
		message := new(dns.Msg).SetQuestion(name, dns.TypeA)
		query, _ := message.Pack()
		for _, text := range []string{"x.a.test. CNAME cdn.test.", "cdn.test. A 203.0.113.1", "cdn.test. A 10.9.0.1"} {
			record, _ := dns.NewRR(text)
			message.Answer = append(message.Answer, record)
		}
		answer, _ := message.Pack()
		f.Add(query, answer)
	}
	f.Fuzz(func(t *testing.T, queryPacket, answerPacket []byte) {
		var query, answer dns.Msg
		if query.Unpack(queryPacket) != nil || answer.Unpack(answerPacket) != nil || len(query.Question) != 1 {
			return
		}
		g := newGuest(t, "*.a.test", "")
		reply := g.Answer(&query, func(own *dns.Msg) *dns.Msg {
			if !dns.IsSubDomain("a.test.", own.Question[0].Name) {
				t.Errorf("the resolver was asked for %s", own.Question[0].Name)
			}
			answer.Id = own.Id
			return &answer
		})
		for prefix, open := range g.routes {
			if open && (!g.policy.operatorPermits(prefix) || !slices.Contains(addressesIn(reply.Answer), prefix.Addr())) {
				t.Errorf("%s is open after the answer %v", prefix, reply)
			}
		}
		if details := strings.Join(g.refusals, ""); strings.ContainsFunc(details, func(c rune) bool { return c < ' ' || c > '~' }) {
			t.Errorf("a refusal is not plain text: %q", details)
		}
	})
}

func FuzzSavedLookups(f *testing.F) {
	f.Add([]byte(`{"chain":["a.test","cdn.test"],"address":"203.0.113.1"}` + "\n" + `{"chain":["a.test"],"address":"10.9.0.1"}` + "\n{}\n" + `{"chain":["a.`))
	f.Fuzz(func(t *testing.T, saved []byte) {
		g := newGuest(t, "a.test", "")
		must(t, g.Restore(saved))
		g.want(false, "10.9.0.1")
		if again := decodeLeads(g.Save()); len(again) != len(g.leads) || !again.hasAll(g.leads) {
			t.Errorf("%v was saved as %v", g.leads, again)
		}
	})
}
