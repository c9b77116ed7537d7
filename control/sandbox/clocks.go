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
