package preview

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Browsers let no other host set a cookie with the __Host- prefix, but accept such a cookie only from a secure origin.
const plainCookie, secureCookie, signOnCookie = "rouse_token", "__Host-rouse_token", "__Host-rouse_token_sign_on"

var ourCookies = []string{plainCookie, secureCookie, signOnCookie}

const (
	// maxKeptTokens is how many links' tokens a cookie has. It keeps those that last longest.
	maxKeptTokens, tokenSeparator = 4, "|"
	// afterExpiry is how long a cookie outlasts its tokens, so that its visitor can be told that the link has expired.
	afterExpiry = 30 * 24 * time.Hour
	// signOnTime is how long a visitor may take to come back from a sign-on.
	signOnTime = 15 * time.Minute
)

// isSecure reports whether a browser treats the request's origin as secure, as it does any name under localhost.
func isSecure(r Request) bool {
	host, _, _ := strings.Cut(r.Host, ":")
	return r.scheme() == "https" || strings.HasSuffix(strings.ToLower(strings.TrimSuffix(host, ".")), ".localhost")
}

// secure returns a cookie that also comes with another site's form, and that reaches a frame on the site in which it was set.
func secure(name, value string, expires time.Time) *http.Cookie {
	return &http.Cookie{Name: name, Value: value, Path: "/", Expires: expires, HttpOnly: true, Secure: true, SameSite: http.SameSiteNoneMode, Partitioned: true}
}

// keptTokens returns the tokens in a request's cookies. Another sandbox can plant a cookie of the plain name for the whole
// domain, so all of that name are returned, and none over HTTPS.
func keptTokens(r Request) (tokens []string) {
	for _, cookie := range r.Cookies() {
		if cookie.Name == secureCookie || cookie.Name == plainCookie && r.scheme() != "https" {
			tokens = append(tokens, strings.SplitN(cookie.Value, tokenSeparator, maxKeptTokens)...)
		}
	}
	return tokens
}

// keepTokens has the browser keep tokens.
func keepTokens(w http.ResponseWriter, r Request, tokens []string) {
	if len(tokens) == 0 {
		return
	}
	expiry := func(token string) time.Time { return sandbox.TokenExpiry(idOf(token)) }
	slices.SortFunc(tokens, func(a, b string) int { return cmp.Or(expiry(b).Compare(expiry(a)), cmp.Compare(a, b)) })
	tokens = slices.Compact(tokens)
	value, expires := strings.Join(tokens[:min(len(tokens), maxKeptTokens)], tokenSeparator), expiry(tokens[0]).Add(afterExpiry)
	// Under localhost both are set, because only some browsers take the secure one there.
	if r.scheme() != "https" {
		http.SetCookie(w, &http.Cookie{Name: plainCookie, Value: value, Path: "/", Expires: expires, HttpOnly: true, SameSite: http.SameSiteLaxMode})
	}
	if isSecure(r) {
		http.SetCookie(w, secure(secureCookie, value, expires))
	}
}

// guardCookie keeps an app from setting or clearing our cookies.
func guardCookie(header http.Header) {
	if lines := header["Set-Cookie"]; lines != nil {
		header["Set-Cookie"] = slices.DeleteFunc(lines, func(line string) bool {
			pair, _, _ := strings.Cut(line, ";")
			return without(pair, ";", ourCookies...) != pair
		})
	}
}

// keepVisitorIn changes what in a private app's answer would shut out a visitor who has come by a share link.
func keepVisitorIn(r Request, answer http.Header) {
	if len(keptTokens(r)) == 0 {
		return
	}
	clearOnlyAppCookies(r, answer)
	if isSecure(r) {
		noteSignOn(r, answer)
	} else if strings.EqualFold(answer.Get("Referrer-Policy"), "no-referrer") {
		// Under that policy the app's own forms have no origin, and only a secure origin gets Sec-Fetch-Site. Other sites still learn nothing.
		answer.Set("Referrer-Policy", "same-origin")
	}
}

// clearOnlyAppCookies carries out the part of Clear-Site-Data that is about cookies, which in the browser would take ours too.
func clearOnlyAppCookies(r Request, answer http.Header) {
	if answer["Clear-Site-Data"] == nil {
		return
	}
	list := strings.ReplaceAll(strings.Join(answer["Clear-Site-Data"], ","), `"*"`, `"cache","cookies","storage"`)
	kinds := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if !slices.Contains(kinds, `"cookies"`) {
		return
	}
	answer.Del("Clear-Site-Data")
	if kinds = slices.DeleteFunc(kinds, func(kind string) bool { return kind == `"cookies"` }); len(kinds) > 0 {
		answer.Set("Clear-Site-Data", strings.Join(kinds, ", "))
	}
	// A request does not say how its cookies were set, so each is removed in every form that it is likely to have.
	const maxCookies, maxPaths = 64, 3
	cookies := slices.DeleteFunc(r.Cookies(), func(cookie *http.Cookie) bool { return slices.Contains(ourCookies, cookie.Name) })
	segments := strings.Split(r.URL.EscapedPath(), "/")
	for _, cookie := range cookies[:min(len(cookies), maxCookies)] {
		for depth := range min(len(segments), maxPaths) {
			gone := http.Cookie{Name: cookie.Name, Path: cmp.Or(strings.Join(segments[:depth+1], "/"), "/"), MaxAge: -1}
			if r.scheme() != "https" {
				answer.Add("Set-Cookie", gone.String())
			}
			if gone.Secure, gone.SameSite = true, http.SameSiteNoneMode; isSecure(r) {
				answer.Add("Set-Cookie", gone.String())
				answer.Add("Set-Cookie", gone.String()+"; Partitioned")
			}
		}
	}
}

// noteSignOn remembers that the app has sent its visitor to another site or, if it has named one, the path for the way back.
// A form from any other site could act as the visitor, but these the app expects.
func noteSignOn(r Request, answer http.Header) {
	location := answer.Get("Location")
	if location == "" || !isNavigation(r.Request) {
		return
	}
	to, err := url.Parse(location)
	asked, _ := url.QueryUnescape(r.URL.RequestURI())
	// A site that the request has named is whoever made the link, by way of an open redirect.
	if err != nil || to.Host == "" || strings.EqualFold(to.Host, r.Host) || asked == "" || strings.Contains(strings.ToLower(asked), strings.ToLower(to.Hostname())) {
		return
	}
	expected := url.Values{"origin": {strings.ToLower(cmp.Or(to.Scheme, r.scheme()) + "://" + to.Host)}}
	if back, err := url.Parse(to.Query().Get("redirect_uri")); err == nil && strings.EqualFold(back.Host, r.Host) && len(back.Path) > 1 {
		expected = url.Values{"path": {back.Path}} // A sign-on may end on another site than it begins, or hide its origin.
	}
	answer.Add("Set-Cookie", secure(signOnCookie, expected.Encode(), time.Now().Add(signOnTime)).String())
}

// returnsFromSignOn reports whether a request is a form that noteSignOn has expected.
func returnsFromSignOn(r Request) bool {
	cookie, err := r.Cookie(signOnCookie)
	if err != nil || r.Method != http.MethodPost || !isNavigation(r.Request) {
		return false
	}
	expected, _ := url.ParseQuery(cookie.Value) // What cannot be read expects nothing.
	return slices.Contains(expected["origin"], r.Header.Get("Origin")) || slices.Contains(expected["path"], r.URL.Path)
}
