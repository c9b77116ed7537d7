package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/schedules"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
)

// Expire does whatever a sandbox's clocks have made due. Redis only prompts
// it: the host checks the clocks itself, so a stale or repeated prompt is harmless.
func (m *Manager) Expire(ctx context.Context, id uuid.UUID, expire hostapi.Expire) (sandbox.Report, error) {
	i, err := m.registry.Find(id)
	if err != nil {
		return sandbox.Report{}, err
	}
	if i.Life.Err() != nil || instance.Passed(i.Record().DeadlineAt) {
		return m.delete(ctx, i, sandbox.DeletedByDeadline)
	}
	i.Activity.NoteAt(time.Now().Add(-expire.Calm), "the end of an outage")
	// A transition in progress sends its own report when it ends, and waiting for the turn would tie up the sweeper.
	if i.Busy() || i.Queued.Load() {
		return i.Report(), nil
	}
	report, err := i.InTurn(ctx, m.expire)
	if sandbox.Is(err, sandbox.CodeSleepFailed) || sandbox.Is(err, sandbox.CodeFailed) {
		err = nil // The record has the error, and the report says when to try again.
	}
	if report.Record.State == sandbox.Deleted {
		report.Forks = m.deleteForks(m.registry.ForksOf(id), sandbox.DeletedWithParent)
	}
	return report, err
}

func (m *Manager) expire(t *instance.Turn) error {
	switch t.Timers().Due() {
	case instance.CreateTimeout:
		return m.driver.Delete(t, sandbox.DeletedCreateFailed) // With the turn free, no create is under way.
	case instance.Unvisited:
		t.Because(sandbox.ByIdleness, fmt.Sprintf("no visit since %s", t.Record().VisitedAt.Format(time.RFC3339)))
		return m.driver.Delete(t, sandbox.DeletedUnvisited)
	case instance.RunLimit:
		return m.endRun(t)
	case instance.ScheduledRun:
		schedules.RunDue(m.driver, t)
	}
	action, limit := new(t.Record()).IdleClock()
	if action == sandbox.Delete && t.Timers().IdleIsDue() {
		countForksActivity(t, limit)
	}
	// Only the edges know of the latest requests. An edge that has seen a recent request refuses the
	// recall, which calls the sleep off.
	recall := sandbox.Recall{IfIdle: limit, Grace: transition.InFlightGrace, Because: "an ignore rule matches the request, and the sandbox fell idle"}
	if t.Timers().IdleIsDue() && t.RecallClaims(recall) && t.Timers().IdleIsDue() {
		if t.Because(sandbox.ByIdleness, fmt.Sprintf("no activity for %v", limit)); action == sandbox.Delete {
			return m.driver.Delete(t, sandbox.DeletedByTTL)
		}
		return m.driver.Act(t, hostapi.Act{Action: action})
	}
	switch t.Timers().Due() {
	case instance.Revival:
		t.Because(sandbox.ByRecovery, "it never sleeps")
		m.driver.Revive(t)
	case instance.PauseLimit:
		t.Because(sandbox.ByPauseLimit, fmt.Sprintf("paused for %v", m.registry.PauseLimit))
		return m.driver.Hibernate(t, false)
	}
	return nil
}

// endRun does what the sandbox's run limit asks for. Unlike an idle sleep, no request can call it off.
func (m *Manager) endRun(t *instance.Turn) error {
	record := t.Record()
	t.Because(sandbox.ByRunLimit, fmt.Sprintf("it may run for %d seconds", record.RunLimitSeconds))
	action, _ := record.RunLimit()
	if action == sandbox.Delete {
		return m.driver.Delete(t, sandbox.DeletedByRunLimit)
	}
	t.Activity.Note("its run limit") // The sleeper's retention counts from here.
	return m.driver.Act(t, hostapi.Act{Action: action})
}

// countForksActivity counts what a sandbox's forks have done within limit as its own activity.
func countForksActivity(t *instance.Turn, limit time.Duration) {
	for _, fork := range t.Registry.ForksOf(t.ID) {
		forksTurn := fork.TryTurn()
		if forksTurn == nil {
			// A fork that is in a transition may or may not be idle, so the parent's TTL is put off for a second.
			t.Activity.NoteAt(time.Now().Add(time.Second-limit), "")
			continue
		}
		if fork.Timers().Idle >= limit {
			forksTurn.RecallClaims(sandbox.Recall{IfIdle: limit, Grace: transition.InFlightGrace})
			countForksActivity(forksTurn, limit)
		}
		forksTurn.End()
		t.Activity.NoteAt(time.Now().Add(-fork.Timers().Idle), "the activity of a fork")
	}
}

// enforceDeadlines deletes sandboxes at their deadlines. It needs no prompt from an edge, so a deadline holds on a host
// that is cut off. Idle clocks cannot be enforced that way, because only edges know of requests.
func (m *Manager) enforceDeadlines() {
	for {
		var due <-chan time.Time
		var next time.Time
		for _, i := range m.registry.All() {
			switch at := i.Record().DeadlineAt; {
			case at.IsZero() || i.Life.Err() != nil:
			case instance.Passed(at):
				i.Interrupt()
				m.registry.Workers.Go(func() { _, _ = m.delete(m.registry.Life, i, sandbox.DeletedByDeadline) }) // The sweeper tries again.
			case next.IsZero() || at.Before(next):
				next, due = at, time.After(time.Until(at))
			}
		}
		select {
		case <-due:
		case <-m.registry.DeadlineChanged:
		case <-m.registry.Life.Done():
			return
		}
	}
}
