// Package ranges says which addresses are not on the internet.
package ranges

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Closed are the IPv4 ranges that no tenant reaches unless the operator opens them:
// private, shared, link-local (where clouds serve metadata) and special ranges.
var Closed = prefixes(
	"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32", "169.254.0.0/16",
	"172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3",
)

// Of IPv6 only globalIPv6 is open, less the tunnels, which lead to any IPv4 address.
var globalIPv6, tunnels = netip.MustParsePrefix("2000::/3"), prefixes("2001::/32", "2002::/16")

func prefixes(texts ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		parsed[i] = netip.MustParsePrefix(text)
	}
	return parsed
}

// IsOpen reports whether an address is on the internet, or in one of the ranges that the operator has opened.
func IsOpen(address netip.Addr, opened []netip.Prefix) bool {
	address = address.Unmap()
	isIn := func(list []netip.Prefix) bool {
		return slices.ContainsFunc(list, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
	}
	return isIn(opened) || address.Is4() && !isIn(Closed) || globalIPv6.Contains(address) && !isIn(tunnels)
}

// Parse reads IPv4 and IPv6 ranges or single addresses, separated by spaces.
func Parse(list string) (opened []netip.Prefix, _ error) {
	for text := range strings.FieldsSeq(list) {
		prefix, err := netip.ParsePrefix(text)
		if address, addressErr := netip.ParseAddr(text); addressErr == nil {
			prefix = netip.PrefixFrom(address, address.BitLen())
		} else if err != nil {
			return nil, fmt.Errorf("takes ranges such as 10.0.0.0/8, not %q", text)
		}
		opened = append(opened, prefix)
	}
	return opened, nil
}
