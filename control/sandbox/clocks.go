package sandbox

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// IdleClock returns what happens to the sandbox in its present state after
// how much idle time. A zero duration means that idleness changes nothing.
func (r *Record) IdleClock() (Action, time.Duration) {
	switch {
	case r.State == Deleted:
		return "", 0
	case !r.Persistent && r.RetentionSeconds > 0 && (r.State == Paused || r.State == Hibernated || r.State == Stopped):
		return Delete, time.Duration(r.RetentionSeconds) * time.Second
	case !r.Persistent:
		return Delete, time.Duration(r.TTLSeconds) * time.Second
	case r.State == Running:
		return r.IdleAction, time.Duration(r.IdleTimeoutSeconds) * time.Second
	}
	return "", 0
}

// RunLimit returns what ends the sandbox's present run, and when. The zero time is never. A limit that deletes also
// applies to a failed sandbox, which would otherwise outlive it.
func (r *Record) RunLimit() (Action, time.Time) {
	action := cmp.Or(r.RunLimitAction, Delete)
	if r.RunLimitSeconds == 0 || r.State != Running && (r.State != Failed || action != Delete) {
		return action, time.Time{}
	}
	start := slices.MaxFunc([]time.Time{r.Since, r.RunLimitSetAt}, time.Time.Compare)
	return action, start.Add(time.Duration(r.RunLimitSeconds) * time.Second)
}

// ExpiresAt returns when the sandbox, which was last used at usedAt, is deleted if nothing uses it again. The zero time is never.
func (r *Record) ExpiresAt(usedAt time.Time) time.Time {
	times := []time.Time{r.DeadlineAt}
	if action, limit := r.IdleClock(); action == Delete {
		times = append(times, usedAt.Add(limit))
	}
	if r.DeleteAfterSeconds > 0 && r.State != Running && !r.VisitedAt.IsZero() {
		times = append(times, r.VisitedAt.Add(time.Duration(r.DeleteAfterSeconds)*time.Second))
	}
	for n := 1; n < len(times); n++ {
		times[n] = slices.MaxFunc([]time.Time{times[n], r.AwakeUntil}, time.Time.Compare)
	}
	if action, at := r.RunLimit(); action == Delete {
		times = append(times, at)
	}
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare).UTC().Round(time.Second)
}

// NeverSleeps reports whether the sandbox is meant to run until it is told otherwise. Such a sandbox may never get a
// request, so the host cannot rely on one to wake it.
func (c *Clocks) NeverSleeps() bool { return c.Persistent && c.IdleTimeoutSeconds == 0 }

// keyword normalises a keyword that a person has typed, by lowering its case and trimming spaces.
func keyword[T ~string](typed T) T { return T(strings.ToLower(strings.TrimSpace(string(typed)))) }

func valueOr[T any](given *T, otherwise T) T {
	if given != nil {
		return *given
	}
	return otherwise
}
