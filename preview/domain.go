package preview

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Domain is the name that previews are served under, as {port}-{id}.{domain}.
type Domain struct {
	suffix string // with its leading dot
	// scheme and port are set only if the domain was given as a URL.
	scheme, port string
	// subdomains has the patterns of the names that users may choose, separated by spaces.
	subdomains string
}

// WithSubdomains returns d with the names under it that users may choose. In a pattern, * stands for any text.
func (d Domain) WithSubdomains(patterns []string) Domain {
	d.subdomains = strings.Join(patterns, " ")
	return d
}

// Subdomain returns the label of a Host header, if it is one that users may choose.
func (d Domain) Subdomain(host string) (label string, ok bool) {
	label, ok = d.labelOf(host)
	return label, ok && sandbox.FitsSubdomains(label, strings.Fields(d.subdomains))
}

func (d Domain) labelOf(host string) (string, bool) {
	host, _, _ = strings.Cut(host, ":")
	return strings.CutSuffix(strings.ToLower(strings.TrimSuffix(host, ".")), d.suffix)
}

var domainPattern = regexp.MustCompile(`^([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)*[a-z0-9-]*[a-z][a-z0-9-]*$`)

// ParseDomain reads a name such as preview.example.com. Given as a URL, such as
// https://preview.example.com:8443, it also fixes the scheme and port of preview URLs.
func ParseDomain(text string) (Domain, error) {
	var d Domain
	name := strings.ToLower(strings.TrimSpace(text))
	if u, err := url.Parse(name); err == nil && (u.Scheme == "http" || u.Scheme == "https") && strings.Trim(u.Path, "/") == "" {
		name, d.scheme, d.port = u.Hostname(), u.Scheme, u.Port()
	}
	name = strings.Trim(strings.TrimPrefix(name, "*."), ".")
	if !domainPattern.MatchString(name) {
		return Domain{}, fmt.Errorf("domain %q must be a host name such as preview.example.com, or a URL such as https://preview.example.com:8443", text)
	}
	d.suffix = "." + name
	return d, nil
}

// Target is one port of one sandbox.
type Target struct {
	ID   uuid.UUID
	Port int
}

// lacksPort reports whether a Host header is a preview's with the port left out.
func (d Domain) lacksPort(host string) bool {
	label, ok := d.labelOf(host)
	_, isID := sandbox.ParseID(label)
	return ok && isID
}

// Match reports whether a Host header is a preview's: digits and a dash under
// the domain, or a sandbox's ID alone. The target is zero if the name is malformed.
func (d Domain) Match(host string) (Target, bool) {
	label, ok := d.labelOf(host)
	digits, rest, dashed := strings.Cut(label, "-")
	if !ok || !dashed || digits == "" || strings.Trim(digits, "0123456789") != "" {
		_, isSubdomain := d.Subdomain(host)
		return Target{}, d.lacksPort(host) && !isSubdomain
	}
	port, _ := strconv.Atoi(digits)
	id, isID := sandbox.ParseID(rest)
	// A leading zero would give one app a second origin.
	if !isID || digits[0] == '0' || sandbox.CheckPort("port", port) != nil {
		return Target{}, true
	}
	return Target{ID: id, Port: port}, true
}

// Covers reports whether a host name is the domain or is under it.
func (d Domain) Covers(name string) bool { return strings.HasSuffix("."+name, d.suffix) }

// URL returns the address of a preview. Unless the domain fixes them, its
// scheme and port are those by which r reached the edge.
func (d Domain) URL(r *http.Request, id uuid.UUID, port int) string {
	return d.URLOf(r, id, sandbox.Port{Port: port})
}

// HostName returns the name of a port, which is its subdomain if it has one.
func (d Domain) HostName(id uuid.UUID, port sandbox.Port) string {
	return cmp.Or(port.Subdomain, fmt.Sprintf("%d-%s", port.Port, id)) + d.suffix
}

// URLOf is URL for a port that may have a subdomain.
func (d Domain) URLOf(r *http.Request, id uuid.UUID, port sandbox.Port) string {
	scheme, edgePort := d.scheme, d.port
	if scheme == "" {
		_, edgePort, _ = net.SplitHostPort(r.Host)
		scheme = schemeOf(r)
	}
	host := d.HostName(id, port)
	if edgePort != "" {
		host += ":" + edgePort
	}
	return scheme + "://" + host
}

func schemeOf(r *http.Request) string {
	if r.TLS != nil {
		return "https"
	}
	return "http"
}
