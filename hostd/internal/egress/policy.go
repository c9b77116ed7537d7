package egress

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/ranges"
)

var everywhere = netip.MustParsePrefix("0.0.0.0/0")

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

// closest returns how specific the most specific pattern is that matches name, or -1. That is 0 for "*" alone.
func closest(patterns []string, name string) int {
	best := -1
	for _, pattern := range patterns {
		if suffix, isWildcard := strings.CutPrefix(pattern, "*"); isWildcard && strings.HasSuffix(name, suffix) {
			best = max(best, len(suffix))
		} else if pattern == name {
			return len(name) + 1
		}
	}
	return best
}

// Routes is a routing table, which says of each prefix whether it is open. The longest prefix that covers an address decides.
type Routes map[netip.Prefix]bool

// Reach reports whether the routes let an address be reached.
func (r Routes) Reach(address netip.Addr) bool {
	for bits := address.BitLen(); bits >= 0; bits-- {
		if open, ok := r[netip.PrefixFrom(address, bits).Masked()]; ok {
			return open
		}
	}
	return false
}

func (r Routes) anyOpen() bool {
	for _, open := range r {
		if open {
			return true
		}
	}
	return false
}

// Possible reports whether the operator's rules let a guest reach anything.
func Possible(operator sandbox.Egress) bool { return newPolicy(operator, sandbox.Egress{}).reachesAny }

// policy is the operator's rules and a tenant's together. It never changes. The names that its methods take are in
// lower case, with no dot at their ends.
type policy struct {
	operator, tenant      sandbox.Egress
	allowNames, denyNames []string
	// routes is what the ranges open, before any lookup.
	routes Routes
	// reachesAny is set if a range is open, or a lookup could open an address.
	reachesAny bool
}

func newPolicy(operator, tenant sandbox.Egress) *policy {
	p := &policy{operator: operator, tenant: tenant, routes: Routes{}}
	p.allowNames, p.denyNames = tenant.Names()
	// An address lies in exactly the same entries as the longest listed prefix that covers it, so a
	// longest-prefix lookup gives it the right verdict.
	for _, prefix := range slices.Concat([]netip.Prefix{everywhere}, ranges.Closed, operator.Allow, operator.Deny, tenant.Allow, tenant.Deny) {
		p.routes[prefix] = p.operatorPermits(prefix) && p.tenantPermits(prefix)
	}
	p.reachesAny = p.routes.anyOpen() || len(p.allowNames) > 0 && Possible(operator)
	return p
}

func (p *policy) hasNames() bool { return len(p.allowNames)+len(p.denyNames) > 0 }

// For the operator and the tenant alike, the most specific entry decides, and a denial wins a tie.

func (p *policy) operatorPermits(prefix netip.Prefix) bool {
	opened, denied := narrowest(p.operator.Allow, prefix), narrowest(p.operator.Deny, prefix)
	// Opening a closed range takes an entry at least as specific, so that allowing 0.0.0.0/0 opens none of them.
	return opened >= narrowest(ranges.Closed, prefix) && (denied < 0 || opened > denied)
}

func (p *policy) tenantPermits(prefix netip.Prefix) bool {
	allowed, denied := narrowest(p.tenant.Allow, prefix), narrowest(p.tenant.Deny, prefix)
	return allowed > denied || len(p.tenant.Allow)+len(p.allowNames) == 0 && denied < 0
}

// whyNotName returns why a name must not resolve, or "". chain is the name, and then the aliases (CNAMEs) that it leads through.
func (p *policy) whyNotName(chain []string) string {
	allowed, denied := closest(p.allowNames, chain[0]), closest(p.denyNames, chain[0])
	switch {
	case !p.reachesAny:
		return "the sandbox may reach nothing"
	case p.hasNames() && slices.ContainsFunc(chain, func(name string) bool { return strings.Contains(name, `\`) }):
		return "it is not a host name" // An escaped dot would otherwise pass for the end of a label.
	case denied >= 0 && denied >= allowed:
		return "it is in egress.deny"
	case allowed < 0 && len(p.allowNames) > 0:
		return "it is not in egress.allow"
	}
	// The owner of an allowed name picks its aliases, which are often a CDN's. So they need not be allowed, and "*" does not deny them.
	for _, alias := range chain[1:] {
		if denied := closest(p.denyNames, alias); denied > 0 && denied >= closest(p.allowNames, alias) {
			return "it is an alias of " + alias + ", which is in egress.deny"
		}
	}
	return ""
}

// whyNotAddress returns why a name that resolves does not lead to one of its addresses, or "".
func (p *policy) whyNotAddress(address netip.Addr) string {
	prefix := alone(address)
	switch {
	case address.IsLoopback(): // It is the guest's own.
	case !p.operatorPermits(prefix):
		return "is closed on this host"
	case p.tenantPermits(prefix):
	case narrowest(p.tenant.Deny, prefix) > 0: // A denial of 0.0.0.0/0 only means "all else".
		return "is in egress.deny"
	case len(p.allowNames) == 0:
		return "is not in egress.allow"
	}
	return ""
}

// opens reports whether an address is open only because a name has led to it.
func (p *policy) opens(l lead) bool {
	return len(p.allowNames) > 0 && !l.Address.IsLoopback() && !p.routes.Reach(l.Address) &&
		p.whyNotName(l.Chain) == "" && p.whyNotAddress(l.Address) == ""
}

func alone(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }
