package activator

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Visit is one request, from its arrival to its last byte. Set its exported fields, and then call Arrive, Acquire and Leave.
type Visit struct {
	Context context.Context
	Demand  sandbox.Demand
	// Allow sees each record that the visit is served under, the first before any wake. Its error refuses the visit.
	// It runs under the lock of the visit's sandbox, so it must be quick. The first time, it may make Demand passive.
	Allow func(*sandbox.Record) error
	// NewPool, if set, makes the Pool of the visit's port if the port has none yet.
	NewPool func(*Port) Pool

	route   *route
	record  sandbox.Record
	arrived time.Time
	// described is Demand as it was on arrival, for other goroutines to read.
	described sandbox.Demand
	// guard, if set, sees each record that comes while the visit lasts, with route.mu held.
	guard func(*sandbox.Record)
	// wokeFrom is set if the request waited for a wake. held and pace are set if it waited for anything.
	wokeFrom sandbox.State
	held     bool
	pace     pace
	left     bool

	lease *lease
	pool  Pool
	// These two are set by UseContext.
	useCtx context.Context
	unbind func() bool
}

// Arrive checks access and counts the request as a visitor. A request that is
// refused here has not woken the sandbox or renewed its clock.
func (v *Visit) Arrive(activator *Activator, id uuid.UUID) (err error) {
	v.arrived = time.Now()
	var r *route
	if value, ok := activator.routes.Load(id); ok {
		r = value.(*route)
		if r.mu.Lock(); r.lease != nil {
			v.record = r.lease.record
		} else {
			r.mu.Unlock()
			r = nil
		}
	}
	if r == nil {
		if v.record, err = activator.locate(v.Context, id); err != nil {
			return err
		}
		r = activator.lockRoute(id)
	}
	defer r.unlock()
	if err := v.admit(&v.record); err != nil {
		return err
	}
	v.route, r.visitors[v] = r, struct{}{}
	if !v.Demand.Passive {
		r.active[v], v.described = struct{}{}, v.Demand
	}
	return nil
}

func (v *Visit) admit(record *sandbox.Record) error {
	if err := v.Allow(record); err != nil {
		return err
	}
	return v.Demand.Admits(record)
}

// Leave ends the visit. It may be called twice.
func (v *Visit) Leave() {
	if v.left {
		return
	}
	r := v.route
	r.mu.Lock()
	defer r.unlock()
	v.dropLease()
	v.left = true
	if delete(r.visitors, v); !v.Demand.Passive {
		r.activeAt, r.unreported, r.latest = time.Now(), true, v.described
		delete(r.active, v)
	}
}

// dropLease ends the visit's use of its lease. The caller holds route.mu.
func (v *Visit) dropLease() {
	if l := v.lease; l != nil {
		if v.useCtx != nil {
			v.unbind()
		}
		v.lease, v.useCtx = nil, nil
		l.finishOne()
	}
}

