package main

import (
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/mm"
	"gvisor.dev/gvisor/pkg/sentry/usage"
)

// gVisor has no out-of-memory killer, and the host's would end the whole guest. This file adds one.

const (
	// memoryKillOption is an option of prctl, for the agent. It starts the killer, and returns the time of its latest kill.
	// The agent of the first release does not call it, so its guests are left as they were.
	memoryKillOption = 0x524f5553

	// The killer looks again before a guest that takes fastestGrowth bytes a second could have reached its limit.
	fastestGrowth               = 4 << 30
	shortestSleep, longestSleep = 4 * time.Millisecond, time.Second

	// bytesPerProcess is about what the host's kernel holds for each of the guest's address spaces.
	bytesPerProcess = 160 << 10
	// leastRoom is what a small command needs.
	leastRoom = 16 << 20
	// releaseTime is the longest that anything waits for a killed process to end.
	releaseTime = 2 * time.Second
	// Freed memory gets shortestRelease to leave the count before any kill, and after one up to longestRelease
	// and a millisecond for each megabyte.
	shortestRelease, longestRelease = 20 * time.Millisecond, 200 * time.Millisecond
)

var (
	// activeKiller is nil until the agent has started the killer.
	activeKiller atomic.Pointer[killer]
	latestKill   atomic.Int64
)

func watchMemory(call kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		if args[0].Int() != memoryKillOption {
			return call(t, number, args)
		}
		if k := (&killer{kernel: t.Kernel(), limit: int64(usage.MaximumTotalMemoryBytes)}); activeKiller.CompareAndSwap(nil, k) {
			go k.run()
		}
		return uintptr(latestKill.Load()), nil, nil
	}
}

// killer keeps a guest, together with the sentry's own memory, under limit.
type killer struct {
	kernel *kernel.Kernel
	limit  int64
	// trustedUntil is the time, since the sentry started, before which the guest cannot have reached its limit.
	trustedUntil atomic.Int64
}

var started = time.Now()

// measure returns the bytes that are left under the limit, and the least time that the guest needs to take them.
func (k *killer) measure() (room int64, safe time.Duration) {
	now := time.Since(started)
	room = k.limit - k.used()
	if room >= 0 {
		safe = time.Duration(1+room/(fastestGrowth/1000)) * time.Millisecond
	}
	k.trustedUntil.Store(int64(now + safe))
	return room, safe
}

// isShort reports whether the guest is over its limit. It only reads the clock unless the guest may be near the limit.
func (k *killer) isShort() bool {
	if time.Since(started) < time.Duration(k.trustedUntil.Load()) {
		return false
	}
	room, _ := k.measure()
	return room < 0
}

func (k *killer) run() {
	for {
		room, safe := k.measure()
		// A snapshot of the frozen guest may use more than the limit.
		if room < 0 && !k.kernel.IsPaused() && k.staysShort() {
			before := k.kernel.TaskSet().Root.Tasks()
			if k.killLargest(); k.isHopeless(before) {
				k.kill(k.kernel.GlobalInit()) // The machine ends, as Linux would, and the next one has its memory back.
			}
		}
		time.Sleep(min(max(safe, shortestSleep), longestSleep))
	}
}

// used returns what the host charges to the machine and cannot reclaim: the guest's pages, the sentry's heap and the processes.
func (k *killer) used() int64 {
	heap := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(heap)
	pages, _ := k.kernel.MemoryFile().TotalUsage() // It is an fstat of an open file.
	return int64(pages+heap[0].Value.Uint64()-heap[1].Value.Uint64()) + int64(len(k.kernel.TaskSet().Root.ThreadGroups()))*bytesPerProcess
}

// staysShort frees what costs the guest nothing: the sentry's garbage, of which a snapshot or a restore leaves much, and the
// pages that gVisor has yet to give back. It reports whether the guest is still running, and over its limit.
func (k *killer) staysShort() bool {
	debug.FreeOSMemory()
	time.Sleep(shortestRelease)
	return k.isShort() && !k.kernel.IsPaused()
}

// largest returns the task of the largest process but the agent, or nil if no other has any memory.
func (k *killer) largest(tasks []*kernel.Task) (found *kernel.Task, size int64) {
	for _, task := range tasks {
		if own := residentBytes(task); own > size && task.ThreadGroup() != k.kernel.GlobalInit() {
			found, size = task, own
		}
	}
	return found, size
}

// killLargest kills the largest process, and waits for its memory to be free.
func (k *killer) killLargest() {
	victim, size := k.largest(k.kernel.TaskSet().Root.Tasks())
	if victim == nil {
		return
	}
	latestKill.Store(time.Now().UnixMicro())
	k.kill(victim.ThreadGroup())
	for began := time.Now(); residentBytes(victim) > 0 && time.Since(began) < releaseTime; {
		time.Sleep(time.Millisecond)
	}
	// gVisor gives the pages back to the host in the background.
	patience := longestRelease + time.Duration(size>>20)*time.Millisecond
	for ended := time.Now(); k.isShort() && time.Since(ended) < patience; {
		time.Sleep(time.Millisecond)
	}
}

// isHopeless reports whether no process is left of those before a kill, and there is still no room for one. Files in memory
// then hold the rest. Later processes do not count, or a client that kept retrying would have each of its commands killed for ever.
func (k *killer) isHopeless(before []*kernel.Task) bool {
	if survivor, _ := k.largest(before); survivor != nil {
		return false
	}
	for began := time.Now(); time.Since(began) < releaseTime; time.Sleep(shortestRelease) {
		if room, _ := k.measure(); room >= leastRoom || k.kernel.IsPaused() {
			return false
		}
	}
	return true
}

func (k *killer) kill(process *kernel.ThreadGroup) {
	_ = k.kernel.SendExternalSignalThreadGroup(process, kernel.SignalInfoPriv(linux.SIGKILL)) // It may have ended.
}

func residentBytes(task *kernel.Task) int64 {
	var memory *mm.MemoryManager
	if task.WithMuLocked(func(t *kernel.Task) { memory = t.MemoryManager() }); memory == nil {
		return 0
	}
	return int64(memory.ResidentSetSize())
}
