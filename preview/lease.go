package preview

import (
	"context"
	"net/http"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// lease is a claim and all that depends on it. Connections are pooled per
// lease, so none can outlive its machine or be taken for another sandbox's.
type lease struct {
	route *route
	claim sandbox.Claim
	// plain pools its connections; upgrades opens a relayed one for each request.
	plain, upgrades *http.Transport
	// life ends when the host takes the machine away, and cuts what is still in flight.
	life context.Context
	cut  context.CancelFunc

	// Guarded by route.mu.
	record   sandbox.Record
	inFlight int
	drained  chan struct{} // if set, closed when inFlight reaches 0
	ports    map[int]*port
}

var _ sandbox.Holder = (*lease)(nil)

func newLease(r *route, claim sandbox.Claim) *lease {
	l := &lease{route: r, claim: claim, ports: map[int]*port{}}
	l.record, _ = claim.Grant()
	l.life, l.cut = context.WithCancel(r.gate.life)
	l.plain, l.upgrades = l.newTransport(false), l.newTransport(true)
	return l
}

// serve answers the host until the claim ends. If the host only went away, the
// requests in flight go on: their connections do not need it.
func (l *lease) serve() {
	stop := context.AfterFunc(l.route.gate.life, func() { _ = l.claim.Close() })
	defer stop()
	l.claim.Serve(l)
	l.route.mu.Lock()
	drained := l.retire()
	l.route.unlock()
	select {
	case <-drained:
	case <-l.life.Done():
	}
	l.close()
}

// retire sends new requests to a new claim, and returns a channel that is
// closed when none is left on this one. The caller holds route.mu.
func (l *lease) retire() <-chan struct{} {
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
	l.cut()
	l.plain.CloseIdleConnections()
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	for _, p := range l.ports {
		p.dropSpare()
	}
}

// Update implements sandbox.Holder.
func (l *lease) Update(record sandbox.Record) {
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	l.record = record
}

// Recall implements sandbox.Holder. Requests join a lease under the same lock
// that it is given back under, so each either calls the sleep off or waits for it.
func (l *lease) Recall(recall sandbox.Recall) (time.Duration, bool) {
	r := l.route
	r.mu.Lock()
	idle := r.idleLocked()
	if idle < recall.IfIdle {
		r.mu.Unlock()
		return idle, false
	}
	drained := l.retire()
	r.unlock()
	select {
	case <-drained:
	case <-time.After(recall.Grace):
	}
	l.close()
	return idle, true
}
