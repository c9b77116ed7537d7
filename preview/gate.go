// Package preview takes a request to a sandbox: it checks access, holds the
// request while the sandbox wakes, proxies it, and counts it as activity.
package preview

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/singleflight"

	"github.com/rouse-proxy/rouse/control/sandbox"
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

// flushPeriod is well under the shortest idle timeout.
const flushPeriod = 250 * time.Millisecond

// Gate is an edge's way in to sandboxes. A request to a sandbox that it has
// claimed takes only that sandbox's lock, and makes no call to the Directory.
type Gate struct {
	config  Config
	proxy   *httputil.ReverseProxy
	routes  sync.Map // uuid.UUID to *route
	lookups singleflight.Group
	held    atomic.Int64

	// life ends at Close, which waits for workers.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
}

// NewGate returns a Gate that reports activity until Close.
func NewGate(config Config) *Gate {
	config.Hold = cmp.Or(config.Hold, 10*time.Second)
	config.MaxHeldPerSandbox = cmp.Or(config.MaxHeldPerSandbox, 1024)
	config.MaxHeld = cmp.Or(config.MaxHeld, 16384)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	g := &Gate{config: config, proxy: newProxy(config.Logger)}
	g.life, g.end = context.WithCancel(context.Background())
	g.workers.Go(g.reportActivity)
	return g
}

// Close gives up every claim. Call it once no request is being served.
func (g *Gate) Close() {
	g.end()
	g.workers.Wait()
}

// Use runs fn with a claim on the running sandbox, which it holds for and wakes
// as it would for a preview request. allow sees the record before any wake.
// fn counts as activity, and its context ends if the sandbox is put to sleep.
func (g *Gate) Use(ctx context.Context, id uuid.UUID, demand sandbox.Demand, allow func(*sandbox.Record) error, fn func(context.Context, sandbox.Claim) error) error {
	demand.Port = 0 // fn does its own dialling.
	v := &visit{ctx: ctx, allow: allow, demand: demand}
	if err := g.arrive(v, id); err != nil {
		return err
	}
	defer v.leave()
	if err := v.acquire(); err != nil {
		return err
	}
	// A context that never ends is that of a call with an idempotency key, whose client comes back for the result.
	if err := v.checkClient(); err != nil && ctx.Done() != nil {
		return err
	}
	return v.explain(fn(v.useContext(), v.lease.claim))
}

// Hold returns how long a request waits.
func (g *Gate) Hold() time.Duration { return g.config.Hold }

// Held returns how many requests are waiting.
func (g *Gate) Held() int { return int(g.held.Load()) }

// Lobby holds the requests for one sandbox whose ID is not known yet, under the gate's limits.
type Lobby struct {
	gate *Gate
	held atomic.Int64
}

// NewLobby returns an empty Lobby.
func (g *Gate) NewLobby() *Lobby { return &Lobby{gate: g} }

// Enter counts a request as held until it calls leave, or refuses it.
func (l *Lobby) Enter() (leave func(), _ error) {
	if err := l.gate.countHeld(int(l.held.Add(1)) - 1); err != nil {
		l.held.Add(-1)
		return nil, err
	}
	return func() { l.held.Add(-1); l.gate.held.Add(-1) }, nil
}

// countHeld adds a request to g.held, unless that or the number of others that wait for its sandbox is at its limit.
func (g *Gate) countHeld(others int) error {
	if others >= g.config.MaxHeldPerSandbox {
		return sandbox.Errorf(sandbox.CodeTooManyHeld, "the limit of %d held requests for one sandbox is reached", g.config.MaxHeldPerSandbox)
	}
	if g.held.Add(1) > int64(g.config.MaxHeld) {
		g.held.Add(-1)
		return sandbox.Errorf(sandbox.CodeTooManyHeld, "the limit of %d held requests for this edge is reached", g.config.MaxHeld)
	}
	return nil
}

// locate shares one look-up among the requests that arrive together.
func (g *Gate) locate(ctx context.Context, id uuid.UUID) (sandbox.Record, error) {
	lookup := g.lookups.DoChan(id.String(), func() (any, error) { return g.config.Directory.Locate(g.life, id) })
	select {
	case result := <-lookup:
		return result.Val.(sandbox.Record), result.Err
	case <-ctx.Done():
		return sandbox.Record{}, ctx.Err()
	}
}

func (g *Gate) reportActivity() {
	ticker := time.NewTicker(flushPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-g.life.Done():
			return
		}
		idle := map[uuid.UUID]time.Duration{}
		for _, value := range g.routes.Range {
			if r := value.(*route); r.takeActivity() {
				idle[r.id] = r.idle()
			}
		}
		// A lost report is harmless. It makes the sandbox due early, and the recall is then refused.
		if len(idle) > 0 {
			_ = g.config.Directory.Touch(g.life, idle)
		}
	}
}
