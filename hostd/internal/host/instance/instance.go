// Package instance holds the state of the sandboxes on one host. Anyone may read it. It changes only through a Turn.
package instance

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/budget"
	"github.com/rouse-proxy/rouse/hostd/internal/host/claims"
	"github.com/rouse-proxy/rouse/hostd/internal/host/relays"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// Instance is one sandbox on this host. A hibernated or stopped sandbox costs the daemon only this struct.
type Instance struct {
	ID       uuid.UUID
	Dir      string
	Log      *slog.Logger
	Registry *Registry

	// Life ends when a deletion begins or another host takes over, which cuts short the transition in progress.
	// Interrupt ends it. Moved is set first if the reason is another host.
	Life      context.Context
	Interrupt context.CancelFunc
	Moved     atomic.Bool

	Activity Activity
	Claims   claims.Set
	Relays   relays.Set
	Memory   budget.Reservation
	Logs     Logs
	// Link is set from when a machine has its network until the machine is released.
	Link atomic.Pointer[Link]
	// Visited is set when a request or a call has used the sandbox, and until the sandbox next sleeps.
	Visited atomic.Bool
	// AwaitedSince is when an edge began to wait for the turn for a visitor, or nil.
	AwaitedSince atomic.Pointer[time.Time]
	// Queued is set while a new fork waits for its siblings to start.
	Queued atomic.Bool
	// AgentOutdated means that the agent has yet to be told of a change. It is set only in a turn.
	AgentOutdated atomic.Bool
	// Promoting keeps a fork from being promoted while its parent's deletion is deleting the fork too.
	Promoting sync.Mutex

	// turn has a value while a Turn is held, and guards the two fields under it.
	turn         chan struct{}
	savedVersion int64
	carried      Carried

	mu       sync.Mutex // guards all below
	manifest manifest.Manifest
	run      *Run
	delays   Delays
	portWait portWait
	// unmetered is the usage of a machine that has ended since the last Set. The next Set adds it to the meter.
	unmetered sandbox.Usage
	events    []sandbox.Event // the events that Redis may not have yet
}

// Manifest returns the sandbox's present state.
func (i *Instance) Manifest() manifest.Manifest {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.manifest
}

// Record returns the record in Manifest.
func (i *Instance) Record() sandbox.Record { return i.Manifest().Record }

// Run returns the sandbox's machine, or nil.
func (i *Instance) Run() *Run {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.run
}

// RecordAndRun returns the record and the machine as they are at one instant.
func (i *Instance) RecordAndRun() (sandbox.Record, *Run) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.manifest.Record, i.run
}

// Report returns the host's account of the sandbox, for Redis.
func (i *Instance) Report() sandbox.Report {
	i.mu.Lock()
	defer i.mu.Unlock()
	timers := i.timers()
	report := sandbox.Report{Record: i.manifest.Record, Idle: timers.Idle, IdleLimit: timers.IdleLimit, Events: slices.Clone(i.events)}
	if timers.Next != NoTimer {
		report.Alarm = max(time.Until(timers.NextAt), 1)
	}
	if wake := report.Record.LastWake; wake != nil && i.portWait.took > 0 {
		report.Record.LastWake = new(*wake)
		report.Record.LastWake.PortMS = sandbox.Milliseconds(i.portWait.took)
	}
	return report
}

// Gone returns the error for a sandbox whose Life has ended.
func (i *Instance) Gone() error {
	if i.Moved.Load() {
		return Moving()
	}
	return sandbox.NotFound()
}

// Moving returns the error for a sandbox that another host has, or may have.
func Moving() error {
	return sandbox.Errorf(sandbox.CodeMoving, "the sandbox is moving to another host")
}

// Call bounds one call to the runtime or the agent, so that every transition ends.
func (i *Instance) Call(ctx context.Context, fn func(context.Context) error) error {
	return i.CallWithClock(ctx, func(ctx context.Context, _ *time.Timer) error { return fn(ctx) })
}

// imageStep is how much of a memory image a runtime has one more CallTimeout to write.
const imageStep = 256 << 20

// CallDuringSnapshot is Call for a call that writes a memory image of this size, or that may have to wait for such a call.
func (i *Instance) CallDuringSnapshot(ctx context.Context, bytes int64, fn func(context.Context) error) error {
	return callWithin(ctx, i.Registry.CallTimeout*time.Duration(1+bytes/imageStep), func(ctx context.Context, _ *time.Timer) error { return fn(ctx) })
}

// CallWithClock is Call for a function that stops and restarts the clock around work of the host's own.
func (i *Instance) CallWithClock(ctx context.Context, fn func(context.Context, *time.Timer) error) error {
	return callWithin(ctx, i.Registry.CallTimeout, fn)
}

func callWithin(ctx context.Context, limit time.Duration, fn func(context.Context, *time.Timer) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	clock := time.AfterFunc(limit, func() { cancel(fmt.Errorf("no answer within %v", limit)) })
	defer clock.Stop()
	return fn(ctx, clock)
}

// portWait measures how long the request behind the last wake waited for its port after that wake.
type portWait struct {
	port int // 0 if the wake was not for a port
	took time.Duration
	// dialledEarly means that an edge connected while the guest was still paused, and so did not wait.
	dialledEarly bool
}

// NoteEarlyDial records a connection to the guest while it is paused.
func (i *Instance) NoteEarlyDial() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.portWait.dialledEarly = true
}

// NoteDial records how long the request behind the last wake waited for its port, if this is the first connection to that port.
func (i *Instance) NoteDial(port int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	wake, wait := i.manifest.Record.LastWake, &i.portWait
	if wake != nil && wait.port == port && wait.took == 0 && (wake.From != sandbox.Paused || !wait.dialledEarly) {
		wait.took = time.Since(wake.At)
	}
}
