package caddymodule

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/preview"
)

// A finder fills in where a request goes. stale means that its last answer led to no sandbox, so it must not use its cache.
type finder func(r *preview.Request, stale bool) error

// proxy serves every request to an app: it finds the target, proxies the request, and answers any refusal.
func (a *App) proxy(w http.ResponseWriter, r *http.Request, find finder) error {
	return a.proxyFor(nil, w, r, find)
}

// proxyFor is proxy for a request that came to a site, if that is not nil.
func (a *App) proxyFor(site *Site, w http.ResponseWriter, r *http.Request, find finder) error {
	if !a.edge.enter(w) {
		return nil
	}
	defer a.edge.leave()
	if limited, ok := r.Body.(*caddyhttp.IdleTimeoutReader); ok && r.Method == http.MethodConnect {
		r.Body = limited.ReadCloser // It is a WebSocket over HTTP/2 or HTTP/3, whose silence is no stalled upload.
	}
	v := &values{request: preview.Request{Request: r}}
	v.request.Trace = &v.trace
	defer a.edge.metrics.noteOutcome(site, v)
	defer traceWake(r.Context(), v)
	v.request.FromTrustedProxy, _ = caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool)
	if replacer, ok := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer); ok {
		replacer.Map(v.placeholder)
	}
	err := find(&v.request, false)
	if err == nil {
		err = a.edge.gate.Proxy(w, v.request)
		// A name or a domain can pass to another sandbox, so if the cached sandbox is gone, look the target up again.
		if was := v.request.Target; sandbox.Is(err, sandbox.CodeNotFound) {
			if err = find(&v.request, true); err == nil && v.request.Target == was {
				err = sandbox.NotFound()
			} else if err == nil {
				err = a.edge.gate.Proxy(w, v.request)
			}
		}
	}
	if err == nil {
		return nil
	}
	v.problem = a.edge.gate.Describe(r, err)
	return a.refuse(w, r, v.problem)
}

// values are what a request's placeholders stand for.
type values struct {
	request preview.Request
	trace   preview.Trace
	problem sandbox.Problem
}

func (v *values) placeholder(key string) (any, bool) {
	name, ours := strings.CutPrefix(key, "http.rouse.")
	switch {
	case !ours:
	case name == "sandbox_id" && v.request.Target == preview.Target{}:
		return "", true
	case name == "sandbox_id":
		return v.request.Target.ID.String(), true
	case name == "sandbox_name":
		return v.trace.SandboxName, true
	case name == "port":
		return v.request.Target.Port, true
	case name == "woke_from":
		return string(v.trace.WokeFrom), true
	case name == "wake_ms":
		return v.trace.Wake.Milliseconds(), true
	case name == "error_code":
		return string(v.problem.Code), true
	}
	return nil, false
}

// refuse passes a problem to the server's handle_errors routes, and answers it if none of them does. It does not return
// the problem to Caddy, because a problem that no route matches would then get an empty body.
func (a *App) refuse(w http.ResponseWriter, r *http.Request, problem sandbox.Problem) error {
	ours := caddyhttp.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
		a.pages.Refuse(w, r, problem)
		return nil
	})
	server, _ := r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if server == nil || server.Errors == nil || r.Context().Value(caddyhttp.ErrorCtxKey) != nil || r.Context().Err() != nil {
		return ours(w, r)
	}
	routes := slices.Clone(server.Errors.Routes)
	for i := range routes {
		routes[i].Terminal = false
	}
	problem.SetHeaders(w.Header())
	w.Header().Del("Content-Type")
	failure := caddyhttp.HandlerError{Err: errors.New(problem.Detail), StatusCode: problem.Status, ID: problem.RequestID}
	return routes.Compile(ours).ServeHTTP(w, server.Errors.WithError(r, failure))
}
