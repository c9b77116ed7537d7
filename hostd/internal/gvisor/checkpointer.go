package gvisor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// checkpoint has runsc write the machine's memory. That process is known by checkpointerFile
// and not by the machine's cgroup, because the kernel takes as long to move it there as the checkpoint takes.
func (p place) checkpoint(ctx context.Context, image string) error {
	l, err := p.runtime.takeLauncher()
	if err != nil {
		return err
	}
	defer os.Remove(p.Path(checkpointerFile))
	defer l.discard()
	if err := os.WriteFile(p.Path(checkpointerFile), fmt.Appendln(nil, l.pid(), startTimeOf(l.pid())), 0o600); err != nil {
		return err
	}
	// Without --leave-running, a checkpoint that fails kills the sandbox.
	return p.runsc(ctx, l, "checkpoint", "--leave-running", "--compression=none", "--image-path", image)
}

// endCheckpointer ends a runsc that a killed daemon left taking a snapshot. It
// could otherwise write into the folder of the next one.
func (p place) endCheckpointer(ctx context.Context) error {
	text, err := os.ReadFile(p.Path(checkpointerFile))
	if err != nil {
		return nil //nolint:nilerr // Mostly there is none.
	}
	var pid int
	var startTime string
	_, _ = fmt.Sscan(string(text), &pid, &startTime) // With no startTime, it is in the cgroup.
	for startTime != "" && startTimeOf(pid) == startTime || slices.Contains(p.Group.Pids(), pid) {
		if ctx.Err() != nil {
			return fmt.Errorf("end an earlier checkpoint: %w", context.Cause(ctx))
		}
		if syscall.Kill(-pid, syscall.SIGKILL) != nil {
			break // It has just ended.
		}
		time.Sleep(time.Millisecond)
	}
	return os.RemoveAll(p.Path(checkpointerFile))
}

// startTimeOf returns the start time that tells a process from a later one with its ID, or "" if it has ended.
func startTimeOf(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // It is gone once the process is reaped.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) < 20 || fields[0] == "Z" {
		return ""
	}
	return fields[19]
}
