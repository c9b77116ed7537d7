// Package budget decides whether the host has the memory and the disk space for something.
package budget

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
)

const (
	// diskReserve is the free space that a memory image or a copy must leave. Sandbox
	// disks are sparse, and writes to them fail once the host's disk is full.
	diskReserve = 64 << 20
	// newSandboxReserve is the free space below which no sandbox is made, so that existing sandboxes can
	// still sleep, wake and be deleted.
	newSandboxReserve = 2 * diskReserve
)

// Budget is the memory and the disk of one host.
type Budget struct {
	// Dir is a folder on the host's disk.
	Dir string
	// MemoryMB bounds the sum of memory_mb over running and paused sandboxes.
	MemoryMB int

	copyingBytes atomic.Int64

	mu     sync.Mutex // guards usedMB, and every Reservation
	usedMB int
}

// Reservation is the memory that one sandbox counts for. The zero value is none.
type Reservation struct{ megabytes int }

// Reserve sets the size of r, unless it would have to grow by more than is free.
func (b *Budget) Reserve(r *Reservation, megabytes int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if free := b.MemoryMB - b.usedMB + r.megabytes; megabytes > max(free, r.megabytes) {
		return tooLittleMemory(free, megabytes)
	}
	b.usedMB, r.megabytes = b.usedMB+megabytes-r.megabytes, megabytes
	return nil
}

// Force sets the size of r, even if the host is then over its limit.
func (b *Budget) Force(r *Reservation, megabytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.usedMB, r.megabytes = b.usedMB+megabytes-r.megabytes, megabytes
}

// Release gives back the memory of r.
func (b *Budget) Release(r *Reservation) { b.Force(r, 0) }

// FreeMemoryMB returns the memory that is not reserved, which is negative on a host that is over its limit.
func (b *Budget) FreeMemoryMB() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.MemoryMB - b.usedMB
}

// FreeDiskMB returns the free space on the host's disk.
func (b *Budget) FreeDiskMB() int64 {
	free, _ := disk.Free(b.Dir) // A failure counts as no free space.
	return free >> 20
}

// CheckNew refuses new sandboxes that would not all fit, before any work is done for them.
func (b *Budget) CheckNew(count, megabytes int) error {
	switch free, freeDisk := max(b.FreeMemoryMB(), 0), b.FreeDiskMB(); {
	case count == 1 && megabytes > free:
		return tooLittleMemory(free, megabytes)
	case count*megabytes > free:
		return sandbox.Errorf(sandbox.CodeHostFull, "the host has %d MB of memory left for sandboxes, and %d of this size need %d MB", free, count, count*megabytes)
	case freeDisk<<20 < newSandboxReserve:
		return sandbox.Errorf(sandbox.CodeHostFull, "the host's disk has only %d MB free, and a new sandbox needs %d MB; delete something, or ask the operator", freeDisk, newSandboxReserve>>20)
	}
	return nil
}

func tooLittleMemory(free, needed int) error {
	return sandbox.Errorf(sandbox.CodeHostFull, "the host has %d MB of memory left for sandboxes, and this one needs %d MB", max(free, 0), needed)
}

// CheckSpace refuses to write this many bytes in dir if that would fill the disk.
func CheckSpace(dir string, bytes int64) error {
	free, err := disk.Free(dir)
	if need := bytes + diskReserve; err == nil && free < need {
		return fmt.Errorf("no space left on the host's disk: %d MB is free and about %d MB is needed", free>>20, need>>20)
	}
	return err
}

// BeginCopy is CheckSpace that also counts the other copies in progress. Call end whatever the error.
func (b *Budget) BeginCopy(dir string, bytes int64) (end func(), _ error) {
	return func() { b.copyingBytes.Add(-bytes) }, CheckSpace(dir, b.copyingBytes.Add(bytes))
}
