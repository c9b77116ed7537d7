package egress

import (
	"net/netip"
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

func TestRoutesFollowBothPolicies(t *testing.T) {
	allow := func(texts ...string) sandbox.Egress { return sandbox.Egress{Allow: prefixes(texts...)} }
	deny := func(texts ...string) sandbox.Egress { return sandbox.Egress{Deny: prefixes(texts...)} }
	both := func(a, d string) sandbox.Egress { return sandbox.Egress{Allow: prefixes(a), Deny: prefixes(d)} }
	var none sandbox.Egress
	for name, c := range map[string]struct {
		operator, tenant sandbox.Egress
		open, closed     []string
	}{
		"by default":                      {none, none, []string{"203.0.113.1"}, []string{"10.0.0.1", "172.31.0.1", "192.168.1.1", "169.254.169.254", "100.100.100.200", "168.63.129.16", "198.19.0.7"}},
		"a tenant cannot widen":           {none, allow("10.0.0.0/8", "169.254.169.254/32", "0.0.0.0/0"), []string{"203.0.113.1"}, []string{"10.0.0.1", "169.254.169.254"}},
		"an allow list closes the rest":   {none, allow("203.0.113.0/24"), []string{"203.0.113.1"}, []string{"198.51.100.1"}},
		"the narrower entry decides":      {none, both("203.0.113.7/32", "0.0.0.0/0"), []string{"203.0.113.7"}, []string{"203.0.113.8"}},
		"a denial inside an allowance":    {none, both("203.0.113.0/24", "203.0.113.7/32"), []string{"203.0.113.8"}, []string{"203.0.113.7"}},
		"a denial wins a tie":             {none, both("203.0.113.0/24", "203.0.113.0/24"), nil, []string{"203.0.113.7"}},
		"the operator opens a range":      {allow("10.1.0.0/16"), deny("10.1.2.0/24"), []string{"10.1.1.1", "203.0.113.1"}, []string{"10.2.0.1", "10.1.2.1"}},
		"everything is not the private":   {allow("0.0.0.0/0"), none, []string{"203.0.113.1"}, []string{"10.0.0.1", "169.254.169.254"}},
		"the operator keeps to one range": {both("203.0.113.0/24", "0.0.0.0/0"), allow("0.0.0.0/0"), []string{"203.0.113.1"}, []string{"198.51.100.1"}},
	} {
		routes := newPolicy(c.operator, c.tenant).routes
		for want, addresses := range map[bool][]string{true: c.open, false: c.closed} {
			for _, address := range addresses {
				if routes.Reach(netip.MustParseAddr(address)) != want {
					t.Errorf("%s: want %s reachable: %v", name, address, want)
				}
			}
		}
	}
	if Possible(deny("0.0.0.0/0")) || newPolicy(none, deny("0.0.0.0/0")).reachesAny {
		t.Error("denying everything leaves a route open")
	}
}

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}
