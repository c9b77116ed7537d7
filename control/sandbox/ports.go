package sandbox

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const maxPorts, maxDomains, maxRevoked = 64, 32, 1024

// Visibility says who may reach a port's preview.
type Visibility string

// The visibilities of a port.
const (
	Private Visibility = "private"
	Public  Visibility = "public"
)

// VisitorIP is the address from which an app sees every connection from outside its sandbox, unless it listens on loopback alone.
const VisitorIP = "192.0.0.1"

// EveryPort stands in a preview token for all the ports of its sandbox.
const EveryPort = 0

// H2C is the Protocol of a port whose app speaks HTTP/2 without TLS, as gRPC does.
const H2C = "h2c"

// TCP is the Protocol of a port whose connections Rouse passes on as they are.
const TCP = "tcp"

// defaultAnswerWait is how long a TCP client that has had no answer keeps its sandbox awake, unless its port says otherwise.
const defaultAnswerWait = time.Hour

// Port is a declared port of a sandbox.
type Port struct {
	Port int `json:"port" doc:"The number that the app listens on, from 1 to 65535 but not 1021."`
	PortSettings
}

// PortSettings say who may reach a port, and how its app is spoken to.
type PortSettings struct {
	Visibility     Visibility `json:"visibility,omitempty" enum:"private,public" doc:"A private port needs a share link or a token. Default: private."`
	Protocol       string     `json:"protocol,omitempty" enum:"http,h2c,tcp" doc:"h2c is for gRPC, and tcp for whatever is not HTTP."`
	RewriteHost    bool       `json:"rewrite_host,omitempty" doc:"Make requests look as if they were for localhost, as dev servers want."`
	RefuseLoopback bool       `json:"refuse_loopback,omitempty" doc:"Do not reach an app that listens on loopback alone, to which visitors would look local."`
	ReadyPath      string     `json:"ready_path,omitempty" doc:"After a boot, hold requests until a GET of this path has a status below 400."`
	Subdomain      string     `json:"subdomain,omitempty" doc:"A name under the previews' domain, such as pr-12. It must fit one of the operator's patterns."`
	EdgePort       int        `json:"edge_port,omitempty" doc:"For a public tcp port, a port of the edges that leads to it. -1 picks a free one from the operator's range."`
	// AllowFrom is a pointer because PortSettings is released as a comparable type.
	AllowFrom         *[]string `json:"allow_from,omitempty" doc:"For a public tcp port, the only addresses and CIDR ranges that may connect."`
	AnswerWaitSeconds int       `json:"answer_wait_seconds,omitempty" doc:"How long a TCP client that has had no answer keeps the sandbox awake. Default: 3600."`
}

// AnswerWait returns how long a TCP client that has had no answer keeps the sandbox awake.
func (p PortSettings) AnswerWait() time.Duration {
	return cmp.Or(time.Duration(p.AnswerWaitSeconds)*time.Second, defaultAnswerWait)
}

// Declares reports whether the sandbox has settings for a port.
func (s *Spec) Declares(port int) bool {
	return slices.ContainsFunc(s.Ports, func(declared Port) bool { return declared.Port == port })
}

// SettingsOf returns the settings of a port, which are zero unless it is declared.
func (s *Spec) SettingsOf(port int) PortSettings {
	for _, declared := range s.Ports {
		if declared.Port == port {
			return declared.PortSettings
		}
	}
	return PortSettings{}
}

// IsPublic reports whether anyone may reach port. A port that is not declared is private, unless PublicPorts is set.
func (s *Spec) IsPublic(port int) bool {
	return s.SettingsOf(port).Visibility == Public || s.PublicPorts && !s.Declares(port)
}

// ChecksReadiness reports whether a port that accepts connections still has a check to pass after a boot.
func (s *Spec) ChecksReadiness(port int) bool {
	return s.SettingsOf(port).ReadyPath != "" || slices.ContainsFunc(s.Services, Service.HasReadyCmd)
}

// CheckPort refuses a number that cannot be a preview port.
func CheckPort(field string, port int) error {
	switch {
	case port < 1 || port > 65535:
		return Invalid(field, "must be between 1 and 65535, not %d", port)
	case port == AgentPort:
		return Invalid(field, "cannot be %d, which the guest agent uses", AgentPort)
	}
	return nil
}

func (s *Spec) removePort(number int) {
	s.Ports = slices.DeleteFunc(slices.Clone(s.Ports), func(p Port) bool { return p.Port == number })
}

