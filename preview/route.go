package preview

import (
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// hostRetry is the pause between tries at a host that does not answer.
const hostRetry = 100 * time.Millisecond

// route is the gate's state for one sandbox. It exists while the sandbox is claimed or has visitors.
type route struct {
	gate *Gate
	id   uuid.UUID

	mu         sync.Mutex          // guards all below, and the marked fields of the route's leases
	gone       bool                // removed from the gate
	visitors   map[*visit]struct{} // requests that are held or in flight
	active     map[*visit]errand   // those of them that count as activity
	latest     errand
	held       int
	activeAt   time.Time
	unreported bool
	lease      *lease
	claiming   *attempt
}

// attempt is work that many requests wait for. Its other fields may be read once done is closed.
type attempt struct {
	done     chan struct{}
	err      error
	wokeFrom sandbox.State
	// obstacle is why it has not ended yet, for a request whose hold runs out. route.mu guards it.
	obstacle error
}

func newAttempt(obstacle error) *attempt {
	return &attempt{done: make(chan struct{}), obstacle: obstacle}
}

// lockRoute returns the sandbox's route, made if need be, with its lock held.
func (g *Gate) lockRoute(id uuid.UUID) *route {
	for {
		value, _ := g.routes.LoadOrStore(id, &route{gate: g, id: id, visitors: map[*visit]struct{}{}, active: map[*visit]errand{}})
		r := value.(*route)
		r.mu.Lock()
		if !r.gone {
			return r
		}
		r.mu.Unlock()
	}
}

// unlock also drops a route that has nothing left to do.
func (r *route) unlock() {
	if len(r.visitors) == 0 && r.lease == nil && r.claiming == nil && !r.gone {
		r.gone = true
		r.gate.routes.Delete(r.id)
	}
	r.mu.Unlock()
}

// review lets each request that is in flight see a new record, which may end its access. The caller holds r.mu.
func (r *route) review(record *sandbox.Record) {
	for v := range r.visitors {
		if v.guard != nil && v.lease != nil {
			v.guard(record)
		}
	}
}

// takeActivity reports whether there has been activity since it was last called.
func (r *route) takeActivity() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	active := r.unreported || len(r.active) > 0
	r.unreported = false
	return active
}

func (r *route) idle() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.idleLocked()
}

func (r *route) idleLocked() time.Duration {
	if len(r.active) > 0 {
		return 0
	}
	return time.Since(r.activeAt)
}

// startClaim returns the one attempt that all waiters share. The caller holds r.mu.
func (r *route) startClaim(record sandbox.Record, demand sandbox.Demand) *attempt {
	if r.claiming == nil {
		a := newAttempt(stillWaking())
		r.claiming = a
		r.gate.workers.Go(func() {
			if l := r.claim(a, record, demand); l != nil {
				l.serve()
			}
		})
	}
	return r.claiming
}

func stillWaking() error {
	return sandbox.Errorf(sandbox.CodeWaking, "the sandbox is still waking; try again shortly")
}

// claim runs on the gate's context and not on a request's, so the wake goes on whoever gives up.
func (r *route) claim(a *attempt, record sandbox.Record, demand sandbox.Demand) *lease {
	g := r.gate
	for {
		claim, err := g.config.Directory.Claim(g.life, record, demand)
		r.mu.Lock()
		if (sandbox.Is(err, sandbox.CodeHostUnavailable) || sandbox.Is(err, sandbox.CodeMoving)) && len(r.visitors) > 0 && g.life.Err() == nil {
			// The daemon may be restarting or the sandbox moving, and that is worth the rest of the hold.
			a.obstacle = err
			r.mu.Unlock()
			time.Sleep(hostRetry)
			continue
		}
		r.claiming, a.err = nil, err
		var l *lease
		if err == nil {
			l = newLease(r, claim)
			r.lease = l
			r.review(&l.record)
			_, a.wokeFrom = claim.Grant()
		}
		close(a.done)
		r.unlock()
		return l
	}
}
