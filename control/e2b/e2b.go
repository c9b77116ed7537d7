// Package e2b serves the calls that E2B's SDKs make. It only translates: what a caller may do, and how each call is
// carried out, is decided in package session.
//
// Those SDKs speak to three servers, and this package stands in for all of them: a control API that takes an API key, a
// daemon in each sandbox for commands and files, and a server in each sandbox that runs code. Nothing of E2B's runs in a guest.
package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/client"
	"github.com/rouse-proxy/rouse/internal/linger"
)

// Config is what a Handler is made from.
type Config struct {
	Service *control.Service
	// Gate gives a call the use of a running sandbox, by the same rules as a preview request.
	Gate interface {
		Use(ctx context.Context, id uuid.UUID, demand sandbox.Demand, allow func(*sandbox.Record) error, fn func(context.Context, sandbox.Claim) error) error
	}
	// Previews names previews, and makes and checks their tokens.
	Previews interface {
		URL(r *http.Request, id uuid.UUID, port int) string
		Covers(name string) bool
		Issue(record *sandbox.Record, port int, expires time.Time) (id, token string)
		Opens(token string, record *sandbox.Record, port int) bool
	}
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Handler serves E2B's SDKs.
type Handler struct {
	config   Config
	sessions *session.Sessions
	// anyHost has every route. sandboxHost has only a guest's, so that an API key is of no use at a sandbox's own host name.
	anyHost, sandboxHost *http.ServeMux
	recent               recentTokens
}

// route serves one call. It returns an error only if it has not begun its answer.
type route func(*call) error

var controlRoutes = map[string]route{
	"POST /sandboxes":                      create,
	"POST /v2/sandboxes":                   create,
	"GET /v2/sandboxes":                    list,
	"GET /sandboxes/{id}":                  describe,
	"DELETE /sandboxes/{id}":               kill,
	"POST /sandboxes/{id}/connect":         connect,
	"POST /v2/sandboxes/{id}/connect":      connect,
	"POST /sandboxes/{id}/timeout":         setTimeout,
	"POST /sandboxes/{id}/pause":           pause,
	"PUT /sandboxes/{id}/paused-retention": setRetention,
	"PUT /sandboxes/{id}/network":          setNetwork,
	"GET /sandboxes/{id}/metrics":          metrics,
	"POST /sandboxes/{id}/fork":            fork,
	"POST /sandboxes/{id}/snapshots":       takeSnapshot,
	"GET /snapshots":                       listSnapshots,
	"DELETE /templates/{snapshot}":         removeSnapshot,
}

var guestRoutes = map[string]route{
	"GET /health": withToken(health),
	"GET /files":  withSignature("read", download),
	"POST /files": withSignature("write", upload),

	"POST /process.Process/Start":       serverStream(startProcess),
	"POST /process.Process/Connect":     serverStream(joinProcess),
	"POST /process.Process/List":        unary(listProcesses),
	"POST /process.Process/SendInput":   unary(sendInput),
	"POST /process.Process/StreamInput": streaming(streamInput),
	"POST /process.Process/CloseStdin":  unary(closeStdin),
	"POST /process.Process/Update":      unary(resize),
	"POST /process.Process/SendSignal":  unary(sendSignal),

	"POST /filesystem.Filesystem/Stat":             unary(stat),
	"POST /filesystem.Filesystem/MakeDir":          unary(makeFolder),
	"POST /filesystem.Filesystem/Move":             unary(move),
	"POST /filesystem.Filesystem/ListDir":          unary(listFolder),
	"POST /filesystem.Filesystem/Remove":           unary(remove),
	"POST /filesystem.Filesystem/WatchDir":         serverStream(watch),
	"POST /filesystem.Filesystem/CreateWatcher":    unary(createWatcher),
	"POST /filesystem.Filesystem/GetWatcherEvents": unary(takeWatcherEvents),
	"POST /filesystem.Filesystem/RemoveWatcher":    unary(removeWatcher),

	"POST /execute":                    withToken(execute),
	"POST /contexts":                   withContexts(createContext),
	"GET /contexts":                    withContexts(listContexts),
	"DELETE /contexts/{context}":       withContexts(removeContext),
	"POST /contexts/{context}/restart": withContexts(restartContext),
}

// roots are the first parts of the paths that the SDKs call, including those of the calls that are refused.
var roots = strings.Fields("v2 v3 sandboxes snapshots templates volumes secrets health files process.Process filesystem.Filesystem execute contexts")

// ServesPath reports whether a path is one that E2B's SDKs call. No path of Rouse's own API is.
func ServesPath(path string) bool {
	root, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return slices.Contains(roots, root)
}

// The ports at which the SDKs expect a sandbox's daemon and its code server.
const daemonPort, codePort = 49983, 49999

// ServesPort reports whether the SDKs call a port of each sandbox for commands, files or code.
func ServesPort(port int) bool { return port == daemonPort || port == codePort }

// New returns a Handler.
func New(config Config) *Handler {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	h := &Handler{config: config, anyHost: http.NewServeMux(), sandboxHost: http.NewServeMux()}
	h.sessions = session.New(session.Config{Service: config.Service, Gate: config.Gate, Previews: config.Previews, Visitors: config.Previews, Logger: config.Logger})
	for pattern, serve := range controlRoutes {
		h.anyHost.Handle(pattern, withKey(serve))
	}
	for _, mux := range []*http.ServeMux{h.anyHost, h.sandboxHost} {
		for pattern, serve := range guestRoutes {
			mux.Handle(pattern, serve)
		}
		mux.Handle("/", route(func(c *call) error {
			return notServed("%.20s %.200s is not served; Rouse has no template builder, volumes or secret store for E2B's SDKs", c.r.Method, c.r.URL.Path)
		}))
	}
	return h
}

// Serve answers a request. id is the sandbox that the request's host name leads to, or uuid.Nil.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, id uuid.UUID) {
	c, mux := &call{handler: h, requestID: uuid.NewString(), w: w, id: id, body: client.WatchBody(r.Body)}, h.sandboxHost
	if id == uuid.Nil {
		c.id, _ = sandbox.ParseID(r.Header.Get("E2b-Sandbox-Id"))
		mux = h.anyHost
	}
	w.Header().Set("X-Request-Id", c.requestID)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	defer linger.Discard(w, r)
	mux.ServeHTTP(w, r.WithContext(context.WithValue(hostapi.WithRequestID(r.Context(), c.requestID), callKey{}, c)))
}

