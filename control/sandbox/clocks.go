package sandbox

import (
	"strings"
	"time"
)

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
