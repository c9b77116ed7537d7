package sandbox

import (
	"net/netip"
	"strings"
)

const maxEgressRanges = 128

// Egress says which IPv4 ranges a guest may connect to. The most specific entry
// decides, and a denial wins a tie. An address in no entry is allowed only if Allow is empty.
type Egress struct {
	Allow []netip.Prefix `json:"allow,omitempty"`
	Deny  []netip.Prefix `json:"deny,omitempty"`
}

// EgressRequest is Egress as a user writes it.
type EgressRequest struct {
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

func (r EgressRequest) parse() (egress Egress, err error) {
	if egress.Allow, err = ParseRanges("egress.allow", r.Allow); err == nil {
		egress.Deny, err = ParseRanges("egress.deny", r.Deny)
	}
	return egress, err
}

// ParseRanges reads IPv4 ranges in CIDR form. A bare address stands for itself.
func ParseRanges(field string, texts []string) ([]netip.Prefix, error) {
	if len(texts) > maxEgressRanges {
		return nil, Invalid(field, "is limited to %d ranges", maxEgressRanges)
	}
	var ranges []netip.Prefix
	for _, text := range texts {
		cidr := strings.TrimSpace(text)
		if !strings.Contains(cidr, "/") {
			cidr += "/32"
		}
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil || !prefix.Addr().Is4() {
			return nil, Invalid(field, "takes IPv4 addresses and ranges such as 203.0.113.0/24, not %.60q", text)
		}
		if prefix != prefix.Masked() {
			return nil, Invalid(field, "has %s, which could mean %s or %s/32", prefix, prefix.Masked(), prefix.Addr())
		}
		ranges = append(ranges, prefix)
	}
	return ranges, nil
}

func (Egress) hasNames() bool { return false }
