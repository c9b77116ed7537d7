package preview

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
)

// rewrite prepares the request for the app. It removes our tokens and adds X-Forwarded-* and Via. The rest stays as it
// came, the query included, and so does Host unless the port has rewrite_host.
func (x *exchange) rewrite(out *http.Request) {
	in := x.in
	out.URL.Scheme, out.URL.Host = "http", "guest:"+strconv.Itoa(in.Target.Port) // This is the Host of a request that has none.
	out.URL.RawQuery = in.URL.RawQuery                                           // ReverseProxy drops the parameters that it cannot parse.
	out.Trailer = in.Trailer                                                     // Filled in when the body ends, so a copy would stay empty.
	hideTokens(out)
	noteHop(in.Request, out)
	if !x.plain && in.URL.Query().Has("EIO") {
		delete(out.Header, "Sec-Websocket-Extensions") // The host could not tell Socket.IO's heartbeats from its messages if they were compressed.
	}
	client, _, _ := net.SplitHostPort(in.RemoteAddr)
	out.Header["X-Forwarded-For"] = []string{client}
	out.Header["X-Forwarded-Host"] = []string{in.Host}
	out.Header["X-Forwarded-Proto"] = []string{schemeOf(in.Request)}
	if in.FromTrustedProxy {
		for _, name := range []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
			if values := in.Header[name]; values != nil {
				out.Header[name] = values
			}
		}
		if earlier := in.Header["X-Forwarded-For"]; earlier != nil {
			out.Header.Set("X-Forwarded-For", strings.Join(earlier, ", ")+", "+client)
		}
	}
	if x.settings.RewriteHost {
		public, local := x.origins()
		out.Host = strings.TrimPrefix(local, "http://")
		out.Header["X-Forwarded-Host"] = []string{out.Host}
		// Only the preview's own origin is replaced, so the app's check for foreign origins still works.
		swapOrigin(out.Header, "Origin", public, local)
		swapOrigin(out.Header, "Referer", public, local)
	}
}

// origins returns the app's origin as its visitors see it, and as it does with rewrite_host.
func (x *exchange) origins() (public, local string) {
	return x.in.scheme() + "://" + strings.ToLower(x.in.Host), fmt.Sprint("http://localhost:", x.in.Target.Port)
}

// amend undoes rewrite for the app's answer.
func (x *exchange) amend(header http.Header) {
	if guardCookie(header); x.settings.RewriteHost {
		public, local := x.origins()
		for _, host := range []string{"localhost", "127.0.0.1", "[::1]", "0.0.0.0"} {
			for _, scheme := range []string{"http://", "https://", "//"} {
				swapOrigin(header, "Location", fmt.Sprint(scheme, host, ":", x.in.Target.Port), public)
			}
		}
		swapOrigin(header, "Access-Control-Allow-Origin", local, public)
	}
	if x.token != "" {
		keepVisitorIn(x.in, header)
	}
}

func swapOrigin(header http.Header, name, from, to string) {
	if rest, ok := strings.CutPrefix(header.Get(name), from); ok && (rest == "" || strings.ContainsAny(rest[:1], "/?#")) {
		header.Set(name, to+rest)
	}
}
