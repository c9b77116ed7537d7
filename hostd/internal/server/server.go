// Package server is the host daemon's side of hostapi.
package server

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host"
	"github.com/rouse-proxy/rouse/hostd/internal/hostpath"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
)

type handler func(w http.ResponseWriter, r *http.Request, id uuid.UUID) error

// Config is what the routes are made from.
type Config struct {
	Host      *host.Host
	Templates *template.Store
	// Registries are those that images may be pulled from.
	Registries []string
	Tokens     hostapi.Tokens
	Reporter   Reporter
}

// Reporter keeps Redis told of the host.
type Reporter interface {
	// Ready says whether the host has registered.
	Ready() error
	// Sync returns once Redis has every change.
	Sync(ctx context.Context) error
}

// New returns the routes that edges call.
func New(config Config) http.Handler {
	h := config.Host
	lifecycle, replication, shared := h.Lifecycle, h.Replication, h.Replication.Shared
	const one = "/v1/sandboxes/{id}"
	const machine = one + "/epochs/{epoch}"
	mux := http.NewServeMux()
	for pattern, serve := range map[string]handler{
		"POST /v1/ready": do(func(context.Context, uuid.UUID, struct{}) error { return config.Reporter.Ready() }),
		"POST /v1/sync":  do(func(ctx context.Context, _ uuid.UUID, _ struct{}) error { return config.Reporter.Sync(ctx) }),
		"POST /v1/drain": do(func(_ context.Context, _ uuid.UUID, draining bool) error { return h.Drain(draining) }),
		"POST /v1/holdings": call(func(context.Context, uuid.UUID, struct{}) (hostapi.Holdings, error) {
			return h.Holdings(), nil
		}),
		"POST /v1/savings": call(func(context.Context, uuid.UUID, struct{}) (hostapi.Savings, error) {
			return h.Savings(), nil
		}),
		"POST /v1/templates/add": addTemplate(h, config.Templates, config.Registries),
		"POST /v1/templates/remove": do(func(_ context.Context, _ uuid.UUID, name hostapi.TemplateName) error {
			return h.Library.Templates.Remove(name)
		}),
		"POST /v1/templates/adopt": do(func(_ context.Context, _ uuid.UUID, t sandbox.Template) error { return shared.AdoptTemplate(t) }),
		"POST " + one + "/create": call(func(ctx context.Context, _ uuid.UUID, create hostapi.Create) (sandbox.Report, error) {
			return lifecycle.Create(ctx, create)
		}),
		"POST " + one + "/inspect": call(func(ctx context.Context, id uuid.UUID, _ struct{}) (hostapi.Inspection, error) {
			return lifecycle.Inspect(ctx, id)
		}),
		"POST " + one + "/act":           call(lifecycle.Act),
		"POST " + one + "/change":        call(lifecycle.Change),
		"POST " + one + "/expire":        call(lifecycle.Expire),
		"POST " + one + "/deploy":        call(h.Rollouts.Deploy),
		"POST " + one + "/rollback":      call(h.Rollouts.Rollback),
		"POST " + one + "/upgrade":       call(h.Rollouts.Upgrade),
		"POST " + one + "/fork":          call(lifecycle.Fork),
		"POST " + one + "/promote":       call(lifecycle.Promote),
		"POST " + one + "/snapshot":      call(lifecycle.Snapshot),
		"POST " + one + "/logs":          callStreaming(h.Registry.Logs),
		"POST " + one + "/keep-events":   do(h.Registry.KeepEvents),
		"POST " + one + "/events":        call(h.Registry.Events),
		"POST " + one + "/export":        export(h.Backups),
		"POST " + one + "/import":        importSandbox(h.Backups),
		"POST " + one + "/evict":         callStreaming(replication.Evict),
		"POST " + one + "/adopt":         call(replication.Adopt),
		"POST /v1/restock":               do(func(ctx context.Context, _ uuid.UUID, _ struct{}) error { return shared.Repair(ctx) }),
		"POST " + one + "/audit":         do(func(ctx context.Context, id uuid.UUID, _ struct{}) error { return replication.AuditOne(ctx, id) }),
		"POST " + one + "/bury":          do(func(ctx context.Context, id uuid.UUID, _ struct{}) error { return replication.RecordDeletion(ctx, id) }),
		"POST /v1/snapshots/{id}/remove": do(shared.RemoveSnapshot),
		"POST /v1/snapshots/{id}/adopt": call(func(_ context.Context, id uuid.UUID, _ struct{}) (sandbox.Snapshot, error) {
			return replication.AdoptSnapshot(id)
		}),
		"CONNECT " + one + "/claim":            claim(h.Connections),
		"CONNECT " + machine + "/ports/{port}": onGuest(h.Connections, connect),
		"CONNECT " + machine + "/early/{port}": connectEarly(h.Connections),
		"CONNECT " + machine + "/streams":      onGuest(h.Connections, stream),
		machine + "/agent/{group}":             onGuest(h.Connections, pass),
		machine + "/agent/{group}/{rest}":      onGuest(h.Connections, pass),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			id, _ := sandbox.ParseID(r.PathValue("id"))
			if request := r.Header.Get(hostapi.RequestIDHeader); request != "" {
				r = r.WithContext(hostapi.WithRequestID(r.Context(), request))
			}
			err := hostapi.Authenticate(r, config.Tokens.Edge)
			if err == nil {
				err = serve(w, r, id)
			}
			if err != nil {
				answer(w, r, h, err)
			}
		})
	}
	return mux
}

func answer(w http.ResponseWriter, r *http.Request, h *host.Host, err error) {
	problem := hostpath.Problem(h.Dir, err)
	// The log gets whatever the problem leaves out.
	if r.Context().Err() == nil && problem.Detail != err.Error() {
		h.Log.Warn("a call from an edge failed", "request_id", hostapi.RequestID(r.Context()), "path", r.URL.Path, "error", err)
	}
	problem.Write(w)
}

// decode refuses a field that it does not know. Such a field comes from a later release, and the edge
// relies on it having an effect.
func decode(r *http.Request, into any) error {
	// Reading to the end is what lets net/http notice an edge that hangs up.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return sandbox.Errorf(sandbox.CodeUnsupported, "the sandbox's host cannot read this call, and may need an upgrade: %.200v", err)
	}
	return nil
}

func call[In, Out any](fn func(context.Context, uuid.UUID, In) (Out, error)) handler {
	return func(w http.ResponseWriter, r *http.Request, id uuid.UUID) error {
		var in In
		if err := decode(r, &in); err != nil {
			return err
		}
		out, err := fn(r.Context(), id, in)
		if err == nil {
			_ = json.NewEncoder(w).Encode(out) // Fails only if the edge has gone.
		}
		return err
	}
}

// do is like call, for a function with no result.
func do[In any](fn func(context.Context, uuid.UUID, In) error) handler {
	return call(func(ctx context.Context, id uuid.UUID, in In) (struct{}, error) { return struct{}{}, fn(ctx, id, in) })
}

// callStreaming is like call, for a function that streams any number of answers until the edge hangs up.
func callStreaming[In, Out any](fn func(context.Context, uuid.UUID, In, func(Out)) error) handler {
	return func(w http.ResponseWriter, r *http.Request, id uuid.UUID) error {
		var in In
		if err := decode(r, &in); err != nil {
			return err
		}
		return fn(r.Context(), id, in, func(out Out) {
			_ = json.NewEncoder(w).Encode(out) // An edge that has gone also ends the request's context.
			_ = http.NewResponseController(w).Flush()
		})
	}
}