func (s *Spec) putPort(prefix string, port Port) error {
	if err := CheckPort(prefix+"port", port.Port); err != nil {
		return err
	}
	if port.Visibility = keyword(cmp.Or(port.Visibility, Private)); port.Visibility != Private && port.Visibility != Public {
		return Invalid(prefix+"visibility", "must be public or private, not %.40q", port.Visibility)
	}
	if port.Protocol = keyword(port.Protocol); !slices.Contains([]string{"", "http", H2C, TCP}, port.Protocol) {
		return Invalid(prefix+"protocol", "must be http, h2c or tcp, not %.40q", port.Protocol)
	}
	if _, err := url.ParseRequestURI(port.ReadyPath); port.ReadyPath != "" && (err != nil || port.ReadyPath[0] != '/' || len(port.ReadyPath) > maxPathBytes || strings.Contains(port.ReadyPath, " ")) {
		return Invalid(prefix+"ready_path", "must be a URL's path such as /health, not %.80q", port.ReadyPath)
	} else if port.ReadyPath != "" && (port.Protocol == H2C || port.Protocol == TCP) {
		return Invalid(prefix+"ready_path", "is fetched over HTTP/1.1; for a port that speaks %s, give its service a ready_cmd", port.Protocol)
	}
	if port.AnswerWaitSeconds < 0 || port.AnswerWaitSeconds > MaxClockSeconds {
		return Invalid(prefix+"answer_wait_seconds", "must be between 1 and %d, not %d", MaxClockSeconds, port.AnswerWaitSeconds)
	}
	s.removePort(port.Port)
	if err := s.cleanAddresses(prefix, &port.PortSettings); err != nil {
		return err
	}
	if len(s.Ports) == maxPorts {
		return Invalid("ports", "is limited to %d entries", maxPorts)
	}
	s.Ports = append(s.Ports, port)
	return nil
}

// Doors is the former name of Access. The fields of Spec and Change keep it.
//
// Deprecated: use Access.
type Doors = Access

// DoorsChange is the former name of AccessChange.
//
// Deprecated: use AccessChange.
type DoorsChange = AccessChange

// Access is a sandbox's custom domains and the state of its preview tokens. Forks and copies of snapshots inherit none of these.
type Access struct {
	// Domains maps each custom domain to its port.
	Domains map[string]int `json:"domains,omitempty"`
	// TokenGeneration is signed into preview tokens, so raising it revokes them all.
	TokenGeneration int64 `json:"token_generation,omitempty"`
	// RevokedTokens are the IDs of the revoked preview tokens that have not expired.
	RevokedTokens []string `json:"revoked_tokens,omitempty"`
}

// AccessChange edits Access. Zero fields change nothing.
type AccessChange struct {
	// Domain is pointed at Port or, if that is 0, removed.
	Domain          string `json:"domain,omitempty"`
	Port            int    `json:"port,omitempty"`
	RevokeToken     string `json:"revoke_token,omitempty"`
	RevokeAllTokens bool   `json:"revoke_all_tokens,omitempty"`
}

func (change AccessChange) applyTo(d Access, now time.Time) (Access, error) {
	if change.Domain != "" {
		domains := map[string]int{}
		maps.Copy(domains, d.Domains)
		if domains[change.Domain] = change.Port; change.Port == 0 {
			delete(domains, change.Domain)
		}
		if d.Domains = domains; len(domains) > maxDomains {
			return d, Errorf(CodeQuota, "a sandbox is limited to %d domains", maxDomains)
		}
	}
	if change.RevokeAllTokens {
		d.TokenGeneration, d.RevokedTokens = d.TokenGeneration+1, nil
	}
	if change.RevokeToken != "" {
		// A revocation is kept for an hour past the token's expiry, for edges whose clocks are behind.
		d.RevokedTokens = slices.DeleteFunc(slices.Clone(d.RevokedTokens), func(id string) bool {
			return id == change.RevokeToken || now.Sub(TokenExpiry(id)) > time.Hour
		})
		if d.RevokedTokens = append(d.RevokedTokens, change.RevokeToken); len(d.RevokedTokens) > maxRevoked {
			return d, Errorf(CodeQuota, "a sandbox is limited to %d revoked tokens that have not expired; revoke all of them at once", maxRevoked)
		}
	}
	return d, nil
}

var hostName = regexp.MustCompile(`^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)+[a-z][a-z0-9-]{0,61}[a-z0-9]$`)

// ParseHostName reads a custom domain in any letter case, with or without a trailing dot.
func ParseHostName(text string) (string, error) {
	name := strings.TrimSuffix(keyword(text), ".")
	if len(name) > 253 || !hostName.MatchString(name) {
		return "", Invalid("domain", "must be a host name such as app.example.com, in punycode and with no port or wildcard, not %.80q", text)
	}
	return name, nil
}
