// Package activator gets a request to a running sandbox: it checks access, holds the request while the sandbox wakes,
// claims the sandbox, waits for its port, dials, and counts the request as activity. It knows no protocol. A way in,
// such as the HTTP preview, makes a Visit for each request and then speaks its own protocol over the connections.
package activator

import (
	"cmp"
	"context"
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

// Config configures an Activator.
type Config struct {
	Directory Directory
	// Hold is how long a request waits for its sandbox and port. The default is 10 seconds.
	Hold time.Duration
	// MaxHeldPerSandbox and MaxHeld bound the waiting requests. The defaults are 1,024 and 16,384.
	MaxHeldPerSandbox, MaxHeld int
	// ClientLeft, if set, reports whether the client of a request with this context has hung up, where the context does not show it.
	ClientLeft func(context.Context) bool
}

// flushPeriod is well under the shortest idle timeout.
const flushPeriod = 250 * time.Millisecond

// Activator is an edge's way in to sandboxes. A request to a sandbox that it has
// claimed takes only that sandbox's lock, and makes no call to the Directory.
type Activator struct {
	config  Config
	routes  sync.Map // uuid.UUID to *route
	lookups singleflight.Group
	held    atomic.Int64

	// life ends at Close, which waits for workers.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
}

// New returns an Activator that reports activity until Close.
func New(config Config) *Activator {
	config.Hold = cmp.Or(config.Hold, 10*time.Second)
	config.MaxHeldPerSandbox = cmp.Or(config.MaxHeldPerSandbox, 1024)
	config.MaxHeld = cmp.Or(config.MaxHeld, 16384)
	a := &Activator{config: config}
	a.life, a.end = context.WithCancel(context.Background())
	a.workers.Go(a.reportActivity)
	return a
}

// Close gives up every claim. Call it once no request is being served.
func (a *Activator) Close() {
	a.end()
	a.workers.Wait()
}

// Use runs fn with a claim on the running sandbox, after holding the call and waking the sandbox as for any other visit.
// allow sees the record before any wake. fn counts as activity, and its context ends if the sandbox is put to sleep.
func (a *Activator) Use(ctx context.Context, id uuid.UUID, demand sandbox.Demand, allow func(*sandbox.Record) error, fn func(context.Context, sandbox.Claim) error) error {
	demand.Port = 0 // fn does its own dialling.
	v := &Visit{Context: ctx, Allow: allow, Demand: demand}
	if err := v.Arrive(a, id); err != nil {
		return err
	}
	defer v.Leave()
	if err := v.Acquire(); err != nil {
		return err
	}
	// A call with an idempotency key has a context that never ends. It goes on even if its client has left, because the
	// client will come back for the result.
	if err := v.CheckClient(); err != nil && ctx.Done() != nil {
		return err
	}
	return v.Explain(fn(v.UseContext(), v.lease.claim))
}

// Hold returns how long a request waits.
func (a *Activator) Hold() time.Duration { return a.config.Hold }

// Held returns how many requests are waiting.
func (a *Activator) Held() int { return int(a.held.Load()) }

// Lobby holds the requests for one sandbox whose ID is not known yet, under the Activator's limits.
type Lobby struct {
	activator *Activator
	held      atomic.Int64
}

// NewLobby returns an empty Lobby.
func (a *Activator) NewLobby() *Lobby { return &Lobby{activator: a} }

// Enter counts a request as held until it calls leave, or refuses it.
func (l *Lobby) Enter() (leave func(), _ error) {
	if err := l.activator.countHeld(int(l.held.Add(1)) - 1); err != nil {
		l.held.Add(-1)
		return nil, err
	}
	return func() { l.held.Add(-1); l.activator.held.Add(-1) }, nil
}

// countHeld adds a request to a.held, unless the limit for this edge is reached, or others, the number already held for
// the same sandbox, is at its limit.
func (a *Activator) countHeld(others int) error {
	if others >= a.config.MaxHeldPerSandbox {
		return sandbox.Errorf(sandbox.CodeTooManyHeld, "the limit of %d held requests for one sandbox is reached", a.config.MaxHeldPerSandbox)
	}
	if a.held.Add(1) > int64(a.config.MaxHeld) {
		a.held.Add(-1)
		return sandbox.Errorf(sandbox.CodeTooManyHeld, "the limit of %d held requests for this edge is reached", a.config.MaxHeld)
	}
	return nil
}

// locate shares one look-up among the requests that arrive together.
func (a *Activator) locate(ctx context.Context, id uuid.UUID) (sandbox.Record, error) {
	lookup := a.lookups.DoChan(id.String(), func() (any, error) { return a.config.Directory.Locate(a.life, id) })
	select {
	case result := <-lookup:
		return result.Val.(sandbox.Record), result.Err
	case <-ctx.Done():
		return sandbox.Record{}, ctx.Err()
	}
}

func (a *Activator) reportActivity() {
	ticker := time.NewTicker(flushPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-a.life.Done():
			return
		}
		idle := map[uuid.UUID]time.Duration{}
		for _, value := range a.routes.Range {
			if r := value.(*route); r.takeActivity() {
				idle[r.id] = r.idle()
			}
		}
		// A lost report is harmless. The sandbox then comes due early, and this edge refuses the host's recall.
		if len(idle) > 0 {
			_ = a.config.Directory.Touch(a.life, idle)
		}
	}
}
