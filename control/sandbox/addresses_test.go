package sandbox

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
)

const publicTCP = `"protocol":"tcp","visibility":"public",`

func TestBadAddressNamesItsField(t *testing.T) {
	for field, settings := range map[string][]string{
		"subdomain": {`"subdomain":"1-a"`, `"subdomain":"a-"`, `"subdomain":"a.b"`, `"subdomain":"é"`, `"subdomain":"` + strings.Repeat("a", 64) + `"`, `"subdomain":"Taken"`},
		"edge_port": {publicTCP + `"edge_port":-2`, publicTCP + `"edge_port":65536`, publicTCP + `"edge_port":9`, `"protocol":"tcp","edge_port":-1`, `"visibility":"public","edge_port":10`},
		"allow_from": {
			`"protocol":"tcp","allow_from":["::1"]`, publicTCP + `"allow_from":[]`, publicTCP + `"allow_from":["localhost"]`, publicTCP + `"allow_from":["10.0.0.0/33"]`,
			publicTCP + `"allow_from":[` + list(65, `"10.0.0.%d"`) + `]`,
		},
		"answer_wait_seconds": {`"answer_wait_seconds":-1`},
		"ready_path":          {publicTCP + `"ready_path":"/"`},
	} {
		for _, setting := range settings {
			_, err := specOf(`{"ports":[{"port":1,` + publicTCP + `"subdomain":"taken","edge_port":9},{"port":2,` + setting + `}]}`)
			if !Is(err, CodeInvalid) || !strings.HasPrefix(err.Error(), "ports[1]."+field) {
				t.Errorf("%.80s: got %v", setting, err)
			}
		}
	}
}

func TestEachAddressLeadsToItsPortAndIsNotCopied(t *testing.T) {
	spec, _ := specOf(`{"ports":[{"port":1,"subdomain":" PR-1"},{"port":2,` + publicTCP + `"edge_port":65535},{"port":3,` + publicTCP + `"edge_port":-1}]}`)
	spec, err := spec.With(Change{PutPort: &spec.Ports[0], Doors: AccessChange{Domain: "app.test", Port: 4}}, time.Now())
	copied := spec.forCopy()
	if all := spec.Addresses(); err != nil || !slices.Equal(all, []string{"app.test", "edge_port:65535", "subdomain:pr-1"}) || len(copied.Addresses()) > 0 {
		t.Fatalf("got %q, %v, and a copy has %q", all, err, copied.Addresses())
	}
	for address, want := range map[string]int{"subdomain:pr-1": 1, "edge_port:65535": 2, "app.test": 4, "pr-1": 0, "edge_port:-1": 0, "": 0} {
		if got := spec.PortAt(address); got != want {
			t.Errorf("%q leads to %d, want %d", address, got, want)
		}
	}
}

func TestAllowFromAdmitsOnlyItsRanges(t *testing.T) {
	for _, c := range []struct{ allowed, inside, outside string }{
		{"203.0.113.9/24", "203.0.113.255", "203.0.114.0"},
		{" 203.0.113.9 ", "::ffff:203.0.113.9", "203.0.113.8"},
		{"::FFFF:203.0.113.9", "203.0.113.9", "203.0.113.8"},
		{"::ffff:203.0.113.0/120", "203.0.113.9", "203.0.114.0"},
		{"2001:DB8::/32", "2001:db8::1%eth0", "2001:db9::1"},
		{"0.0.0.0/0", "203.0.113.9", "2001:db8::1"},
	} {
		spec, err := specOf(`{"ports":[{"port":1,` + publicTCP + `"allow_from":["` + c.allowed + `"]}]}`)
		if port := spec.SettingsOf(1); !port.AdmitsClient(netip.MustParseAddr(c.inside)) || port.AdmitsClient(netip.MustParseAddr(c.outside)) {
			t.Errorf("%q should admit %s and not %s: %v", c.allowed, c.inside, c.outside, err)
		}
	}
}

func TestSubdomainMustFitAPattern(t *testing.T) {
	for label, want := range map[string]bool{"pr-12": true, "demo": true, "demo-2": false, "api": false, "pr-": false, "pr-1.x": false, "": false} {
		if FitsSubdomains(label, []string{"[", "pr-*", "demo"}) != want {
			t.Errorf("%q: want %v", label, want)
		}
	}
}

func TestTermsAllowEachKindOfClientOnlyItsPorts(t *testing.T) {
	spec, err := specOf(`{"network":"Shop","ports":[{"port":1,` + publicTCP + `"edge_port":9},{"port":2,` + publicTCP + `"allow_from":["203.0.113.0/24"]},
		{"port":3,"protocol":"tcp"},{"port":4,"visibility":"public"}]}`)
	if err != nil {
		t.Fatal(err)
	}
	listed, other := netip.MustParseAddr("203.0.113.9"), netip.MustParseAddr("198.51.100.9")
	for _, c := range []struct {
		terms Terms
		want  []int
	}{
		{Terms{ByOperator: true}, []int{1, 2, 3, 4, 5}},
		{Terms{Network: "shop"}, []int{1, 2, 3, 4}},
		{Terms{Network: "other"}, nil},
		{Terms{Client: listed}, []int{1, 2}},
		{Terms{Client: other}, []int{1}},
		{Terms{Client: listed, Address: "edge_port:9"}, []int{1}},
		{Terms{Client: listed, Address: "edge_port:10"}, nil},
	} {
		got := slices.DeleteFunc([]int{1, 2, 3, 4, 5}, func(port int) bool { return !c.terms.Allow(&Record{Spec: spec}, port) })
		if !slices.Equal(got, c.want) {
			t.Errorf("%+v reaches %v, want %v", c.terms, got, c.want)
		}
	}
}
