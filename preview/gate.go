// Package preview serves the HTTP requests for sandboxes' ports: host names, share links, the proxy, and the
// pages that are shown in place of an app. It holds a request and wakes its sandbox through package activator.
package preview

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http/httputil"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/activator"
	"github.com/rouse-proxy/rouse/internal/client"
)

// Directory finds sandboxes, claims them and hears of their activity.
type Directory interface {
	// Locate returns the record of a sandbox that exists.
	Locate(ctx context.Context, id uuid.UUID) (sandbox.Record, error)
	// Claim wakes a persistent sleeper and claims the running sandbox.
	Claim(ctx context.Context, record sandbox.Record, demand sandbox.Demand) (sandbox.Claim, error)
	// Touch records that each sandbox was last active the given time ago.
	Touch(ctx context.Context, idle map[uuid.UUID]time.Duration) error
}

// Config configures a Gate. Only Directory is required.
type Config struct {
	Directory Directory
	// Signer checks the tokens of private ports, and Domain tells one sandbox's pages from another's.
	Signer Signer
	Domain Domain
	// Hold is how long a request waits for its sandbox and port. The default is 10 seconds.
	Hold time.Duration
	// MaxHeldPerSandbox and MaxHeld bound the waiting requests. The defaults are 1,024 and 16,384.
	MaxHeldPerSandbox, MaxHeld int
	// ClientConn, if set, returns the socket behind a request's context, or nil. Without it
	// the gate cannot tell that an HTTP/1.1 client with a body has left while its request was held.
	ClientConn func(context.Context) net.Conn
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Gate is an edge's way in to sandboxes. A request to a sandbox that it has
// claimed takes only that sandbox's lock, and makes no call to the Directory.
type Gate struct {
	*activatorPart
	config Config
	proxy  *httputil.ReverseProxy
}

// activatorPart gives Gate the methods Use, Connect, Hold, Held, NewLobby and Close, without adding an exported field.
type activatorPart = activator.Activator

// NewGate returns a Gate that reports activity until Close.
func NewGate(config Config) *Gate {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	activation := activator.Config{Directory: config.Directory, Hold: config.Hold, MaxHeldPerSandbox: config.MaxHeldPerSandbox, MaxHeld: config.MaxHeld}
	if config.ClientConn != nil {
		activation.ClientLeft = func(ctx context.Context) bool { return client.HasLeft(config.ClientConn(ctx)) }
	}
	return &Gate{activator.New(activation), config, newProxy(config.Logger)}
}
