package host

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// checkRoom refuses new sandboxes that would not all fit, before any work is done for them.
func (h *Host) checkRoom(count, megabytes int) error {
	if free := h.Info().FreeMemoryMB; count*megabytes > free {
		return sandbox.Errorf(sandbox.CodeHostFull, "the host has %d MB of memory left for sandboxes, and %d of this size need %d MB", max(free, 0), count, count*megabytes)
	}
	return nil
}

// reserve sets what b counts for in the host's memory budget. With force it may overdraw.
func (h *Host) reserve(b *box, megabytes int, force bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	free := h.MemoryMB - h.usedMB + b.reservedMB
	if megabytes > free && !force {
		return sandbox.Errorf(sandbox.CodeHostFull, "the host has %d MB of memory left for sandboxes, and this one needs %d MB", max(free, 0), megabytes)
	}
	h.usedMB += megabytes - b.reservedMB
	b.reservedMB = megabytes
	return nil
}

// makeRoom reserves the sandbox's memory. For a wake it hibernates paused sandboxes,
// the longest paused first, if that frees enough. It runs in a turn.
func (b *box) makeRoom() error {
	h, record := b.host, b.record()
	err := h.reserve(b, record.MemoryMB, false)
	if err == nil || record.State == sandbox.Creating {
		return err
	}
	var paused []sandbox.Record
	within := h.Info().FreeMemoryMB
	for _, other := range h.all() {
		if r := other.record(); r.State == sandbox.Paused {
			paused, within = append(paused, r), within+r.MemoryMB
		}
	}
	if within < record.MemoryMB {
		return err
	}
	slices.SortFunc(paused, func(a, b sandbox.Record) int { return a.Since.Compare(b.Since) })
	for _, r := range paused {
		if other, findErr := h.find(r.ID); findErr == nil {
			other.giveWay(record.MemoryMB)
		}
		if err = h.reserve(b, record.MemoryMB, false); err == nil {
			break
		}
	}
	return err
}

// giveWay hibernates the sandbox if it is paused. Its caller holds another's turn, so the wait for this one's is short.
func (b *box) giveWay(megabytes int) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = b.inTurn(ctx, func(ctx context.Context) error { // A failure is on its own record.
		if b.record().State != sandbox.Paused {
			return nil
		}
		b.because(sandbox.ByPressure, fmt.Sprintf("a wake needed %d MB", megabytes))
		return b.hibernate(ctx, false)
	})
}
