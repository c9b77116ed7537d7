package preview

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"strings"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/activator"
	"github.com/rouse-proxy/rouse/internal/client"
	"github.com/rouse-proxy/rouse/preview/internal/pool"
)

// Request is a preview request, with what the server in front has worked out about it.
type Request struct {
	*http.Request
	Target Target
	// Domain is the custom domain, or the address of the subdomain, that led to Target, if any. The sandbox must still have it.
	Domain string
	// Name, if set, is the name that led to Target. The sandbox must still have it.
	Name string
	// ByOperator means that the operator's own configuration routed the request, so its port need not be public.
	ByOperator bool
	// FromTrustedProxy keeps the X-Forwarded-* headers that the request came with.
	FromTrustedProxy bool
	// Trace, if set, is filled in before the answer begins.
	Trace *Trace
}

// Trace is what became of a request.
type Trace struct {
	SandboxName string
	// WokeFrom is set if the request waited for a wake, and Wake is how long it waited.
	WokeFrom sandbox.State
	Wake     time.Duration
	// With WokeFrom, ArrivedAt is when that wait began, WokeAt is when the host said that the sandbox runs, and Steps is the host's account.
	ArrivedAt, WokeAt time.Time
	Steps             sandbox.Wake
}

// scheme returns the scheme that the client used.
func (r Request) scheme() string {
	if r.FromTrustedProxy && strings.EqualFold(r.Header.Get("X-Forwarded-Proto"), "https") {
		return "https"
	}
	return schemeOf(r.Request)
}

// errLink stops the request for a share link before it wakes anything. The browser is redirected, and its
// next request wakes the sandbox.
var errLink = errors.New("a share link")

// Proxy answers a request from its app. If it returns an error it has written nothing, and has not read the body
// unless the error's status is 408 or 502. Describe and Pages make that error an answer.
func (g *Gate) Proxy(w http.ResponseWriter, r Request) error {
	if r.Target == (Target{}) {
		return sandbox.NotFound()
	}
	if err := client.RefuseEarlyData(r.Request); err != nil {
		return err
	}
	if r.Method == http.MethodConnect {
		var err error
		if w, r.Request, err = asUpgrade(w, r.Request); err != nil {
			return err
		}
	}
	x := &exchange{in: r, w: w}
	cause := sandbox.Cause{Kind: sandbox.CauseRequest, Name: r.Method, Path: r.URL.Path, Port: r.Target.Port}
	x.Context, x.Demand, x.NewPool = r.Context(), sandbox.Demand{Port: cause.Port, Cause: cause}, newTransports
	x.Allow = func(record *sandbox.Record) (err error) {
		if x.token, err = g.pass(r, record); err == nil && isLink(r) {
			x.tokensToKeep = g.goodTokens(r, record, x.token)
			return errLink
		}
		if x.settings, x.generation = record.SettingsOf(r.Target.Port), record.TokenGeneration; !x.arrived {
			x.rule = record.RuleFor(r.Request)
			x.Demand.Passive = x.rule != nil
		}
		// A preview would be a way around the port's allow_from.
		if err == nil && x.settings.Protocol == sandbox.TCP {
			return sandbox.Errorf(sandbox.CodeForbidden, "port %d of this sandbox takes TCP connections, and has no preview", r.Target.Port)
		}
		if r.Trace != nil && err == nil {
			r.Trace.SandboxName = record.Name
		}
		return err
	}
	switch err := x.serve(g); {
	case err == nil:
	case errors.Is(err, errLink):
		redirectShareLink(w, r, x.tokensToKeep)
	case sandbox.Is(err, sandbox.CodeAsleep) && x.rule != nil && x.rule.Status != 0:
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(x.rule.Status)
	case !sandbox.Is(err, sandbox.CodeUnauthorized) || !allowPreflight(w, r):
		return err
	}
	return nil
}

func (x *exchange) serve(g *Gate) error {
	if err := x.Arrive(g.activatorPart, x.in.Target.ID); err != nil {
		return err
	}
	x.arrived = true
	defer x.Leave() // Deferred, because a broken body ends in a panic.
	if hops, limited := hopsLeft(x.in.Request); limited && hops == 0 {
		return answerAsLastHop(x.w, x.in.Request)
	}
	if err := x.Acquire(); err != nil {
		return err
	}
	defer x.guardAccess(g.config.Signer)()
	defer x.endUpload()
	x.dropEmptyBody()
	// An Upgrade means nothing in HTTP/1.0, and forward drops it.
	if x.plain = (x.in.Header["Upgrade"] == nil || !x.in.ProtoAtLeast(1, 1)) && x.settings.Protocol != sandbox.H2C; !x.plain {
		g.proxy.ServeHTTP(x.w, x.in.WithContext(context.WithValue(x.Context, exchangeKey{}, x)))
	} else if err := x.forward(); err != nil {
		x.fail(err)
	}
	return x.err
}

// exchange is a visit's request to the app, and its answer.
type exchange struct {
	activator.Visit
	arrived    bool
	in         Request
	w          http.ResponseWriter
	token      string
	generation int64 // the record's TokenGeneration when token was checked
	settings   sandbox.PortSettings
	rule       *sandbox.IgnoreRule
	upload     *upload
	err        error
	// tokensToKeep are for the cookie, if the request is a share link.
	tokensToKeep []string
	// plain means that forward serves the request, using trace. Otherwise the gate's ReverseProxy serves it.
	plain bool
	trace httptrace.ClientTrace
}

