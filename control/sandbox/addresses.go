package sandbox

import (
	"fmt"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
)

// An address is a way to one port that only one sandbox can have: a custom domain, a subdomain or a port of the edges.

// AnyEdgePort is the EdgePort that asks for a free one.
const AnyEdgePort = -1

const maxAllowFrom = 64

// SubdomainAddress returns the address of a name under the previews' domain.
func SubdomainAddress(label string) string { return "subdomain:" + label }

// EdgePortAddress returns the address of a port of the edges.
func EdgePortAddress(port int) string { return fmt.Sprint("edge_port:", port) }

// AddressTaken returns the error for an address that another sandbox has.
func AddressTaken(address string) error {
	if !strings.Contains(address, ":") {
		address = "domain:" + address
	}
	return Errorf(CodeDomainTaken, "another sandbox has the %s", strings.Replace(address, ":", " ", 1))
}

// Addresses returns the port's subdomain and edge port, if it has them.
func (p PortSettings) Addresses() (all []string) {
	if p.Subdomain != "" {
		all = append(all, SubdomainAddress(p.Subdomain))
	}
	if p.EdgePort > 0 {
		all = append(all, EdgePortAddress(p.EdgePort))
	}
	return all
}

// Addresses returns all the sandbox's addresses, sorted.
func (s *Spec) Addresses() []string {
	all := slices.Collect(maps.Keys(s.Domains))
	for _, port := range s.Ports {
		all = append(all, port.Addresses()...)
	}
	for _, id := range s.Aliases {
		all = append(all, AliasAddress(id))
	}
	slices.Sort(all)
	return all
}

// PortAt returns the port to which an address leads, or 0 if the sandbox does not have the address.
func (s *Spec) PortAt(address string) int {
	for _, port := range s.Ports {
		if slices.Contains(port.Addresses(), address) {
			return port.Port
		}
	}
	return s.Domains[address]
}

// AdmitsClient reports whether a client on the internet may connect to the port over TCP.
func (p PortSettings) AdmitsClient(from netip.Addr) bool {
	return p.Protocol == TCP && p.Visibility == Public && (p.AllowFrom == nil || slices.ContainsFunc(*p.AllowFrom, func(text string) bool {
		allowed, _ := netip.ParsePrefix(text) // The list was checked when it was set.
		return allowed.Contains(from.Unmap().WithZone(""))
	}))
}

var subdomainPattern = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)

// FitsSubdomains reports whether a label is a subdomain that fits one of the operator's patterns, in which * stands for any text.
func FitsSubdomains(label string, patterns []string) bool {
	return subdomainPattern.MatchString(label) && slices.ContainsFunc(patterns, func(pattern string) bool {
		fits, _ := path.Match(pattern, label) // A malformed pattern fits nothing.
		return fits
	})
}

// cleanAddresses checks and normalises the ways to a port that is about to be added to s.
func (s *Spec) cleanAddresses(prefix string, port *PortSettings) error {
	isPublicTCP := port.Protocol == TCP && port.Visibility == Public
	switch port.Subdomain = keyword(port.Subdomain); {
	case port.Subdomain != "" && !subdomainPattern.MatchString(port.Subdomain):
		return Invalid(prefix+"subdomain", "must be 1 to 63 letters, digits or dashes, starting with a letter, not %.80q", port.Subdomain)
	case port.EdgePort < AnyEdgePort || port.EdgePort > 65535:
		return Invalid(prefix+"edge_port", "must be a port, or -1 for any that is free, not %d", port.EdgePort)
	case port.EdgePort != 0 && !isPublicTCP:
		return Invalid(prefix+"edge_port", "needs the protocol tcp and the visibility public")
	case port.AllowFrom != nil && !isPublicTCP:
		return Invalid(prefix+"allow_from", "needs the protocol tcp and the visibility public")
	}
	for _, address := range port.Addresses() {
		if other := s.PortAt(address); other != 0 {
			return Invalid(prefix+strings.Replace(address, ":", " ", 1), "already leads to port %d", other)
		}
	}
	if port.AllowFrom == nil {
		return nil
	} else if count := len(*port.AllowFrom); count == 0 || count > maxAllowFrom {
		return Invalid(prefix+"allow_from", "must have 1 to %d entries; leave it out to admit everyone", maxAllowFrom)
	}
	var ranges []string
	for _, text := range *port.AllowFrom {
		allowed, err := netip.ParsePrefix(strings.TrimSpace(text))
		if one, oneErr := netip.ParseAddr(strings.TrimSpace(text)); oneErr == nil {
			allowed, err = one.Prefix(one.BitLen())
		}
		if mapped := allowed.Masked().Addr(); mapped.Is4In6() { // A client's address is compared in its IPv4 form.
			allowed = netip.PrefixFrom(mapped.Unmap(), allowed.Bits()-96)
		}
		if err != nil {
			return Invalid(prefix+"allow_from", "must list addresses or ranges such as 203.0.113.0/24, not %.80q", text)
		}
		ranges = append(ranges, allowed.Masked().String())
	}
	port.AllowFrom = &ranges
	return nil
}

// withoutAddresses returns a copy of ports with no subdomain and no edge port.
func withoutAddresses(ports []Port) []Port {
	ports = slices.Clone(ports)
	for i := range ports {
		ports[i].Subdomain, ports[i].EdgePort = "", 0
	}
	return ports
}
