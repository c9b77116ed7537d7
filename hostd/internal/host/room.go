package host

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// newSandboxReserve is the free space below which no sandbox is made, so that those that exist can still sleep, wake and be deleted.
const newSandboxReserve = 2 * diskReserve

// checkRoom refuses new sandboxes that would not all fit, before any work is done for them.
func (h *Host) checkRoom(count, megabytes int) error {
	info := h.Info()
	switch free := max(info.FreeMemoryMB, 0); {
	case count == 1 && megabytes > free:
		return tooLittleMemory(free, megabytes)
	case count*megabytes > free:
		return sandbox.Errorf(sandbox.CodeHostFull, "the host has %d MB of memory left for sandboxes, and %d of this size need %d MB", free, count, count*megabytes)
	case info.FreeDiskMB<<20 < newSandboxReserve:
		return sandbox.Errorf(sandbox.CodeHostFull, "the host's disk has only %d MB free, and a new sandbox needs %d MB; delete something, or ask the operator", info.FreeDiskMB, newSandboxReserve>>20)
	}
	return nil
}

func tooLittleMemory(free, needed int) error {
	return sandbox.Errorf(sandbox.CodeHostFull, "the host has %d MB of memory left for sandboxes, and this one needs %d MB", max(free, 0), needed)
}

// reserve sets what b counts for in the host's memory budget. With force it may overdraw.
func (h *Host) reserve(b *box, megabytes int, force bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	free := h.MemoryMB - h.usedMB + b.reservedMB
	if megabytes > max(free, b.reservedMB) && !force {
		return tooLittleMemory(free, megabytes)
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
		if r := other.record(); other.canGiveWay() {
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

func (b *box) canGiveWay() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.man.Record.State == sandbox.Paused && b.unsavable == ""
}

// giveWay hibernates the sandbox if it is paused. Its caller holds another's turn, so the wait for this one's is short.
func (b *box) giveWay(megabytes int) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = b.inTurn(ctx, func(ctx context.Context) error { // A failure is on its own record.
		if !b.canGiveWay() {
			return nil
		}
		b.because(sandbox.ByPressure, fmt.Sprintf("a wake needed %d MB", megabytes))
		return b.hibernate(ctx, false)
	})
}
