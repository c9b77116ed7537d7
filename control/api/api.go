// Package api serves the REST API.
package api

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Gate gives a call the use of a running sandbox, by the same rules as a preview request.
type Gate interface {
	Use(ctx context.Context, id uuid.UUID, allow func(*sandbox.Record) error, fn func(context.Context, sandbox.Claim) error) error
}

// Config is what the API is made from.
type Config struct {
	Service *control.Service
	Gate    Gate
	// PreviewURL returns the address of a port's preview, for a caller who sent r.
	PreviewURL func(r *http.Request, id uuid.UUID, port int) string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

type api struct {
	Config
	huma huma.API
	mux  *http.ServeMux
}

// New returns the handler for /v1 and /healthz.
func New(config Config) http.Handler {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	a := &api{Config: config, mux: http.NewServeMux()}
	a.huma = humago.New(a.mux, humaConfig())
	a.addSandboxRoutes()
	a.addSettingRoutes()
	a.addGuestRoutes()
	a.addTemplateRoutes()
	a.addOperatorRoutes()
	a.handle("POST "+hostapi.HeartbeatPath, a.Service.ServeHeartbeat)
	a.handle("GET /healthz", func(w http.ResponseWriter, r *http.Request) error {
		if err := a.Service.Ready(r.Context()); err != nil {
			sandbox.ProblemFor(err, callOf(r.Context()).id).Write(w) // Probes would fill the log.
			return nil
		}
		writeJSON(w, map[string]string{"status": "ok"})
		return nil
	})
	return a
}

// call is what handlers know about the request that they serve.
type call struct {
	id      string
	key     control.Key
	request *http.Request
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

func workspaceOf(ctx context.Context) string { return callOf(ctx).key.Workspace }

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{id: uuid.NewString(), request: r}
	r = r.Clone(context.WithValue(r.Context(), callKey{}, c))
	r.URL.Path, r.URL.RawPath = cmp.Or(strings.TrimSuffix(r.URL.Path, "/"), "/"), ""
	w.Header().Set("X-Request-Id", c.id)
	w.Header().Set("Cache-Control", "no-store")

	var err error
	if strings.HasPrefix(r.URL.Path, "/v1/") && r.URL.Path != hostapi.HeartbeatPath {
		c.key, err = a.authenticate(r)
	}
	if _, pattern := a.mux.Handler(r); err == nil && pattern == "" {
		err = a.unrouted(w, r)
	}
	if err != nil {
		a.problem(r.Context(), err).Write(w)
		return
	}
	a.mux.ServeHTTP(w, r)
}

func (a *api) authenticate(r *http.Request) (control.Key, error) {
	secret := r.Header.Get("X-API-Key")
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		secret = strings.TrimSpace(token)
	}
	if secret == "" {
		return control.Key{}, sandbox.Errorf(sandbox.CodeUnauthorized, "send an API key as `Authorization: Bearer KEY` or `X-API-Key: KEY`")
	}
	return a.Service.Authenticate(r.Context(), secret)
}

// unrouted stands in for the mux's own 404 and 405, which are plain text.
func (a *api) unrouted(w http.ResponseWriter, r *http.Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := a.mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return sandbox.Errorf(sandbox.CodeNoRoute, "there is no route %.200q; the API is under /v1/sandboxes", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return sandbox.Errorf(sandbox.CodeMethodNotAllowed, "this route takes %s", strings.Join(allowed, ", "))
}

// handle adds a route that streams, or that is not for users, and so does not go through huma.
func (a *api) handle(pattern string, serve func(http.ResponseWriter, *http.Request) error) {
	a.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			a.problem(r.Context(), err).Write(w)
		}
	})
}

// problem describes err for the caller, and logs the cause that the caller is not shown.
func (a *api) problem(ctx context.Context, err error) sandbox.Problem {
	c := callOf(ctx)
	problem := sandbox.ProblemFor(err, c.id)
	if ctx.Err() == nil && (problem.Code == sandbox.CodeInternal || errors.Unwrap(err) != nil) {
		a.Logger.Error("an API call failed", "request_id", c.id, "method", c.request.Method, "path", c.request.URL.Path, "error", err)
	}
	return problem
}
