package preview

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// forward proxies a plain request to an HTTP/1.1 app. It does for that one case what httputil.ReverseProxy does in
// general, but needs no deep copies or locks, because the pool makes its callbacks on this goroutine.
func (x *exchange) forward() error {
	x.trace.Got1xxResponse = x.passInterim
	out := x.in.WithContext(httptrace.WithClientTrace(x.Context, &x.trace))
	out.URL, out.Header, out.Close = new(*out.URL), maps.Clone(out.Header), false
	if out.ContentLength == 0 {
		out.Body = nil
	}
	dropHopHeaders(out.Header)
	delete(out.Header, "Forwarded")
	if httpguts.HeaderValuesContainsToken(x.in.Header["Te"], "trailers") {
		out.Header["Te"] = []string{"trailers"}
	}
	if out.Header["User-Agent"] == nil {
		out.Header["User-Agent"] = []string{} // Keeps net/http from adding its own.
	}
	x.rewrite(out)
	resp, err := x.send(out)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	dropHopHeaders(resp.Header)
	if x.passAnswer(resp) != nil {
		panic(http.ErrAbortHandler) // A cut answer must not look whole.
	}
	return nil
}

// dropHopHeaders removes the hop-by-hop headers, which apply to only one connection.
func dropHopHeaders(header http.Header) {
	for _, line := range header["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			header.Del(textproto.TrimString(name))
		}
	}
	for name := range header {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
			delete(header, name)
		}
	}
}

func addHeaders(to, from http.Header) {
	for name, values := range from {
		if earlier := to[name]; earlier != nil {
			values = slices.Concat(earlier, values)
		}
		to[name] = values
	}
}

func (x *exchange) passInterim(status int, header textproto.MIMEHeader) error {
	if !x.in.ProtoAtLeast(1, 1) {
		return nil // An HTTP/1.0 client would take an interim answer for the final one.
	}
	dropHopHeaders(http.Header(header))
	guardCookie(http.Header(header))
	addHeaders(x.w.Header(), http.Header(header))
	x.w.WriteHeader(status)
	clear(x.w.Header())
	return nil
}

func (x *exchange) passAnswer(resp *http.Response) error {
	header := x.w.Header()
	if addHeaders(header, resp.Header); len(resp.Trailer) > 0 {
		header.Add("Trailer", strings.Join(slices.Sorted(maps.Keys(resp.Trailer)), ", "))
	}
	x.w.WriteHeader(resp.StatusCode)
	kind, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	if err := x.passBody(resp.Body, resp.ContentLength < 0 || strings.EqualFold(strings.TrimSpace(kind), "text/event-stream")); err != nil {
		return err
	}
	for name, values := range resp.Trailer {
		header[http.TrailerPrefix+name] = values
	}
	return nil
}

// passBody sends each piece of a stream as it arrives, and its header before the first.
func (x *exchange) passBody(body io.Reader, streams bool) error {
	buf := bodyBuffers.Get()
	defer bodyBuffers.Put(buf)
	var readErr error
	for n := 0; ; n, readErr = body.Read(buf) {
		if n > 0 {
			if _, err := x.w.Write(buf[:n]); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if streams {
			_ = http.NewResponseController(x.w).Flush() // A client that has gone also fails the next write.
		}
		if readErr != nil {
			return readErr
		}
	}
}
