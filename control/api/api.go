// Package api serves the REST API. It only translates: what a caller may do, and how each call is carried out,
// is decided in package session.
package api

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/client"
	"github.com/rouse-proxy/rouse/internal/linger"
)

// Gate gives a call the use of a running sandbox, by the same rules as a preview request.
type Gate interface {
	Use(ctx context.Context, id uuid.UUID, demand sandbox.Demand, allow func(*sandbox.Record) error, fn func(context.Context, sandbox.Claim) error) error
}

// Previews is what the API needs to know of previews.
type Previews interface {
	// URL returns the address of a port's preview, for a caller who sent r.
	URL(r *http.Request, id uuid.UUID, port int) string
	// Covers reports whether a host name is among those of previews.
	Covers(name string) bool
	// Issue returns a new token for a private port, and its ID.
	Issue(record *sandbox.Record, port int, expires time.Time) (id, token string)
}

// Config is what the API is made from.
type Config struct {
	Service  *control.Service
	Gate     Gate
	Previews Previews
	// Domains, if set, says whether custom domains are served. If it is nil, they are assumed to be served.
	Domains interface{ ServesDomains() bool }
	// Addresses, if set, gives the URL of a port that may have a subdomain or speak TCP. Otherwise Previews gives every port's.
	Addresses interface {
		PortURL(r *http.Request, id uuid.UUID, port sandbox.Port) string
	}
	// Metrics, if set, serves /metrics to operators.
	Metrics http.Handler
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

type api struct {
	Config
	huma       huma.API
	mux        *http.ServeMux
	operations map[string]operation // by the mux's pattern
	sessions   *session.Sessions
}

// New returns the handler for /v1, /mcp, /dashboard, /metrics, /livez, /readyz and /healthz.
func New(config Config) http.Handler {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	a := &api{Config: config, mux: http.NewServeMux(), operations: map[string]operation{}}
	a.sessions = session.New(session.Config{Service: a.Service, Gate: a.Gate, Previews: a.Previews, Domains: a.Domains, Logger: a.Logger})
	a.huma = humago.New(a.mux, humaConfig())
	addSandboxRoutes(a)
	addSettingRoutes(a)
	addConnectRoute(a)
	addPreviewRoutes(a)
	addExecRoutes(a)
	addProcessRoutes(a)
	addCodeRoutes(a)
	addFileRoutes(a)
	addRolloutRoutes(a)
	addCopyRoutes(a)
	addExportRoutes(a)
	addHistoryRoutes(a)
	addWebhookRoutes(a)
	addTokenRoutes(a)
	addTemplateRoutes(a)
	addOperatorRoutes(a)
	addHostRoutes(a)
	addReference(a)
	addDashboard(a)
	addMCP(a)
	addMetrics(a)
	a.open("POST "+hostapi.HeartbeatPath, func(w http.ResponseWriter, r *http.Request) error { return a.Service.ServeHeartbeat(w, r) })
	a.probe("/livez", func(context.Context) error { return nil })
	a.probe("/readyz", func(ctx context.Context) error { return a.Service.Serving(ctx) })
	a.probe("/healthz", func(ctx context.Context) error { return a.Service.Ready(ctx) })
	return a
}

func (a *api) probe(path string, check func(context.Context) error) {
	a.open("GET "+path, func(w http.ResponseWriter, r *http.Request) error {
		if err := check(r.Context()); err != nil {
			sandbox.ProblemFor(err, callOf(r.Context()).id).Write(w) // This bypasses problemFor, because failing probes would fill the log.
			return nil
		}
		writeJSON(w, map[string]string{"status": "ok"})
		return nil
	})
}

// call is what handlers know about the request that they serve.
type call struct {
	api      *api
	id       string
	request  *http.Request
	response http.ResponseWriter
	body     *client.Body
	// forRepeats, if set, is stored under the idempotency key in place of an answer that is too large to store.
	forRepeats any

	session *session.Session
	// One of these is set if the route needs it.
	workspace session.Workspace
	operator  session.Operator
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{api: a, id: uuid.NewString(), request: r, response: w, body: client.WatchBody(r.Body)}
	w = utf8Writer{w}
	r = r.Clone(context.WithValue(hostapi.WithRequestID(r.Context(), c.id), callKey{}, c))
	r.URL.Path, r.URL.RawPath = cmp.Or(strings.TrimSuffix(r.URL.Path, "/"), "/"), strings.TrimSuffix(r.URL.RawPath, "/")
	r.Body = c.body
	w.Header().Set("X-Request-Id", c.id)
	w.Header().Set("Cache-Control", "no-store")
	defer linger.Discard(w, c.request)
	if err := a.serve(w, r, c); err != nil {
		problemFor(r.Context(), err).Write(w)
	}
}

func (a *api) serve(w http.ResponseWriter, r *http.Request, c *call) (err error) {
	if err := client.RefuseEarlyData(r); err != nil {
		return err
	}
	_, pattern := a.mux.Handler(r)
	op, routed := a.operations[pattern]
	if op.access != anyone && strings.HasPrefix(r.URL.Path, "/v1/") {
		if err := c.authenticate(r.Context(), op.id); err != nil {
			return err
		}
		defer c.session.Close()
	}
	if !routed {
		return a.unrouted(w, r)
	}
	if c.session == nil && op.access != anyone {
		a.mux.ServeHTTP(w, r) // The path is not clean, as in //v1/keys, and the mux only redirects it.
		return nil
	}
	if err := cmp.Or(c.authorize(op.access), checkQuery(r.URL.RawQuery)); err != nil {
		return err
	}
	var body []byte
	if op.upload == "" && op.access != anyone {
		if body, err = bufferJSON(w, r, op.hasBody); err != nil {
			return err
		}
	}
	if op.creates != nothing && r.Header[idempotencyHeader] != nil {
		return a.serveOnce(w, r, op, body)
	}
	a.mux.ServeHTTP(w, r)
	return nil
}

// checkQuery refuses a malformed query or a repeated parameter. huma would silently skip the first,
// and use only one value of the second.
func checkQuery(raw string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return sandbox.Invalid("the query", "must be URL-encoded: %v", err)
	}
	for name, values := range query {
		if len(values) > 1 && name != "metadata" {
			return sandbox.Errorf(sandbox.CodeInvalid, "%.40q is given twice", name)
		}
	}
	return nil
}

// unrouted stands in for the mux's own 404 and 405, which are plain text.
func (a *api) unrouted(w http.ResponseWriter, r *http.Request) error {
	if leadToDashboard(w, r) {
		return nil
	}
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := a.mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return sandbox.Errorf(sandbox.CodeNoRoute, "there is no route %.200q; the routes are listed at /v1/docs", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return sandbox.Errorf(sandbox.CodeMethodNotAllowed, "this route takes %s", strings.Join(allowed, ", "))
}

// problemFor describes err for the caller, and logs the cause that the caller is not shown.
func problemFor(ctx context.Context, err error) sandbox.Problem {
	c := callOf(ctx)
	problem := sandbox.ProblemFor(cmp.Or(c.body.Stalled(), err), c.id)
	if ctx.Err() == nil && (problem.Code == sandbox.CodeInternal || errors.Unwrap(err) != nil) {
		c.api.Logger.Error("an API call failed", "request_id", c.id, "method", c.request.Method, "path", c.request.URL.Path, "error", err)
	}
	return problem
}
