package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
)

// askPatience is how long an inspection waits for the turn. It is long enough to wait for other
// inspections, but not for a transition.
const askPatience = 250 * time.Millisecond

// Inspect reports on a sandbox without waking it or counting as activity.
func (m *Manager) Inspect(ctx context.Context, id uuid.UUID) (inspection hostapi.Inspection, _ error) {
	i, err := m.registry.Find(id)
	if err != nil {
		return inspection, err
	}
	if i.Record().State == sandbox.Running {
		inspection.Obstacles = obstacles(i)
	}
	inspection.Report = i.Report()
	for _, release := range i.Manifest().Releases {
		inspection.Releases = append(inspection.Releases, release.Release)
	}
	r := i.Run()
	if r != nil {
		inspection.Report.Usage = r.Usage()
	}
	if r != nil && inspection.Report.Record.State == sandbox.Running {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if inside, err := r.Agent.Inspect(ctx); err == nil {
			inspection.Inside = &inside
			redact := i.Registry.Redactor(new(i.Manifest()))
			for name, status := range inside.Services {
				status.LastExit = redact(status.LastExit)
				inside.Services[name] = status
			}
		}
	}
	return inspection, nil
}

// askEdges brings the sandbox's activity up to date, and returns what is in flight.
func askEdges(i *instance.Instance) (inFlight sandbox.Activity) {
	ctx, cancel := context.WithTimeout(context.Background(), askPatience)
	defer cancel()
	t, err := i.TakeTurn(ctx)
	if err != nil {
		return inFlight
	}
	defer t.End()
	for _, reply := range t.Claims.Ask(hostapi.Notice{Explain: true}, 0) {
		if activity := reply.Activity; activity != nil && activity.Request != "" {
			t.Activity.NoteAt(time.Now().Add(-activity.Idle), activity.Request)
			if activity.InFlight > 0 {
				inFlight.InFlight, inFlight.Request = inFlight.InFlight+activity.InFlight, activity.Request
			}
		}
	}
	return inFlight
}

// obstacles lists what keeps the sandbox from sleeping now.
func obstacles(i *instance.Instance) (all []sandbox.Obstacle) {
	edges := askEdges(i)
	record, active, retryAt := i.Record(), i.Activity.Last(), i.Delays().SleepAt
	add := func(holds bool, reason string, until time.Time, detail string) {
		if obstacle := (sandbox.Obstacle{Reason: reason, Detail: detail}); holds && !instance.Passed(until) && record.State == sandbox.Running {
			if !until.IsZero() {
				obstacle.Until = new(until.UTC())
			}
			all = append(all, obstacle)
		}
	}
	sleeps := record.Persistent && record.IdleTimeoutSeconds > 0
	add(!record.Persistent, "not_persistent", time.Time{}, "only a persistent sandbox sleeps by itself")
	add(record.Persistent && !sleeps, "no_idle_timeout", time.Time{}, "idle_timeout_seconds is 0")
	add(!record.AwakeUntil.IsZero(), "keep_awake", record.AwakeUntil, "keep_awake_seconds has not run out")
	add(edges.InFlight > 0, "requests_in_flight", time.Time{}, fmt.Sprintf("%d in flight, among them %s", edges.InFlight, edges.Request))
	add(active.Waiters > 0, "requests_in_flight", time.Time{}, fmt.Sprintf("%d waiting for the end of a command or for an answer", active.Waiters))
	add(sleeps && edges.InFlight+active.Waiters == 0, "recent_activity", active.At.Add(time.Duration(record.IdleTimeoutSeconds)*time.Second), cmp.Or(active.What, "the start of its host daemon"))
	add(!retryAt.IsZero(), "sleep_failed", retryAt, record.LastError)
	return all
}
