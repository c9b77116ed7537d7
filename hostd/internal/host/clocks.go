package host

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// touch notes activity, and what it was for awake_because.
func (b *box) touch(what string) { b.touchAt(time.Now(), what) }

func (b *box) touchAt(at time.Time, what string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// An edge's account of one request reads a little later or earlier each time, so a close one may still name it.
	if at.After(b.activeAt.Add(-10*time.Millisecond)) && what != "" {
		b.activeFor = what
	}
	if at.After(b.activeAt) {
		b.activeAt = at
	}
}

func (b *box) report() sandbox.Report {
	b.mu.Lock()
	defer b.mu.Unlock()
	record := b.man.Record
	report := sandbox.Report{Record: record, Idle: time.Since(b.activeAt), Events: slices.Clone(b.events)}
	if b.waiters > 0 {
		report.Idle = 0
	}
	action, limit := record.IdleClock()
	if limit > 0 && action != sandbox.Delete {
		limit = max(limit, b.sleepAfter.Sub(b.activeAt))
	}
	var createEnds, leaseEnds time.Time
	if report.IdleLimit = limit; time.Now().Before(record.AwakeUntil) {
		report.IdleLimit, leaseEnds = 0, record.AwakeUntil
	}
	if record.LastWake != nil && b.portWait > 0 {
		report.Record.LastWake = new(*record.LastWake)
		report.Record.LastWake.PortMS = sandbox.Milliseconds(b.portWait)
	}
	if record.State == sandbox.Creating {
		createEnds = record.Since.Add(b.host.CallTimeout)
	}
	for _, at := range []time.Time{record.DeadlineAt, b.pauseEnds(), b.revivalDue(), createEnds, leaseEnds} {
		if wait := max(time.Until(at), 1); !at.IsZero() && (report.Alarm == 0 || wait < report.Alarm) {
			report.Alarm = wait
		}
	}
	return report
}

// pauseEnds returns when a paused sandbox is due to be hibernated. The caller holds b.mu.
func (b *box) pauseEnds() time.Time {
	if b.man.Record.State != sandbox.Paused || b.unsavable != "" {
		return time.Time{}
	}
	if at := b.man.Record.Since.Add(b.host.PauseLimit); at.After(b.sleepAfter) {
		return at
	}
	return b.sleepAfter
}

// revivalDue returns when to start a sandbox that never sleeps, and that a fault has left with no machine. The caller holds b.mu.
func (b *box) revivalDue() time.Time {
	switch {
	case !b.man.ResumeOnStart || !b.man.Record.NeverSleeps():
		return time.Time{}
	case b.restartAfter.IsZero():
		return b.man.Record.Since
	}
	return b.restartAfter
}

func passed(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }

// Expire does whatever a sandbox's clocks have made due. Redis only prompts
// it: the host checks the clocks itself, so a stale or repeated prompt is harmless.
func (h *Host) Expire(ctx context.Context, id uuid.UUID, expire hostapi.Expire) (sandbox.Report, error) {
	b, err := h.find(id)
	if err != nil {
		return sandbox.Report{}, err
	}
	if b.life.Err() != nil || passed(b.record().DeadlineAt) {
		return b.deleteNow(ctx, sandbox.DeletedByDeadline)
	}
	b.touchAt(time.Now().Add(-expire.Calm), "the end of an outage")
	// A transition in progress reports when it ends, and waiting for it would tie up the sweeper.
	if len(b.turn) > 0 || b.queued.Load() {
		return b.report(), nil
	}
	report, err := b.inTurn(ctx, b.expire)
	if sandbox.Is(err, sandbox.CodeSleepFailed) || sandbox.Is(err, sandbox.CodeFailed) {
		err = nil // The record says why, and when to try again.
	}
	if report.Record.State == sandbox.Deleted {
		report.Forks = h.deleteForks(h.forksOf(id), sandbox.DeletedWithParent)
	}
	return report, err
}

// enforceDeadlines needs no prompt, so a deadline holds on a host that is cut off. Idle clocks cannot: only edges know of requests.
func (h *Host) enforceDeadlines() {
	for {
		var due <-chan time.Time
		var next time.Time
		for _, b := range h.all() {
			switch at := b.record().DeadlineAt; {
			case at.IsZero() || b.life.Err() != nil:
			case passed(at):
				b.doom()
				h.watchers.Go(func() { _, _ = b.deleteNow(h.life, sandbox.DeletedByDeadline) }) // The sweeper tries again.
			case next.IsZero() || at.Before(next):
				next, due = at, time.After(time.Until(at))
			}
		}
		select {
		case <-due:
		case <-h.deadlineSet:
		case <-h.life.Done():
			return
		}
	}
}

func (b *box) expire(ctx context.Context) error {
	record := b.record()
	if record.State == sandbox.Creating && time.Since(record.Since) > b.host.CallTimeout {
		return b.delete(sandbox.DeletedCreateFailed) // With the turn free, no create is under way.
	}
	action, limit := record.IdleClock()
	if action == sandbox.Delete && b.idleIsDue() {
		b.inheritActivity(limit)
	}
	if b.idleIsDue() && b.recall(sandbox.Recall{IfIdle: limit, Grace: inFlightGrace, Because: "it is ignored, and the sandbox fell idle"}) && b.idleIsDue() {
		b.because(sandbox.ByIdleness, fmt.Sprintf("no activity for %v", limit))
		if action == sandbox.Delete {
			return b.delete(sandbox.DeletedByTTL)
		}
		return b.act(ctx, hostapi.Act{Action: action})
	}
	b.mu.Lock()
	pauseEnds, revivalDue := b.pauseEnds(), b.revivalDue()
	b.mu.Unlock()
	if passed(revivalDue) {
		b.because(sandbox.ByRecovery, "it never sleeps")
		b.revive(ctx)
	}
	if passed(pauseEnds) {
		b.because(sandbox.ByPauseLimit, fmt.Sprintf("paused for %v", b.host.PauseLimit))
		return b.hibernate(ctx, false)
	}
	return nil
}

func (b *box) idleIsDue() bool {
	report := b.report()
	return report.IdleLimit > 0 && report.Idle >= report.IdleLimit
}
