package preview

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Request is a preview request, with what the server in front has worked out about it.
type Request struct {
	*http.Request
	Target Target
	// FromTrustedProxy keeps the X-Forwarded-* headers that the request came with.
	FromTrustedProxy bool
}

// demand leaves out the query, which may hold secrets.
func (r Request) demand() sandbox.Demand {
	return sandbox.Demand{Request: fmt.Sprintf("%.20s %.200s on port %d", r.Method, r.URL.EscapedPath(), r.Target.Port)}
}

// Serve answers a preview request: from the app, or with a page or problem that says why not.
func (g *Gate) Serve(w http.ResponseWriter, r Request) {
	if err := g.serve(w, r); err != nil {
		g.refuse(w, r.Request, err)
	}
}

func (g *Gate) serve(w http.ResponseWriter, r Request) error {
	if r.Target == (Target{}) {
		return sandbox.NotFound()
	}
	v, err := g.arrive(r.Context(), r.Target.ID, r.demand, func(record *sandbox.Record) error {
		if !record.IsPublic(r.Target.Port) {
			return sandbox.Errorf(sandbox.CodeUnauthorized, "port %d of this sandbox is private", r.Target.Port)
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer v.leave() // A broken body ends in a panic.
	if err := v.acquirePort(r.Target.Port); err != nil {
		return err
	}
	x := &exchange{visit: v, in: r, w: w}
	defer x.endUpload()
	g.proxy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x)))
	return x.err
}

// exchange is a visit's request to the app, and its answer.
type exchange struct {
	*visit
	in     Request
	w      http.ResponseWriter
	upload *upload
	err    error
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange { return r.Context().Value(exchangeKey{}).(*exchange) }

type roundTripper func(*http.Request) (*http.Response, error)

func (fn roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return fn(r) }

func newProxy(log *slog.Logger) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:    func(p *httputil.ProxyRequest) { exchangeOf(p.In).rewrite(p.Out) },
		Transport:  roundTripper(func(out *http.Request) (*http.Response, error) { return exchangeOf(out).send(out) }),
		BufferPool: new(buffers),
		ErrorLog:   slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, err error) {
			x := exchangeOf(r)
			if _, named := errors.AsType[*sandbox.Error](err); !named {
				err = sandbox.Errorf(sandbox.CodeBadGateway, "the app on port %d did not give a valid answer", x.in.Target.Port).Because(err)
			}
			x.err = x.explain(err)
		},
	}
}

// rewrite leaves the request as it came, Host and query included, and adds X-Forwarded-*.
func (x *exchange) rewrite(out *http.Request) {
	in := x.in
	upstream(out.URL, in.Target.Port)
	out.URL.RawQuery = in.URL.RawQuery // ReverseProxy drops the parameters that it cannot parse.
	out.Trailer = in.Trailer           // Filled in when the body ends, so a copy would stay empty.
	client, _, _ := net.SplitHostPort(in.RemoteAddr)
	out.Header["X-Forwarded-For"] = []string{client}
	out.Header["X-Forwarded-Host"] = []string{in.Host}
	out.Header["X-Forwarded-Proto"] = []string{schemeOf(in.Request)}
	if !in.FromTrustedProxy {
		return
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := in.Header[name]; values != nil {
			out.Header[name] = values
		}
	}
	if earlier := in.Header["X-Forwarded-For"]; earlier != nil {
		out.Header.Set("X-Forwarded-For", strings.Join(earlier, ", ")+", "+client)
	}
}

// send passes the request to the app. It goes back to waiting when a dial
// fails, which is safe because the body is unread. The transport dials after
// sending only to repeat a request that has no body and is idempotent.
func (x *exchange) send(out *http.Request) (*http.Response, error) {
	if out.Body != nil {
		// Without this, an app that answers while it reads would lose the rest of the upload.
		_ = http.NewResponseController(x.w).EnableFullDuplex()
		x.upload = &upload{body: out.Body}
		out.Body = x.upload
	}
	delete(x.w.Header(), "Server") // The app's own goes in its place.
	// ReverseProxy clears the response's headers after each 1xx answer.
	var ours http.Header
	if len(x.w.Header()) > 0 {
		ours = x.w.Header().Clone()
	}
	for {
		waited := time.Since(x.arrived)
		resp, err := x.sendOnce(out)
		if err == nil {
			maps.Copy(x.w.Header(), ours)
			x.annotate(resp, waited)
			return resp, nil
		}
		if _, undialled := errors.AsType[dialError](err); !undialled || x.holdLeft() <= 0 {
			return nil, err
		}
		x.route.mu.Lock()
		x.lease.port(x.in.Target.Port).ready = false
		x.route.mu.Unlock()
		if err := x.acquirePort(x.in.Target.Port); err != nil {
			return nil, err
		}
	}
}

func (x *exchange) sendOnce(out *http.Request) (*http.Response, error) {
	transport := x.lease.plain
	if out.Header["Upgrade"] != nil {
		transport = x.lease.upgrades
	}
	// The trace is how ReverseProxy passes on 1xx answers.
	return transport.RoundTrip(out.WithContext(httptrace.WithClientTrace(x.useCtx, httptrace.ContextClientTrace(out.Context()))))
}

func (x *exchange) annotate(resp *http.Response, waited time.Duration) {
	if x.wokeFrom != "" {
		resp.Header.Add("Server-Timing", fmt.Sprintf("wake;dur=%.1f;desc=%s", waited.Seconds()*1000, x.wokeFrom))
	}
	header := x.w.Header()
	if resp.Header["Content-Type"] == nil && header["Content-Type"] == nil {
		header["Content-Type"] = nil // Keeps net/http from guessing one.
	}
	x.closeIfUploading()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		x.leave() // From here on the host counts the connection's bytes.
	}
}

// upload is a request body that survives a failed dial, after which the transport would close it.
type upload struct {
	body    io.Reader
	reading sync.Mutex // held during a Read, and guards over
	over    bool
	whole   atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	if u.over {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := u.body.Read(p)
	if err != nil {
		u.whole.Store(true)
	}
	return n, err
}

func (u *upload) Close() error { return nil }

// closeIfUploading keeps a client from reusing a connection whose request may
// never be read to its end. In full duplex net/http leaves that to the handler.
func (x *exchange) closeIfUploading() {
	if x.upload != nil && !x.upload.whole.Load() && x.in.ProtoMajor == 1 {
		x.w.Header().Set("Connection", "close")
	}
}

// endUpload takes the body back from the transport, which may still be reading
// it if the app answered early. A handler must not return before that read does.
func (x *exchange) endUpload() {
	u := x.upload
	if u == nil || u.whole.Load() {
		return
	}
	control := http.NewResponseController(x.w)
	if x.err == nil {
		_ = control.Flush() // The client may be waiting for the answer before it sends more.
	} else {
		x.closeIfUploading()
	}
	_ = control.SetReadDeadline(time.Now().Add(uploadLinger))
	u.reading.Lock()
	defer u.reading.Unlock()
	u.over = true
}

// uploadLinger is how long a client has to finish an upload that the app has stopped reading.
const uploadLinger = 2 * time.Second

type buffers struct{ pool sync.Pool }

const bufferSize = 32 << 10

func (b *buffers) Get() []byte {
	if buf, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buf[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buf []byte) { b.pool.Put((*[bufferSize]byte)(buf)) }