// Acquire holds the request until the sandbox is claimed and, unless Demand.Port is 0, that port accepts connections.
func (v *Visit) Acquire() error {
	r, number := v.route, v.Demand.Port
	r.mu.Lock()
	defer r.mu.Unlock()
	v.dropLease()
	for {
		l := r.lease
		if l == nil {
			shared := r.claiming != nil
			// A shared attempt was made with another request's demand. If the host refused that demand, try
			// again with this request's own.
			err := v.hold(func() *attempt { return r.startClaim(v.record, v.Demand) })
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
			if p.pool == nil && v.NewPool != nil {
				p.pool = v.NewPool(p)
			}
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

func (v *Visit) use(l *lease) {
	l.inFlight++
	v.lease = l
}

// UseContext returns the visit's context, but one that also ends if the lease is cut while the visit has it.
func (v *Visit) UseContext() context.Context {
	if v.useCtx == nil {
		ctx, cancel := context.WithCancel(v.Context)
		v.useCtx, v.unbind = ctx, context.AfterFunc(v.lease.life, cancel)
	}
	return v.useCtx
}

// holdForPort holds the request until the port's shared wait ends. It returns nil if Acquire should look at the route again.
func (v *Visit) holdForPort(l *lease, number int) error {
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
		l.stopAdmitting()
		_ = l.claim.Close()
	}
	return nil
}

// hold waits for the attempt that start returns, until the hold runs out. The
// caller holds route.mu, which is released meanwhile.
func (v *Visit) hold(start func() *attempt) error {
	r, activator := v.route, v.route.activator
	if err := activator.countHeld(r.held); err != nil {
		return err
	}
	defer activator.held.Add(-1)
	a := start()
	r.held, v.held = r.held+1, true
	r.mu.Unlock()
	timer := time.NewTimer(v.HoldLeft())
	defer timer.Stop()
	ended := false
	select {
	case <-a.done:
		ended = true
	case <-timer.C:
	case <-v.Context.Done():
	}
	r.mu.Lock()
	r.held--
	if !ended {
		return errors.Join(v.Context.Err(), a.obstacle)
	}
	if a.wokeFrom != "" {
		v.wokeFrom = a.wokeFrom
	}
	return a.err
}

// Explain replaces err with the reason why the visit's lease was cut, if it was.
func (v *Visit) Explain(err error) error {
	if err != nil && v.lease != nil && v.lease.life.Err() != nil {
		if cause := context.Cause(v.lease.life); sandbox.Is(cause, sandbox.CodeInterrupted) {
			return cause
		}
		return Interrupted("the sandbox was put to sleep, deleted or crashed")
	}
	return err
}

// Interrupted returns the error for a request that was cut after it may have had its effect.
func Interrupted(because string) error {
	return sandbox.Errorf(sandbox.CodeInterrupted, "the request was cut, because %s", because)
}

// Pool returns the Pool of the visit's port, after Acquire.
func (v *Visit) Pool() Pool { return v.pool }

// WokeFrom returns the state that the sandbox was woken from while the request waited, if any.
func (v *Visit) WokeFrom() sandbox.State { return v.wokeFrom }

// WakeSteps returns, after Acquire, when the request arrived, when the host said that the sandbox runs, and the host's account of its last wake.
func (v *Visit) WakeSteps() (arrived, woke time.Time, steps sandbox.Wake) {
	v.route.mu.Lock()
	defer v.route.mu.Unlock()
	return v.arrived, v.lease.granted, *cmp.Or(v.lease.record.LastWake, &steps)
}

// Waited returns the time since the request arrived.
func (v *Visit) Waited() time.Duration { return time.Since(v.arrived) }

// HoldLeft returns how much longer the request may wait.
func (v *Visit) HoldLeft() time.Duration { return v.route.activator.config.Hold - v.Waited() }

// CheckClient refuses a request whose client has left while it was held. The client believes that the request has
// failed, and may well send it again.
func (v *Visit) CheckClient() error {
	if left := v.route.activator.config.ClientLeft; v.held && (v.Context.Err() != nil || left != nil && left(v.Context)) {
		return Interrupted("its client left while it was held")
	}
	return nil
}

// IsPaced reports whether the request has to call AwaitPace before it connects, because it was held.
func (v *Visit) IsPaced() bool { return v.pace != nil }

// AwaitPace lets the requests that were held for a port go a few at a time. The
// caller must call connected once it has a connection, if it gets one, and then answered.
func (v *Visit) AwaitPace() (connected, answered func(), err error) {
	return v.pace.wait(v.UseContext())
}

// Reacquire is Acquire after a DialError. sent means that the app may have had the request already, so the request could
// be what crashed the machine. Such a request waits only for a service to restart, and never for another machine.
func (v *Visit) Reacquire(sent bool) error {
	v.route.mu.Lock()
	if v.lease.port(v.Demand.Port).ready = false; sent {
		v.Demand.Epoch = v.lease.record.Epoch
	}
	v.route.mu.Unlock()
	err := v.Acquire()
	if err != nil && v.Demand.Epoch != 0 {
		return sandbox.Errorf(sandbox.CodeInterrupted, "the request was cut, because the app or its sandbox ended before it answered").Because(err)
	}
	return err
}

// Guard replaces the visit's Context with one that ends as soon as allowed returns false, since a request may be
// an endless stream. allowed sees each new record, and sees the present record again at expiry, unless expiry is
// zero. Call Guard after Acquire.
func (v *Visit) Guard(allowed func(*sandbox.Record) bool, expiry time.Time) (stop func()) {
	ctx, cut := context.WithCancelCause(v.Context)
	r, guard := v.route, func(record *sandbox.Record) {
		if !allowed(record) {
			cut(Interrupted("its access has expired or was revoked"))
		}
	}
	r.mu.Lock()
	v.Context, v.guard = ctx, guard
	guard(&v.lease.record) // The record may have changed since the request was let in.
	r.mu.Unlock()
	if expiry.IsZero() {
		return func() { cut(nil) }
	}
	timer := time.AfterFunc(time.Until(expiry), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if v.lease != nil {
			guard(&cmp.Or(r.lease, v.lease).record)
		}
	})
	return func() { timer.Stop(); cut(nil) }
}
