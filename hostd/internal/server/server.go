// Package server is the host daemon's side of hostapi.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

const maxPortWait = time.Minute

type handler func(w http.ResponseWriter, r *http.Request, id uuid.UUID) error

// Config is what the routes are made from.
type Config struct {
	Host      *host.Host
	Templates *template.Store
	// Registries are those that images may be pulled from.
	Registries []string
	Tokens     hostapi.Tokens
	// Ready says whether the host has registered.
	Ready func() error
}

// New returns the routes that edges call.
func New(config Config) http.Handler {
	h := config.Host
	const box = "/v1/sandboxes/{id}"
	const machine = box + "/epochs/{epoch}"
	mux := http.NewServeMux()
	for pattern, serve := range map[string]handler{
		"POST /v1/ready": call(func(context.Context, uuid.UUID, struct{}) (struct{}, error) { return struct{}{}, config.Ready() }),
		"POST /v1/templates/list": call(func(context.Context, uuid.UUID, struct{}) ([]sandbox.Template, error) {
			return config.Templates.List(), config.Ready()
		}),
		"POST /v1/templates/remove": call(func(_ context.Context, _ uuid.UUID, name hostapi.TemplateName) (struct{}, error) {
			return struct{}{}, h.RemoveTemplate(name)
		}),
		"POST /v1/templates/add": addTemplate(h, config.Templates, config.Registries),
		"POST " + box + "/create": call(func(ctx context.Context, _ uuid.UUID, create hostapi.Create) (sandbox.Report, error) {
			return h.Create(ctx, create)
		}),
		"POST " + box + "/inspect": call(func(ctx context.Context, id uuid.UUID, _ struct{}) (hostapi.Inspection, error) {
			return h.Inspect(ctx, id)
		}),
		"POST " + box + "/act":    call(h.Act),
		"POST " + box + "/change": call(h.Change),
		"POST " + box + "/expire": call(h.Expire),
		"CONNECT " + box + "/claim": func(w http.ResponseWriter, r *http.Request, id uuid.UUID) error {
			return h.Claim(r.Context(), id, accepter(w))
		},
		"CONNECT " + machine + "/ports/{port}": onGuest(h, connect),
		"POST " + machine + "/agent/exec":      onGuest(h, passTo("/exec")),
		machine + "/agent/fs":                  onGuest(h, passTo("/fs")),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			id, _ := sandbox.ParseID(r.PathValue("id"))
			err := hostapi.Authenticate(r, config.Tokens.Edge)
			if err == nil {
				err = serve(w, r, id)
			}
			if err != nil {
				answer(w, r, h.Log, err)
			}
		})
	}
	return mux
}

func answer(w http.ResponseWriter, r *http.Request, log *slog.Logger, err error) {
	problem := sandbox.ProblemFor(err, "")
	if r.Context().Err() == nil && (problem.Code == sandbox.CodeInternal || errors.Unwrap(err) != nil) {
		log.Warn("a call from an edge failed", "path", r.URL.Path, "error", err)
	}
	problem.Write(w)
}

func call[In, Out any](fn func(context.Context, uuid.UUID, In) (Out, error)) handler {
	return func(w http.ResponseWriter, r *http.Request, id uuid.UUID) error {
		var in In
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			return err
		}
		out, err := fn(r.Context(), id, in)
		if err == nil {
			_ = json.NewEncoder(w).Encode(out) // Fails only if the edge has gone.
		}
		return err
	}
}

func accepter(w http.ResponseWriter) func() (net.Conn, error) {
	return func() (net.Conn, error) { return tunnel.Accept(w) }
}

type guestHandler func(http.ResponseWriter, *http.Request, host.Guest) error

func onGuest(h *host.Host, serve guestHandler) handler {
	return func(w http.ResponseWriter, r *http.Request, id uuid.UUID) error {
		epoch, _ := strconv.ParseInt(r.PathValue("epoch"), 10, 64)
		guest, err := h.Guest(id, epoch)
		if err != nil {
			return err
		}
		return serve(w, r, guest)
	}
}

func connect(w http.ResponseWriter, r *http.Request, guest host.Guest) error {
	query := r.URL.Query()
	port, _ := strconv.Atoi(r.PathValue("port"))
	milliseconds, _ := strconv.Atoi(query.Get("wait"))
	wait := min(time.Duration(milliseconds)*time.Millisecond, maxPortWait)
	if query.Get("relayed") == "true" {
		return guest.Relay(r.Context(), port, wait, accepter(w))
	}
	conn, err := guest.Dial(r.Context(), port, wait)
	if err == nil {
		_ = tunnel.Forward(w, conn) // The connection is hijacked, so there is nobody to tell.
	}
	return err
}

func passTo(path string) guestHandler {
	return func(w http.ResponseWriter, r *http.Request, guest host.Guest) error {
		var body io.Reader
		if r.ContentLength != 0 {
			body = r.Body
		}
		return guest.Call(r.Context(), r.Method, path+"?"+r.URL.RawQuery, body, func(answer io.Reader) {
			if _, err := io.Copy(w, answer); err != nil {
				panic(http.ErrAbortHandler) // A cut answer must not look whole.
			}
		})
	}
}
