package activator

import (
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// hostRetry is the pause between tries at a host that does not answer.
const hostRetry = 100 * time.Millisecond

// route is the Activator's state for one sandbox. It exists while the sandbox is claimed or has visitors.
type route struct {
	activator *Activator
	id        uuid.UUID

	mu         sync.Mutex          // guards all below, and the marked fields of the route's leases
	gone       bool                // removed from the Activator
	visitors   map[*Visit]struct{} // requests that are held or in flight
	active     map[*Visit]struct{} // the visitors that count as activity
	latest     sandbox.Demand      // the demand of the last active visitor to end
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
	// obstacle is why the attempt has not ended yet, which is the error for a request whose hold runs out. route.mu guards it.
	obstacle error
}

func newAttempt(obstacle error) *attempt {
	return &attempt{done: make(chan struct{}), obstacle: obstacle}
}

// lockRoute returns the sandbox's route, made if need be, with its lock held.
func (a *Activator) lockRoute(id uuid.UUID) *route {
	for {
		value, _ := a.routes.LoadOrStore(id, &route{activator: a, id: id, visitors: map[*Visit]struct{}{}, active: map[*Visit]struct{}{}})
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
		r.activator.routes.Delete(r.id)
	}
	r.mu.Unlock()
}

// recheckAccess lets each request that is in flight see a new record, which may end its access. The caller holds r.mu.
func (r *route) recheckAccess(record *sandbox.Record) {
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
		r.activator.workers.Go(func() {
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

// claim runs on the Activator's context and not on a request's, so the wake goes on even if every request gives up.
func (r *route) claim(a *attempt, record sandbox.Record, demand sandbox.Demand) *lease {
	demand.Request = demand.String() // A Directory that was written for the first release reads only this.
	directory, life := r.activator.config.Directory, r.activator.life
	for {
		claim, err := directory.Claim(life, record, demand)
		r.mu.Lock()
		if (sandbox.Is(err, sandbox.CodeHostUnavailable) || sandbox.Is(err, sandbox.CodeMoving)) && len(r.visitors) > 0 && life.Err() == nil {
			// The daemon may be restarting or the sandbox moving, so keep trying while any request is still held.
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
			r.recheckAccess(&l.record)
			_, a.wokeFrom = claim.Grant()
		}
		close(a.done)
		r.unlock()
		return l
	}
}
