package network

import (
	"net/netip"
	"slices"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// closedRanges are what no guest reaches unless the operator opens them:
// private, shared, link-local (where clouds serve metadata) and special ranges.
var closedRanges = prefixes(
	"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32", "169.254.0.0/16",
	"172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3",
)

var everywhere = netip.MustParsePrefix("0.0.0.0/0")

func prefixes(texts ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		parsed[i] = netip.MustParsePrefix(text)
	}
	return parsed
}

// narrowest returns the length of the longest prefix in list that covers p, or -1.
func narrowest(list []netip.Prefix, p netip.Prefix) int {
	bits := -1
	for _, q := range list {
		if q.Bits() <= p.Bits() && q.Contains(p.Addr()) {
			bits = max(bits, q.Bits())
		}
	}
	return bits
}

// permits reports whether both the operator and the tenant let p be reached.
// For each, the most specific entry decides, and a denial wins a tie.
func permits(operator, tenant sandbox.Egress, p netip.Prefix) bool {
	opened, denied := narrowest(operator.Allow, p), narrowest(operator.Deny, p)
	// Opening a closed range takes an entry at least as specific, so that allowing 0.0.0.0/0 opens none of them.
	byOperator := opened >= narrowest(closedRanges, p) && (denied < 0 || opened > denied)
	allowed, refused := narrowest(tenant.Allow, p), narrowest(tenant.Deny, p)
	return byOperator && (allowed > refused || len(tenant.Allow) == 0 && refused < 0)
}

// routesFor turns the two policies into a routing table that says which
// prefixes are reachable. An address lies in exactly the same entries as the
// longest listed prefix that covers it, so a longest-prefix lookup gives it the right verdict.
func routesFor(operator, tenant sandbox.Egress) map[netip.Prefix]bool {
	routes := map[netip.Prefix]bool{}
	for _, p := range slices.Concat([]netip.Prefix{everywhere}, closedRanges, operator.Allow, operator.Deny, tenant.Allow, tenant.Deny) {
		routes[p] = permits(operator, tenant, p)
	}
	return routes
}

func anyOpen(routes map[netip.Prefix]bool) bool {
	for _, open := range routes {
		if open {
			return true
		}
	}
	return false
}
