package agent

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// memoryKillOption is an option of prctl that only rouse-runsc knows; see memory.go there.
const memoryKillOption = 0x524f5553

// gvisorMemoryKill returns the time of the latest kill for lack of memory, or 0. ok is false on a Linux kernel.
func gvisorMemoryKill() (latest uint64, ok bool) {
	result, err := unix.PrctlRetInt(memoryKillOption, 0, 0, 0, 0)
	return uint64(result), err == nil
}

// lastMemoryKill returns a number that grows whenever the kernel kills a process for lack of memory.
func lastMemoryKill() uint64 {
	if latest, ok := gvisorMemoryKill(); ok {
		return latest
	}
	vmstat, _ := os.ReadFile("/proc/vmstat")
	fields := append(strings.Fields(string(vmstat)), "oom_kill", "")
	count, _ := strconv.ParseUint(fields[slices.Index(fields, "oom_kill")+1], 10, 64) // A kernel with no count has killed nothing.
	return count
}

// ranOutOfMemory reports whether a command that has ended failed, and the kernel killed a process for memory while it ran.
func (p *process) ranOutOfMemory(exitCode int) bool {
	return exitCode != 0 && lastMemoryKill() > p.earlierKill
}
