package instance

import (
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// Timer names something that comes due at a fixed time, whatever the activity.
type Timer int

// The timers of a sandbox.
const (
	NoTimer       Timer = iota
	Deadline            // the sandbox is deleted
	PauseLimit          // the sandbox has been paused for so long that it is hibernated
	Revival             // a fault has ended the machine of a sandbox that never sleeps, so it is started again
	CreateTimeout       // the create was abandoned, so the sandbox is deleted
	KeepAwakeEnd        // the sandbox's idle clock counts again
	ScheduledRun        // one of the sandbox's schedules runs
	Unvisited           // the sleeper has had no visit for so long that it is deleted
	RunLimit            // the sandbox has run for as long as it may
)

// Timers is what the passing of time will do to a sandbox.
type Timers struct {
	// The idle action is due once Idle reaches IdleLimit, unless that is 0. Redis postpones this timer at each
	// request, so it is kept apart from Next.
	Idle, IdleLimit time.Duration
	// Next is the earliest of the other timers, and is due at NextAt.
	Next   Timer
	NextAt time.Time
}

// IdleIsDue reports whether the sandbox has been idle for long enough.
func (t Timers) IdleIsDue() bool { return t.IdleLimit > 0 && t.Idle >= t.IdleLimit }

// Due returns Next if its time has come, and otherwise NoTimer.
func (t Timers) Due() Timer {
	if !Passed(t.NextAt) {
		return NoTimer
	}
	return t.Next
}

// Passed reports whether a time is set and has come.
func Passed(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }

// Delays postpone the next try at a sleep or a start that has just failed.
type Delays struct {
	// SleepAt, StartAt and ScheduleAt are when a sleep, a start or a scheduled run may be tried again.
	SleepAt, StartAt, ScheduleAt time.Time
	// Unsavable is why the guest is paused and not hibernated. It holds until the guest runs again.
	Unsavable machine.Unsavable
}

// Delays returns the sandbox's delays.
func (i *Instance) Delays() Delays {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.delays
}

// Delay edits the sandbox's delays.
func (t *Turn) Delay(edit func(*Delays)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	edit(&t.delays)
}

// Timers returns the sandbox's timers. Both the report that tells Redis when to look and the check that acts on them use this.
func (i *Instance) Timers() Timers {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.timers()
}

// timers is Timers for a caller that holds i.mu.
func (i *Instance) timers() (timers Timers) {
	record, active := &i.manifest.Record, i.Activity.Last()
	consider := func(timer Timer, applies bool, at time.Time) {
		if applies && (timers.Next == NoTimer || at.Before(timers.NextAt)) {
			timers.Next, timers.NextAt = timer, at
		}
	}
	later := func(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
	keptAwake := time.Now().Before(record.AwakeUntil)
	consider(Deadline, !record.DeadlineAt.IsZero(), record.DeadlineAt)
	consider(PauseLimit, record.State == sandbox.Paused && i.delays.Unsavable == "", later(record.Since.Add(i.Registry.PauseLimit), i.delays.SleepAt))
	consider(Revival, i.manifest.ResumeOnStart && record.NeverSleeps(), later(record.Since, i.delays.StartAt))
	consider(CreateTimeout, record.State == sandbox.Creating, record.Since.Add(i.Registry.CallTimeout))
	_, runEnds := record.RunLimit()
	consider(RunLimit, !runEnds.IsZero(), later(runEnds, i.delays.SleepAt))
	consider(KeepAwakeEnd, keptAwake, record.AwakeUntil)
	asleep := record.State == sandbox.Paused || manifest.AtRest(record.State)
	consider(ScheduledRun, !record.NextRun().IsZero() && (asleep || record.State == sandbox.Running), later(record.NextRun(), i.delays.ScheduleAt))
	consider(Unvisited, asleep && record.DeleteAfterSeconds > 0 && !record.VisitedAt.IsZero(),
		later(record.VisitedAt.Add(time.Duration(record.DeleteAfterSeconds)*time.Second), record.AwakeUntil))

	if active.Waiters == 0 {
		timers.Idle = time.Since(active.At)
	}
	if action, limit := record.IdleClock(); limit > 0 && !keptAwake {
		if timers.IdleLimit = limit; action != sandbox.Delete {
			timers.IdleLimit = max(limit, i.delays.SleepAt.Sub(active.At))
		}
	}
	return timers
}