type callKey struct{}

func (serve route) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	c := r.Context().Value(callKey{}).(*call)
	c.r, c.ctx, r.Body = r, r.Context(), c.body
	defer func() {
		if c.session != nil {
			c.session.Close()
		}
	}()
	err := client.RefuseEarlyData(r)
	if err == nil {
		err = serve(c)
	}
	if err != nil {
		c.refuse(err)
	}
}

// call is one request, and what is known of its caller.
type call struct {
	handler   *Handler
	requestID string
	ctx       context.Context
	w         http.ResponseWriter
	r         *http.Request
	body      *client.Body
	session   *session.Session
	// workspace is set for a call of the control API.
	workspace session.Workspace
	// id is the sandbox of a call for a guest, and user is the guest's user that it acts as.
	id   uuid.UUID
	user string
}

// maxMessage bounds a request in JSON, and one message of a stream.
const maxMessage = 8 << 20

// read decodes the request's body, which may be empty.
func (c *call) read(into any) error {
	data, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxMessage))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return sandbox.Errorf(sandbox.CodeTooLarge, "the body is over the limit of %d bytes", maxMessage)
	} else if err != nil {
		return sandbox.Invalid("the body", "did not arrive whole")
	}
	return decode(data, into)
}

// decode ignores unknown fields, because each release of the SDKs may add some.
func decode(data []byte, into any) error {
	if err := json.Unmarshal(data, into); err != nil && len(data) > 0 {
		return sandbox.Invalid("the body", "is not the JSON that this call takes: %.200v", err)
	}
	return nil
}

// answer sends body, unless err is set. A nil body sends only the status.
func (c *call) answer(status int, body any, err error) error {
	if err != nil {
		return err
	}
	if body != nil {
		c.w.Header().Set("Content-Type", "application/json")
	}
	if c.w.WriteHeader(status); body != nil {
		_ = json.NewEncoder(c.w).Encode(body) // Fails only if the client has gone.
	}
	return nil
}

// done answers a call that has no result.
func (c *call) done(err error) error { return c.answer(http.StatusNoContent, nil, err) }

// object is a part of an answer.
type object = map[string]any
