package preview

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// The places where a request can have a preview token.
const (
	TokenHeader    = "X-Rouse-Token"
	TokenParameter = "rouse_token"
)

// Signer makes and checks preview tokens. Every edge needs the same one.
type Signer struct{ key []byte }

// NewSigner returns the Signer for a secret.
func NewSigner(secret string) Signer { return Signer{[]byte("rouse preview 1\n" + secret)} }

func (s Signer) sign(id string, record *sandbox.Record, port int, generation int64) string {
	mac := hmac.New(sha256.New, s.key)
	fmt.Fprintln(mac, id, record.ID, port, generation)
	return id + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

// Issue returns a new token for one port of a sandbox, and its ID.
func (s Signer) Issue(record *sandbox.Record, port int, expires time.Time) (id, token string) {
	id = sandbox.NewTokenIDFor(record.ID, expires)
	return id, s.sign(id, record, port, record.TokenGeneration)
}

// Opens reports whether a token is good for the port now. A token for sandbox.EveryPort is good for any.
func (s Signer) Opens(token string, record *sandbox.Record, port int) bool {
	id := idOf(token)
	return time.Now().Before(sandbox.TokenExpiry(id)) && !slices.Contains(record.RevokedTokens, id) && s.signed(token, record, port, record.TokenGeneration)
}

// signed reports whether the token was issued for the port in one generation of the sandbox's tokens.
func (s Signer) signed(token string, record *sandbox.Record, port int, generation int64) bool {
	isFor := func(port int) bool {
		return hmac.Equal([]byte(token), []byte(s.sign(idOf(token), record, port, generation)))
	}
	return s.key != nil && (isFor(port) || isFor(sandbox.EveryPort))
}

func idOf(token string) string {
	id, _, _ := strings.Cut(token, ".")
	return id
}

// pass returns the request's first token that opens its port, or why it is refused.
func (g *Gate) pass(r Request, record *sandbox.Record) (token string, err error) {
	if r.Domain != "" && record.PortAt(r.Domain) != r.Target.Port || r.Name != "" && !strings.EqualFold(r.Name, record.Name) || record.Successor != uuid.Nil {
		return "", sandbox.NotFound()
	}
	if r.ByOperator || record.IsPublic(r.Target.Port) {
		return "", nil
	}
	opens := func(token string) bool { return g.config.Signer.Opens(strings.TrimSpace(token), record, r.Target.Port) }
	given := append(r.URL.Query()[TokenParameter], r.Header.Values(TokenHeader)...)
	if at := slices.IndexFunc(given, opens); at >= 0 {
		return strings.TrimSpace(given[at]), nil
	}
	kept := keptTokens(r)
	at := slices.IndexFunc(kept, opens)
	switch {
	case at >= 0 && (g.isOwnPage(r) || returnsFromSignOn(r)):
		return kept[at], nil
	case len(given) > 0:
		return "", g.config.Signer.whyNot(strings.TrimSpace(given[0]), record, r.Target.Port)
	case at < 0 && len(kept) > 0:
		return "", g.config.Signer.whyNot(kept[0], record, r.Target.Port)
	}
	return "", g.whyNoToken(r)
}

// guardAccess ends the request when it would no longer be let in: its token has expired or was revoked, its port has
// become private, or its domain was removed. stop ends the guard.
func (x *exchange) guardAccess(signer Signer) (stop func()) {
	if x.in.ByOperator {
		return func() {}
	}
	var expiry time.Time
	domain, port, token := x.in.Domain, x.in.Target.Port, x.token
	if token != "" {
		expiry = sandbox.TokenExpiry(idOf(token))
	}
	return x.Guard(func(record *sandbox.Record) bool {
		if record.Successor != uuid.Nil && token == "" {
			return true // A take-over lets the requests in flight finish.
		}
		return (domain == "" || record.PortAt(domain) == port) && (record.IsPublic(port) || signer.Opens(token, record, port))
	}, expiry)
}

// isOwnPage reports whether a person or one of the sandbox's own pages made the request. Browsers treat all previews as
// one site, and would let a hostile sandbox's page use another sandbox's cookie.
func (g *Gate) isOwnPage(r Request) bool {
	site, from := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	if site == "same-origin" || site == "none" || from == "" && (site == "" || isNavigation(r.Request)) {
		return true
	}
	if from == "" {
		from = r.Referer()
	}
	page, err := url.Parse(from)
	if err != nil {
		return false
	}
	sibling, _ := g.config.Domain.Match(page.Host)
	return strings.EqualFold(page.Host, r.Host) || sibling.ID == r.Target.ID
}

// redirectShareLink answers a browser that has followed a share link: the token moves from the address bar to a cookie.
func redirectShareLink(w http.ResponseWriter, r Request, tokens []string) {
	keepTokens(w, r, tokens)
	// With the host in it, a path that starts with two slashes cannot lead elsewhere.
	clean := url.URL{Host: r.Host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: withoutToken(r.URL.RawQuery)}
	w.Header().Set("Location", clean.String())
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusSeeOther)
}

// goodTokens returns the token that has let a share link in, with those of earlier links that still open the port.
func (g *Gate) goodTokens(r Request, record *sandbox.Record, token string) []string {
	return slices.DeleteFunc(append(keptTokens(r), token), func(token string) bool { return !g.config.Signer.Opens(token, record, r.Target.Port) })
}

func isLink(r Request) bool {
	return strings.Contains(r.URL.RawQuery, TokenParameter) && r.Method == http.MethodGet && isNavigation(r.Request) && withoutToken(r.URL.RawQuery) != r.URL.RawQuery
}

// allowPreflight answers a CORS preflight for a private port, because a preflight can carry no token. The request that
// follows needs one, and the app's own headers decide who may read its answer.
func allowPreflight(w http.ResponseWriter, r Request) bool {
	origin, method := r.Header.Get("Origin"), r.Header.Get("Access-Control-Request-Method")
	if r.Method != http.MethodOptions || origin == "" || method == "" {
		return false
	}
	allowed := map[string]string{"Origin": origin, "Methods": method, "Headers": r.Header.Get("Access-Control-Request-Headers"), "Credentials": "true"}
	for name, value := range allowed {
		w.Header().Set("Access-Control-Allow-"+name, value)
	}
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusNoContent)
	return true
}

// without removes the parts of a list that have one of the names, and keeps every other byte.
func without(list, separator string, names ...string) string {
	if !strings.Contains(list, TokenParameter) { // Every name that callers pass contains TokenParameter.
		return list
	}
	return strings.TrimLeft(strings.Join(slices.DeleteFunc(strings.Split(list, separator), func(part string) bool {
		name, _, _ := strings.Cut(part, "=")
		return slices.Contains(names, strings.TrimSpace(name))
	}), separator), " ")
}

func withoutToken(query string) string { return without(query, "&", TokenParameter) }

// hideTokens removes our credential, and nothing else, from a request for the app.
func hideTokens(out *http.Request) {
	out.URL.RawQuery = withoutToken(out.URL.RawQuery)
	delete(out.Header, TokenHeader)
	if page, query, _ := strings.Cut(out.Referer(), "?"); withoutToken(query) != query {
		out.Header.Set("Referer", strings.TrimSuffix(page+"?"+withoutToken(query), "?"))
	}
	var cookies []string
	for _, line := range out.Header["Cookie"] {
		if kept := without(line, ";", ourCookies...); kept != "" || line == "" {
			cookies = append(cookies, kept)
		}
	}
	if out.Header["Cookie"] = cookies; cookies == nil {
		delete(out.Header, "Cookie")
	}
}
