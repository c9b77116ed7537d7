package e2b

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const everywhere = "0.0.0.0/0"

type network struct {
	AllowOut, DenyOut   []string
	AllowInternetAccess *bool `json:"allow_internet_access"`
	AllowPublicTraffic  *bool

	// These are refused.
	Rules, EgressProxy     object
	DNSServers, HTTPSPorts []any
	MaskRequestHost        string
	ExposeLocalhostPorts   *bool
}

// egress translates the rules. In E2B's, an allowance beats every denial, and what is in neither list is allowed. In
// Rouse's, the most specific entry decides, and a list of allowances denies all else.
func (n network) egress() (rules sandbox.EgressRequest, _ error) {
	if len(n.Rules)+len(n.EgressProxy)+len(n.DNSServers)+len(n.HTTPSPorts)+len(n.MaskRequestHost) > 0 || isFalse(n.ExposeLocalhostPorts) {
		return rules, notServed("of the network's settings, only allowOut, denyOut and allowPublicTraffic are served")
	}
	if isFalse(n.AllowInternetAccess) || slices.Contains(n.DenyOut, everywhere) {
		if len(n.AllowOut) == 0 {
			return sandbox.EgressRequest{Deny: []string{everywhere}}, nil
		}
		return sandbox.EgressRequest{Allow: n.AllowOut}, nil
	}
	rules.Deny = slices.Clone(n.DenyOut)
	for _, text := range n.AllowOut {
		allowed, isRange := parseRange(text)
		if !isRange {
			return rules, sandbox.Invalid("allowOut", "has %.80q, which is no address; a host name needs %s in denyOut", text, everywhere)
		}
		rules.Allow = append(rules.Allow, text)
		rules.Deny = slices.DeleteFunc(rules.Deny, func(text string) bool {
			denied, _ := parseRange(text)
			return allowed.Contains(denied.Addr()) && allowed.Bits() <= denied.Bits()
		})
	}
	if len(rules.Allow) > 0 {
		rules.Allow = append(rules.Allow, everywhere)
	}
	return rules, nil
}

func parseRange(text string) (netip.Prefix, bool) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "/") {
		text += "/32"
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix, err == nil
}

func setNetwork(c *call) error {
	var in network
	if err := c.read(&in); err != nil {
		return err
	}
	rules, err := in.egress()
	if err == nil {
		_, err = c.sandbox().Change(c.ctx, sandbox.Change{Edit: &sandbox.Edit{Egress: &rules}})
	}
	return c.done(err)
}
