package host

import (
	"cmp"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// maxUnreported bounds the events that wait out an outage of the control API. The oldest are dropped.
const maxUnreported = 128

// cause is why the turn's transition is happening.
type cause struct {
	reason sandbox.Reason
	detail string
	began  time.Time
}

// because explains the transitions that follow in this turn.
func (b *box) because(reason sandbox.Reason, detail string) {
	b.cause = cause{reason, detail, time.Now()}
}

// note adds an event for the status that has just been published. The caller holds b.mu, in a turn.
func (b *box) note(kind string, from sandbox.State, detail string) {
	record := b.man.Record
	event := sandbox.Event{
		Type: kind, SandboxID: b.id, At: time.Now().UTC(), From: from, To: record.State, Epoch: record.Epoch, Version: record.Version,
		Reason: cmp.Or(sandbox.Reason(record.DeletedReason), b.cause.reason), Detail: cmp.Or(detail, b.cause.detail),
		DurationMS: sandbox.Milliseconds(time.Since(b.cause.began)),
	}
	b.events = append(b.events[max(0, len(b.events)+1-maxUnreported):], event)
	b.cause.began = time.Now()
}

// Reported forgets the events of a report that Redis has taken.
func (h *Host) Reported(report sandbox.Report) {
	if b, err := h.find(report.Record.ID); err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.events = slices.DeleteFunc(b.events, func(e sandbox.Event) bool { return e.Version <= report.Record.Version }); len(b.events) == 0 {
			b.events = nil // A sleeper holds no spare room.
		}
	}
}
