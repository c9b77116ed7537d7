package sandbox

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

const maxEgressRanges, maxHostName = 128, 253

// Egress says which IPv4 ranges and host names a guest may connect to. The most specific entry
// decides, and a denial wins a tie. An address in no entry is allowed only if no range and no name is allowed.
type Egress struct {
	Allow []netip.Prefix `json:"allow,omitempty"`
	Deny  []netip.Prefix `json:"deny,omitempty"`
	// Written has every entry as the user wrote it. It is set only if one of them is a name, so that a host of an
	// earlier release can read all other rules.
	Written EgressRequest `json:"written,omitzero"`
}

// EgressRequest is Egress as a user writes it.
type EgressRequest struct {
	Allow []string `json:"allow,omitempty" doc:"Host names, wildcards such as *.example.com, IPv4 addresses and ranges. If there are any, all else is closed."`
	Deny  []string `json:"deny,omitempty" doc:"Host names, wildcards, IPv4 addresses and ranges."`
}

func (r EgressRequest) parse() (egress Egress, err error) {
	if egress.Allow, err = parseEgressList("egress.allow", r.Allow); err == nil {
		egress.Deny, err = parseEgressList("egress.deny", r.Deny)
	}
	if len(egress.Allow)+len(egress.Deny) < len(r.Allow)+len(r.Deny) {
		egress.Written = r
	}
	return egress, err
}

// hostPattern matches a host name or a wildcard. The last label must have a letter, so that a mistyped address is not taken for a name.
var hostPattern = regexp.MustCompile(`^(\*|(\*\.)?([\w-]+\.)*[\w-]*[A-Za-z][\w-]*)\.?$`)

// parseEgressList checks every entry of a list, and returns those that are ranges.
func parseEgressList(field string, texts []string) ([]netip.Prefix, error) {
	const maxLabel, maxPadding = 63, 8
	if len(texts) > maxEgressRanges {
		return nil, Invalid(field, "is limited to %d names and ranges", maxEgressRanges)
	}
	var ranges []string
	for _, text := range texts {
		name, isName := hostNameIn(text)
		switch {
		case len(text) > maxHostName+maxPadding || len(name) > maxHostName ||
			slices.ContainsFunc(strings.Split(name, "."), func(label string) bool { return len(label) > maxLabel }):
			return nil, Invalid(field, "has %.60q, and a host name is limited to %d characters, with %d between dots", text, maxHostName, maxLabel)
		case isName:
		case strings.Trim(strings.TrimSpace(text), "0123456789./") == "":
			ranges = append(ranges, text)
		default:
			return nil, Invalid(field, "takes ASCII host names such as example.com or *.example.com, with no scheme or port, "+
				"and IPv4 addresses and ranges such as 203.0.113.0/24, not %.60q", text)
		}
	}
	return ParseRanges(field, ranges)
}

// hostNameIn returns the name or wildcard that an entry has, in lower case and with no dot at its end.
func hostNameIn(entry string) (name string, ok bool) {
	if entry = strings.TrimSpace(entry); !hostPattern.MatchString(entry) {
		return "", false
	}
	return strings.ToLower(strings.TrimSuffix(entry, ".")), true
}

// Names returns the host names and wildcards of each list, in lower case and with no dot at their ends.
func (e Egress) Names() (allow, deny []string) {
	namesIn := func(entries []string) (names []string) {
		for _, entry := range entries {
			if name, ok := hostNameIn(entry); ok {
				names = append(names, name)
			}
		}
		return names
	}
	return namesIn(e.Written.Allow), namesIn(e.Written.Deny)
}

func (e Egress) hasNames() bool { return len(e.Written.Allow)+len(e.Written.Deny) > 0 }

// Entries returns the rules in the form in which a user writes them.
func (e Egress) Entries() EgressRequest {
	if e.hasNames() {
		return e.Written
	}
	textsOf := func(ranges []netip.Prefix) (texts []string) {
		for _, prefix := range ranges {
			texts = append(texts, prefix.String())
		}
		return texts
	}
	return EgressRequest{Allow: textsOf(e.Allow), Deny: textsOf(e.Deny)}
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
