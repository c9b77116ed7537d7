package preview

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/client"
	"github.com/rouse-proxy/rouse/preview/internal/pool"
)

// visit is one request, from its arrival to its last byte.
type visit struct {
	ctx context.Context
	// allow sees each record that the visit is served under, with route.mu held.
	allow  func(*sandbox.Record) error
	demand sandbox.Demand
	// guard, if set, sees each record that comes while the visit lasts, with route.mu held.
	guard func(*sandbox.Record)
	// A preview has these in place of demand.Request, which is spelled out only if it is needed.
	method string
	url    *url.URL

	route   *route
	record  sandbox.Record
	arrived time.Time
	// wokeFrom is set if the request waited for a wake, and held and pace if it waited at all.
	wokeFrom sandbox.State
	held     bool
	pace     pace
	left     bool

	lease *lease
	pool  *pool.Pool // of its port
	// These two are set by useContext.
	useCtx context.Context
	unbind func() bool
}

// errand is what a visit is for.
type errand struct {
	text, method, path string
	port               int
}

func (v *visit) errand() errand {
	if v.url == nil {
		return errand{text: v.demand.Request}
	}
	return errand{method: v.method, path: v.url.Path, port: v.demand.Port}
}

// String leaves out the query, which may hold secrets.
func (e errand) String() string {
	if e.port == 0 {
		return e.text
	}
	return fmt.Sprintf("%.20s %.200s on port %d", e.method, (&url.URL{Path: e.path}).EscapedPath(), e.port)
}

// arrive checks access and counts the request as a visitor. A request that is
// refused here has not woken the sandbox or renewed its clock.
func (g *Gate) arrive(v *visit, id uuid.UUID) (err error) {
	v.arrived = time.Now()
	var r *route
	if value, ok := g.routes.Load(id); ok {
		r = value.(*route)
		if r.mu.Lock(); r.lease != nil {
			v.record = r.lease.record
		} else {
			r.mu.Unlock()
			r = nil
		}
	}
	if r == nil {
		if v.record, err = g.locate(v.ctx, id); err != nil {
			return err
		}
		r = g.lockRoute(id)
	}
	defer r.unlock()
	if err := v.admit(&v.record); err != nil {
		return err
	}
	v.route, r.visitors[v] = r, struct{}{}
	if !v.demand.Passive {
		r.active[v] = v.errand()
	}
	return nil
}

func (v *visit) admit(record *sandbox.Record) error {
	if err := v.allow(record); err != nil {
		return err
	}
	return v.demand.Admits(record)
}

// leave ends the visit. It may be called twice.
func (v *visit) leave() {
	if v.left {
		return
	}
	r := v.route
	r.mu.Lock()
	defer r.unlock()
	v.dropLease()
	v.left = true
	if delete(r.visitors, v); !v.demand.Passive {
		r.activeAt, r.unreported, r.latest = time.Now(), true, r.active[v]
		delete(r.active, v)
	}
}

// dropLease ends the visit's use of its lease. The caller holds route.mu.
func (v *visit) dropLease() {
	if l := v.lease; l != nil {
		if v.useCtx != nil {
			v.unbind()
		}
		v.lease, v.useCtx = nil, nil
		l.finishOne()
	}
}

// acquire holds the request until the sandbox is claimed and, unless it is 0, its port accepts.
func (v *visit) acquire() error {
	r, number := v.route, v.demand.Port
	r.mu.Lock()
	defer r.mu.Unlock()
	v.dropLease()
	for {
		l := r.lease
		if l == nil {
			demand, shared := v.demand, r.claiming != nil
			demand.Request = v.errand().String()
			// The host's refusal of another request's demand says nothing about this one's.
			err := v.hold(func() *attempt { return r.startClaim(v.record, demand) })
			if err != nil && (!shared || !sandbox.Is(err, sandbox.CodeTokenVoid) && !sandbox.Is(err, sandbox.CodeAsleep)) {
				return err
			}
			continue
		}
		// The host's record may be newer than the one that the request arrived under.
		if err := v.admit(&l.record); err != nil {
			return err
		}
		if number == 0 {
			v.use(l)
			return nil
		}
		if p := l.port(number); p.ready {
			v.use(l)
			if v.pool = p.pool; v.held {
				v.pace = p.pace
			}
			return nil
		}
		if err := v.holdForPort(l, number); err != nil {
			return err
		}
	}
}

func (v *visit) use(l *lease) {
	l.inFlight++
	v.lease = l
}

// useContext returns the visit's context, but one that also ends if the lease is cut while the visit has it.
func (v *visit) useContext() context.Context {
	if v.useCtx == nil {
		ctx, cancel := context.WithCancel(v.ctx)
		v.useCtx, v.unbind = ctx, context.AfterFunc(v.lease.life, cancel)
	}
	return v.useCtx
}

// holdForPort returns nil when it is worth looking at the route again.
func (v *visit) holdForPort(l *lease, number int) error {
	p := l.port(number)
	p.waiters++
	var waited *attempt
	err := v.hold(func() *attempt {
		waited = l.startPortWait(number, v.wokeFrom)
		return waited
	})
	p.waiters--
	if err == nil || waited == nil || !errors.Is(err, waited.err) {
		return err
	}
	// The wait itself failed, so the machine or its host has gone. A new claim finds out which.
	if v.route.lease == l && !sandbox.Is(err, sandbox.CodeNotListening) {
		l.retire()
		_ = l.claim.Close()
	}
	return nil
}

// hold waits for the attempt that start returns, until the hold runs out. The
// caller holds route.mu, which is released meanwhile.
func (v *visit) hold(start func() *attempt) error {
	r, g := v.route, v.route.gate
	if err := g.countHeld(r.held); err != nil {
		return err
	}
	defer g.held.Add(-1)
	a := start()
	r.held, v.held = r.held+1, true
	r.mu.Unlock()
	timer := time.NewTimer(v.holdLeft())
	defer timer.Stop()
	ended := false
	select {
	case <-a.done:
		ended = true
	case <-timer.C:
	case <-v.ctx.Done():
	}
	r.mu.Lock()
	r.held--
	if !ended {
		return errors.Join(v.ctx.Err(), a.obstacle)
	}
	if a.wokeFrom != "" {
		v.wokeFrom = a.wokeFrom
	}
	return a.err
}

// checkClient refuses a request whose client has left while it was held. The client takes it for failed, and may well send it again.
func (v *visit) checkClient() error {
	connOf := v.route.gate.config.ClientConn
	if v.held && (v.ctx.Err() != nil || connOf != nil && client.HasLeft(connOf(v.ctx))) {
		return interrupted("its client left while it was held")
	}
	return nil
}

func (v *visit) holdLeft() time.Duration {
	return v.route.gate.config.Hold - time.Since(v.arrived)
}

// explain names the cause of an error in the use of a lease that was cut.
func (v *visit) explain(err error) error {
	if err != nil && v.lease != nil && v.lease.life.Err() != nil {
		if cause := context.Cause(v.lease.life); sandbox.Is(cause, sandbox.CodeInterrupted) {
			return cause
		}
		return interrupted("the sandbox was put to sleep, deleted or crashed")
	}
	return err
}

func interrupted(because string) error {
	return sandbox.Errorf(sandbox.CodeInterrupted, "the request was cut, because %s", because)
}
