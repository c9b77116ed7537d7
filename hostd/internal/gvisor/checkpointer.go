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

// checkpoint has runsc write the machine's memory. The runsc process is recorded in checkpointerFile and not put in the
// machine's cgroup, because moving a process to a cgroup takes as long as the checkpoint itself.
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

// endCheckpointer ends a runsc that a killed daemon left taking a snapshot. It could otherwise write into
// the folder of the next snapshot.
func (p place) endCheckpointer(ctx context.Context) error {
	text, err := os.ReadFile(p.Path(checkpointerFile))
	if err != nil {
		return nil //nolint:nilerr // Usually there is no such file.
	}
	var pid int
	var startTime string
	_, _ = fmt.Sscan(string(text), &pid, &startTime) // If the file has no start time, the process is found in the cgroup.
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
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // The file is gone once the process is reaped.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) < 20 || fields[0] == "Z" {
		return ""
	}
	return fields[19]
}
