package sandbox

import (
	"strings"
	"time"
)

// MaxClockSeconds bounds every clock: ten years.
const MaxClockSeconds = 10 * 365 * 24 * 60 * 60

// DefaultIdleSeconds is the idle timeout of a sandbox that names none.
const DefaultIdleSeconds = 300

// Clocks say when a sandbox sleeps and when it is deleted.
type Clocks struct {
	TTLSeconds         int64     `json:"ttl_seconds"`
	Persistent         bool      `json:"persistent"`
	IdleTimeoutSeconds int64     `json:"idle_timeout_seconds"`
	IdleAction         Action    `json:"idle_action"`
	DeadlineAt         time.Time `json:"deadline_at,omitzero"`
	Idleness
}

// ClockChange is a change to Clocks. A nil field is left as it is.
type ClockChange struct {
	TTLSeconds         *int64  `json:"ttl_seconds,omitempty" doc:"A sandbox that is not persistent is deleted after this long without activity."`
	Persistent         *bool   `json:"persistent,omitempty" doc:"A persistent sandbox has no TTL, sleeps when idle and wakes on request."`
	IdleTimeoutSeconds *int64  `json:"idle_timeout_seconds,omitempty" doc:"Idle time before a persistent sandbox sleeps; 0 is never."`
	IdleAction         *Action `json:"idle_action,omitempty" enum:"hibernate,pause,stop"`
	DeadlineSeconds    *int64  `json:"deadline_seconds,omitempty" doc:"Delete this long from now, whatever the sandbox is doing; 0 removes the deadline."`
	IdlenessChange
}

// With returns c after change, made at now.
func (c Clocks) With(change ClockChange, now time.Time) (Clocks, error) {
	for _, field := range []struct {
		name  string
		value *int64
		least int64
	}{
		{"ttl_seconds", change.TTLSeconds, 1},
		{"idle_timeout_seconds", change.IdleTimeoutSeconds, 0},
		{"deadline_seconds", change.DeadlineSeconds, 0},
		{"keep_awake_seconds", change.KeepAwakeSeconds, 0},
	} {
		if v := field.value; v != nil && (*v < field.least || *v > MaxClockSeconds) {
			return c, Invalid(field.name, "must be between %d and %d, not %d", field.least, MaxClockSeconds, *v)
		}
	}
	if change.IdleAction != nil {
		action := keyword(*change.IdleAction)
		if action != Hibernate && action != Pause && action != Stop {
			return c, Invalid("idle_action", "must be hibernate, pause or stop, not %.40q", *change.IdleAction)
		}
		c.IdleAction = action
	}
	c.TTLSeconds = valueOr(change.TTLSeconds, c.TTLSeconds)
	c.Persistent = valueOr(change.Persistent, c.Persistent)
	c.IdleTimeoutSeconds = valueOr(change.IdleTimeoutSeconds, c.IdleTimeoutSeconds)
	c.DeadlineAt = fromNow(change.DeadlineSeconds, now, c.DeadlineAt)
	var err error
	c.Idleness, err = c.with(change.IdlenessChange, now)
	return c, err
}

// fromNow returns the time that many seconds from now, and none for 0.
func fromNow(seconds *int64, now, otherwise time.Time) time.Time {
	switch {
	case seconds == nil:
		return otherwise
	case *seconds == 0:
		return time.Time{}
	}
	return now.Add(time.Duration(*seconds) * time.Second).UTC()
}

// IdleClock returns what happens to the sandbox in its present state after
// how much idle time. A zero duration means that idleness changes nothing.
func (r *Record) IdleClock() (Action, time.Duration) {
	switch {
	case r.State == Deleted:
		return "", 0
	case !r.Persistent:
		return Delete, time.Duration(r.TTLSeconds) * time.Second
	case r.State == Running:
		return r.IdleAction, time.Duration(r.IdleTimeoutSeconds) * time.Second
	}
	return "", 0
}

// NeverSleeps reports whether the sandbox is meant to run until it is told otherwise. No request may ever come to wake it.
func (c *Clocks) NeverSleeps() bool { return c.Persistent && c.IdleTimeoutSeconds == 0 }

// keyword drops the letter case and spaces that people add to one.
func keyword[T ~string](typed T) T { return T(strings.ToLower(strings.TrimSpace(string(typed)))) }

func valueOr[T any](given *T, otherwise T) T {
	if given != nil {
		return *given
	}
	return otherwise
}
