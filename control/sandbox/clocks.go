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
	at, _ := r.Expiry(usedAt)
	return at
}

// Expiry is ExpiresAt with the reason that the deletion will have.
func (r *Record) Expiry(usedAt time.Time) (first time.Time, reason DeletedReason) {
	consider := func(at time.Time, why DeletedReason) {
		if !at.IsZero() && (first.IsZero() || at.Before(first)) {
			first, reason = at, why
		}
	}
	unlessKeptAwake := func(at time.Time) time.Time { return slices.MaxFunc([]time.Time{at, r.AwakeUntil}, time.Time.Compare) }
	consider(r.DeadlineAt, DeletedByDeadline)
	if action, limit := r.IdleClock(); action == Delete {
		consider(unlessKeptAwake(usedAt.Add(limit)), DeletedByTTL)
	}
	if r.DeleteAfterSeconds > 0 && r.State != Running && !r.VisitedAt.IsZero() {
		consider(unlessKeptAwake(r.VisitedAt.Add(time.Duration(r.DeleteAfterSeconds)*time.Second)), DeletedUnvisited)
	}
	if action, at := r.RunLimit(); action == Delete {
		consider(at, DeletedByRunLimit)
	}
	return first.UTC().Round(time.Second), reason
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
