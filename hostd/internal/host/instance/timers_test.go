package instance

import (
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

func TestNextTimerIsTheEarliestThatApplies(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		edit      func(*manifest.Manifest, *Delays)
		next      Timer
		after     time.Duration
		idleLimit time.Duration
	}{
		"running":    {func(*manifest.Manifest, *Delays) {}, Deadline, 9 * time.Hour, time.Minute},
		"kept awake": {func(m *manifest.Manifest, _ *Delays) { m.Record.AwakeUntil = now.Add(time.Hour) }, KeepAwakeEnd, time.Hour, 0},
		"creating":   {func(m *manifest.Manifest, _ *Delays) { m.Record.State = sandbox.Creating }, CreateTimeout, time.Second, 0},
		"paused":     {func(m *manifest.Manifest, _ *Delays) { m.Record.State = sandbox.Paused }, PauseLimit, 2 * time.Hour, 0},
		"unsavable":  {func(m *manifest.Manifest, d *Delays) { m.Record.State, d.Unsavable = sandbox.Paused, "why" }, Deadline, 9 * time.Hour, 0},
		"a worker that has failed": {func(m *manifest.Manifest, d *Delays) {
			m.Record.State, m.Record.IdleTimeoutSeconds, m.ResumeOnStart, d.StartAt = sandbox.Failed, 0, true, now.Add(4*time.Second)
		}, Revival, 4 * time.Second, 0},
	} {
		var m manifest.Manifest
		m.Record.State, m.Record.Since = sandbox.Running, now
		m.Record.Clocks = sandbox.Clocks{Persistent: true, IdleTimeoutSeconds: 60, DeadlineAt: now.Add(9 * time.Hour)}
		i := NewRegistry(Config{PauseLimit: 2 * time.Hour, CallTimeout: time.Second}).Unlisted(m, "", nil)
		c.edit(&i.manifest, &i.delays)
		if got := i.Timers(); got.Next != c.next || got.NextAt.Sub(now) != c.after || got.IdleLimit != c.idleLimit {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