func (x *exchange) fail(err error) {
	if x.upload != nil && x.upload.body.Stalled() != nil {
		x.err = x.upload.body.Stalled()
		return
	}
	if cause := context.Cause(x.Context); sandbox.Is(cause, sandbox.CodeInterrupted) {
		err = cause
	}
	if _, named := errors.AsType[*sandbox.Error](err); !named {
		err = sandbox.Errorf(sandbox.CodeBadGateway, "the app on port %d did not give a valid answer", x.in.Target.Port).Because(err)
	}
	x.err = x.Explain(err)
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange { return r.Context().Value(exchangeKey{}).(*exchange) }

type roundTripper func(*http.Request) (*http.Response, error)

func (fn roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return fn(r) }

func newProxy(log *slog.Logger) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:      func(p *httputil.ProxyRequest) { exchangeOf(p.In).rewrite(p.Out) },
		Transport:    roundTripper(func(out *http.Request) (*http.Response, error) { return exchangeOf(out).send(out) }),
		BufferPool:   &bodyBuffers,
		ErrorLog:     slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, err error) { exchangeOf(r).fail(err) },
	}
}

// send passes the request to the app. It goes back to waiting when a dial
// fails, which is safe because the body is unread. The pool dials after
// sending only to repeat a request that has no body and is idempotent.
func (x *exchange) send(out *http.Request) (*http.Response, error) {
	if out.Body != nil {
		// Without this, an app that answers while it reads would lose the rest of the upload.
		_ = http.NewResponseController(x.w).EnableFullDuplex()
		x.upload = &upload{body: client.WatchBody(out.Body), checkClient: x.CheckClient}
		if out.Body = x.upload; x.in.ProtoMajor > 1 {
			x.upload.stream = x.in.Body
		}
	}
	delete(x.w.Header(), "Server") // The app's own Server header takes its place.
	// Each 1xx answer clears the response's headers, so those that are already set are kept here and put back.
	var ours http.Header
	if len(x.w.Header()) > 0 {
		ours = x.w.Header().Clone()
	}
	for {
		waited := x.Waited()
		resp, err := x.sendOnce(out)
		if err == nil {
			maps.Copy(x.w.Header(), ours)
			x.annotate(resp, waited)
			return resp, nil
		}
		if _, undialled := errors.AsType[activator.DialError](err); !undialled || x.HoldLeft() <= 0 {
			return nil, err
		}
		if err := x.Reacquire(errors.Is(err, pool.ErrSentBefore)); err != nil {
			return nil, err
		}
	}
}

func (x *exchange) sendOnce(out *http.Request) (*http.Response, error) {
	ctx := out.Context()
	transports := x.Pool().(*transports)
	var transport http.RoundTripper = transports.plain // The pool closes its own connections when the claim ends.
	if !x.plain {
		// The trace is how ReverseProxy passes on 1xx answers.
		ctx = httptrace.WithClientTrace(x.UseContext(), httptrace.ContextClientTrace(ctx))
		if upgrade := out.Header.Get("Upgrade"); upgrade != "" {
			terms := &sandbox.Terms{
				Passive: x.Demand.Passive, WebSocket: strings.EqualFold(upgrade, "websocket") && out.Body == nil,
				Token: idOf(x.token), TokenGeneration: x.generation, ByOperator: x.in.ByOperator,
			}
			ctx, transport = context.WithValue(ctx, termsKey{}, terms), transports.upgrades
		} else if x.settings.Protocol == sandbox.H2C {
			transport = transports.h2c
		}
	}
	if x.IsPaced() {
		connected, answered, err := x.AwaitPace()
		if err != nil {
			return nil, err
		}
		defer answered()
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected() }})
	}
	if err := x.CheckClient(); err != nil {
		return nil, err
	}
	if ctx != out.Context() {
		out = out.WithContext(ctx)
	}
	return transport.RoundTrip(out)
}

func (x *exchange) annotate(resp *http.Response, waited time.Duration) {
	if x.WokeFrom() != "" {
		resp.Header.Add("Server-Timing", fmt.Sprintf("wake;dur=%.1f;desc=%s", waited.Seconds()*1000, x.WokeFrom()))
	}
	if x.in.Trace != nil && x.WokeFrom() != "" {
		x.in.Trace.WokeFrom, x.in.Trace.Wake = x.WokeFrom(), waited
		x.in.Trace.ArrivedAt, x.in.Trace.WokeAt, x.in.Trace.Steps = x.WakeSteps()
	}
	x.amend(resp.Header)
	header := x.w.Header()
	if resp.Header["Content-Type"] == nil && header["Content-Type"] == nil {
		header["Content-Type"] = nil // Keeps net/http from guessing a type.
	}
	x.closeIfUploading()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		x.Leave() // From here on the host counts the connection's bytes.
	}
}

type buffers struct{ pool sync.Pool }

var bodyBuffers buffers

const bufferSize = 32 << 10

func (b *buffers) Get() []byte {
	if buf, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buf[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buf []byte) { b.pool.Put((*[bufferSize]byte)(buf)) }
