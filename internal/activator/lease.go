package activator

import (
	"context"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// lease is a claim and all that depends on it. Connections are pooled per
// lease, so none can outlive its machine or be taken for another sandbox's.
type lease struct {
	route   *route
	claim   sandbox.Claim
	granted time.Time
	// life ends when the host takes the machine away, and cuts what is still in flight.
	life context.Context
	cut  context.CancelCauseFunc

	// Guarded by route.mu.
	record   sandbox.Record
	inFlight int
	drained  chan struct{} // if set, closed when inFlight reaches 0
	ports    map[int]*Port
}

var _ sandbox.Holder = (*lease)(nil)

func newLease(r *route, claim sandbox.Claim) *lease {
	l := &lease{route: r, claim: claim, granted: time.Now(), ports: map[int]*Port{}}
	l.record, _ = claim.Grant()
	l.life, l.cut = context.WithCancelCause(r.activator.life)
	return l
}

// serve answers the host until the claim ends. If the claim ended only because the host daemon went away, the requests in
// flight go on, since their connections may not pass through the daemon.
func (l *lease) serve() {
	stop := context.AfterFunc(l.route.activator.life, func() { _ = l.claim.Close() })
	defer stop()
	l.claim.Serve(l)
	l.route.mu.Lock()
	drained := l.stopAdmitting()
	l.route.unlock()
	defer l.close()
	defer l.handOver(drained)()
	select {
	case <-drained:
	case <-l.life.Done():
	}
}

// handOver puts the requests that a lost claim left in flight under a new claim, so that a later sleep waits for them and
// cuts them. The caller must call end once those requests have finished.
func (l *lease) handOver(drained <-chan struct{}) (end func()) {
	r := l.route
	r.mu.Lock()
	defer r.unlock()
	if l.inFlight == 0 || l.life.Err() != nil {
		return func() {}
	}
	var err error
	if r.lease == nil {
		a := r.startClaim(l.record, sandbox.Demand{Cause: sandbox.Cause{Kind: sandbox.CauseInFlight}, Epoch: l.record.Epoch})
		r.mu.Unlock()
		select {
		case <-a.done:
			err = a.err
		case <-drained:
		}
		r.mu.Lock()
	}
	next := r.lease
	if next == nil || next.record.Epoch != l.record.Epoch {
		// If the host or Redis is only out of reach, the machine may well be running, so the requests are not cut.
		if !sandbox.Is(err, sandbox.CodeHostLost) && !sandbox.Is(err, sandbox.CodeStoreUnavailable) {
			l.cut(nil)
		}
		return func() {}
	}
	next.inFlight++
	unbind := context.AfterFunc(next.life, func() { l.cut(context.Cause(next.life)) })
	return func() {
		r.mu.Lock()
		defer r.unlock()
		unbind()
		next.finishOne()
	}
}

// finishOne counts a request out. The caller holds route.mu.
func (l *lease) finishOne() {
	if l.inFlight--; l.inFlight == 0 && l.drained != nil {
		close(l.drained)
	}
}

// stopAdmitting sends new requests to a new claim, and returns a channel that is closed when no request is left on this
// lease. The caller holds route.mu.
func (l *lease) stopAdmitting() <-chan struct{} {
	if l.route.lease == l {
		l.route.lease = nil
	}
	if l.drained == nil {
		if l.drained = make(chan struct{}); l.inFlight == 0 {
			close(l.drained)
		}
	}
	return l.drained
}

func (l *lease) close() {
	l.cut(nil)
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	for _, p := range l.ports {
		p.dropSpare()
		if p.pool != nil {
			p.pool.CloseIdle() // Close them before the guest is frozen, or the guest's ends would stay open.
		}
	}
}

// Update implements sandbox.Holder.
func (l *lease) Update(record sandbox.Record) {
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	l.record = record
	l.route.recheckAccess(&l.record)
}

// Activity implements sandbox.Holder.
func (l *lease) Activity() sandbox.Activity {
	r := l.route
	r.mu.Lock()
	defer r.mu.Unlock()
	what, since, longest := r.latest, time.Now(), time.Duration(0)
	for v := range r.active {
		if v.described.Port != 0 {
			longest = max(longest, v.Waited())
		}
		if v.arrived.Before(since) {
			what, since = v.described, v.arrived
		}
	}
	return sandbox.Activity{Idle: r.idleLocked(), InFlight: len(r.active), Request: what.String(), Longest: longest}
}

// Recall implements sandbox.Holder. Requests join a lease under the same lock under which the lease is given back, so each
// request either calls the sleep off or waits for it.
func (l *lease) Recall(recall sandbox.Recall) (time.Duration, bool) {
	r := l.route
	r.mu.Lock()
	idle := r.idleLocked()
	if idle < recall.IfIdle {
		r.mu.Unlock()
		return idle, false
	}
	drained := l.stopAdmitting()
	r.unlock()
	if recall.Port != 0 {
		for giveUp := time.Now().Add(recall.Grace); l.isServing(recall.Port) && time.Now().Before(giveUp); {
			time.Sleep(2 * time.Millisecond)
		}
		return idle, true // serve puts what is still in flight under a new claim.
	}
	select {
	case <-drained:
	case <-time.After(recall.Grace):
	}
	if recall.Because != "" {
		l.cut(Interrupted(recall.Because))
	}
	l.close()
	return idle, true
}

// isServing reports whether a request for a port is in flight on this lease.
func (l *lease) isServing(port int) bool {
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	for v := range l.route.active {
		if v.lease == l && v.described.Port == port {
			return true
		}
	}
	return false
}
