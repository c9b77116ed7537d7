package transition

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
)

// reserveMemory counts the sandbox in the host's budget. For a wake on a full host
// it hibernates paused sandboxes, the longest paused first, if that frees enough.
func (d *Driver) reserveMemory(t *instance.Turn) error {
	record := t.Record()
	err := d.Budget.Reserve(&t.Memory, record.MemoryMB)
	if err == nil || record.State == sandbox.Creating {
		return err
	}
	var paused []sandbox.Record
	obtainable := d.Budget.FreeMemoryMB()
	for _, other := range t.Registry.All() {
		if r := other.Record(); canFreeMemory(other) {
			paused, obtainable = append(paused, r), obtainable+r.MemoryMB
		}
	}
	if obtainable < record.MemoryMB {
		return err
	}
	slices.SortFunc(paused, func(a, b sandbox.Record) int { return a.Since.Compare(b.Since) })
	for _, r := range paused {
		// This takes a second turn while it holds one, so it waits only briefly. A failure is on the other sandbox's record.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		_, _ = t.Registry.InTurn(ctx, r.ID, func(other *instance.Turn) error {
			if !canFreeMemory(other.Instance) {
				return nil
			}
			other.Because(sandbox.ByPressure, fmt.Sprintf("a wake needed %d MB", record.MemoryMB))
			return d.Hibernate(other, false)
		})
		cancel()
		if err = d.Budget.Reserve(&t.Memory, record.MemoryMB); err == nil {
			break
		}
	}
	return err
}

func canFreeMemory(i *instance.Instance) bool {
	return i.Record().State == sandbox.Paused && i.Delays().Unsavable == ""
}
