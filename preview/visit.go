package preview

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// visit is one request, from its arrival to its last byte.
type visit struct {
	route *route
	ctx   context.Context
	allow func(*sandbox.Record) error
	// demand is called only if the sandbox has to be claimed.
	demand  func() sandbox.Demand
	record  sandbox.Record
	arrived time.Time
	// wokeFrom is set if the request waited for a wake.
	wokeFrom sandbox.State
	left     bool

	lease *lease
	// useCtx is ctx, but also ends when the lease is cut, unless unbind has been called.
	useCtx context.Context
	unbind func() bool
}

// arrive checks access and counts the request as a visitor. A request that is
// refused here has not woken the sandbox or renewed its clock.
func (g *Gate) arrive(ctx context.Context, id uuid.UUID, demand func() sandbox.Demand, allow func(*sandbox.Record) error) (*visit, error) {
	v := &visit{ctx: ctx, demand: demand, allow: allow, arrived: time.Now()}
	claimed := false
	if value, ok := g.routes.Load(id); ok {
		r := value.(*route)
		r.mu.Lock()
		if claimed = r.lease != nil; claimed {
			v.route, v.record = r, r.lease.record
		} else {
			r.mu.Unlock()
		}
	}
	if !claimed {
		var err error
		if v.record, err = g.locate(ctx, id); err != nil {
			return nil, err
		}
		v.route = g.lockRoute(id)
	}
	defer v.route.unlock()
	if err := allow(&v.record); err != nil {
		return nil, err
	}
	v.route.visitors++
	return v, nil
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
	r.visitors--
	r.activeAt, r.unreported = time.Now(), true
}

// dropLease ends the visit's use of its lease. The caller holds route.mu.
func (v *visit) dropLease() {
	if l := v.lease; l != nil {
		v.unbind()
		v.lease = nil
		l.finishOne()
	}
}

// acquire holds the request until the sandbox is claimed.
func (v *visit) acquire() error { return v.acquirePort(0) }

// acquirePort holds the request until the sandbox is claimed and, unless it is 0, the port accepts.
func (v *visit) acquirePort(number int) error {
	r := v.route
	r.mu.Lock()
	defer r.mu.Unlock()
	v.dropLease()
	for {
		l := r.lease
		if l == nil {
			demand, shared := v.demand(), r.claiming != nil
			// The host's refusal of another request's token says nothing about this one.
			err := v.hold(func() *attempt { return r.startClaim(v.record, demand) })
			if err != nil && (!shared || !sandbox.Is(err, sandbox.CodeTokenVoid)) {
				return err
			}
			continue
		}
		// The host's record may be newer than the one that the request arrived under.
		if err := v.allow(&l.record); err != nil {
			return err
		}
		if number == 0 || l.port(number).ready {
			v.use(l)
			return nil
		}
		if err := v.holdForPort(l, number); err != nil {
			return err
		}
	}
}

func (v *visit) use(l *lease) {
	l.inFlight++
	ctx, cancel := context.WithCancel(v.ctx)
	v.lease, v.useCtx, v.unbind = l, ctx, context.AfterFunc(l.life, cancel)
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
	if r.held >= g.config.MaxHeldPerSandbox {
		return sandbox.Errorf(sandbox.CodeTooManyHeld, "the limit of %d held requests for one sandbox is reached", g.config.MaxHeldPerSandbox)
	}
	defer g.held.Add(-1)
	if g.held.Add(1) > int64(g.config.MaxHeld) {
		return sandbox.Errorf(sandbox.CodeTooManyHeld, "the limit of %d held requests for this edge is reached", g.config.MaxHeld)
	}
	a := start()
	r.held++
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
