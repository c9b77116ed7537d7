package instance

import (
	"context"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Turn is the right to change one sandbox. Only one exists for a sandbox at a time, so a
// function that takes a Turn cannot overlap another transition. It must not be used after End.
type Turn struct {
	*Instance
	*Carried
	Began time.Time
	Cause Cause
	// RuntimeTook is the runtime's part of the wake in progress.
	RuntimeTook time.Duration

	// OnTrial makes WriteAhead do nothing, while a machine runs that the manifest must not know of.
	OnTrial bool

	requestID string
	// machineWasGone makes the time since the meter was last saved count as stopped.
	machineWasGone bool
}

// Carried is the state that one turn leaves for the next. Only the holder of the turn may read it.
type Carried struct {
	// Failures counts the failed starts and early crashes in a row.
	Failures int
	// SleepBegan is when the turn of the latest sleep began.
	SleepBegan time.Time
	// ImageIsFresh means that this daemon has just checksummed the memory image, so the next restore need not verify it.
	ImageIsFresh bool
	// CopiesASleeper means that a new sandbox was copied from a sleeping one. Its source has run
	// before_sleep, so the copy runs after_wake.
	CopiesASleeper bool
	// Scheduled has the names of the schedules that this daemon is running.
	Scheduled []string
	// ReplicaIsSuspect makes the next upload read what it would use again of the last replica.
	ReplicaIsSuspect bool
	// Upload lasts as long as the latest upload of a replica, and StopUpload ends it. They are nil before the first.
	Upload     context.Context
	StopUpload context.CancelFunc
}

// Cause is why a transition is happening, for its event.
type Cause struct {
	Reason sandbox.Reason
	Detail string
	// Port is the port that the request behind a wake is waiting for, or 0.
	Port  int
	began time.Time
}

// Because explains the transitions that follow in this turn.
func (t *Turn) Because(reason sandbox.Reason, detail string) {
	t.Cause = Cause{Reason: reason, Detail: detail, began: time.Now()}
}

// BecauseSince is Because for the end of work that began before this turn.
func (t *Turn) BecauseSince(reason sandbox.Reason, began time.Time) {
	t.Cause = Cause{Reason: reason, began: began}
}

// InTurn runs one transition, unless the sandbox is gone or the host is shutting down. ctx
// bounds only the wait for the turn: once begun, a transition ends early only with the sandbox's Life.
func (i *Instance) InTurn(ctx context.Context, transition func(*Turn) error) (sandbox.Report, error) {
	select {
	case i.turn <- struct{}{}:
	case <-i.Life.Done():
		return sandbox.Report{}, i.Gone()
	case <-ctx.Done():
		return sandbox.Report{}, ctx.Err()
	}
	t := i.newTurn(ctx)
	defer t.End()
	if i.Life.Err() != nil {
		return sandbox.Report{}, i.Gone()
	}
	if i.Registry.Life.Err() != nil {
		return sandbox.Report{}, sandbox.Errorf(sandbox.CodeShuttingDown, "the sandbox's host is shutting down")
	}
	err := transition(t)
	report := i.Report()
	if i.Life.Err() != nil && report.Record.State != sandbox.Deleted {
		err = i.Gone()
	}
	return report, err
}

// TakeTurn waits for the turn until ctx ends, even if the sandbox is gone or the host is shutting down.
func (i *Instance) TakeTurn(ctx context.Context) (*Turn, error) {
	select {
	case i.turn <- struct{}{}:
		return i.newTurn(ctx), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// AwaitTurn is TakeTurn with no limit on the wait.
func (i *Instance) AwaitTurn() *Turn {
	i.turn <- struct{}{}
	return i.newTurn(context.Background())
}

// TryTurn returns the turn if it is free, and otherwise nil.
func (i *Instance) TryTurn() *Turn {
	select {
	case i.turn <- struct{}{}:
		return i.newTurn(context.Background())
	default:
		return nil
	}
}

// Busy reports whether somebody has the turn.
func (i *Instance) Busy() bool { return len(i.turn) > 0 }

func (i *Instance) newTurn(ctx context.Context) *Turn {
	t := &Turn{Instance: i, Carried: &i.carried, Began: time.Now(), requestID: hostapi.RequestID(ctx)}
	t.Because(sandbox.ByRequest, "")
	return t
}

// End gives up the turn. Any later use of t panics.
func (t *Turn) End() {
	i := t.Instance
	*t = Turn{}
	<-i.turn
}

// RecallClaims asks the edges for every claim back, and reports whether all were given.
func (t *Turn) RecallClaims(recall sandbox.Recall) (released bool) {
	released = true
	for _, reply := range t.Claims.Ask(hostapi.Notice{Recall: &recall}, recall.Grace) {
		t.Activity.NoteAt(time.Now().Add(-reply.Idle), "")
		released = released && reply.Released
	}
	return released
}
