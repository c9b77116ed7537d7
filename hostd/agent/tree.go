package agent

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// markEnv is in the environment of every command. It finds the descendants
// that have left their session and been orphaned, as daemons do.
const markEnv = "SANDBOX_COMMAND_ID"

// killTree kills the command and all that descends from it.
func (p *process) killTree() {
	// Stopping them first keeps them from forking faster than they are found, and from orphaning their children.
	const rounds = 100
	p.signal(syscall.SIGSTOP)
	found := map[int]bool{p.pid: true}
	for range rounds {
		before := len(found)
		dirs, _ := filepath.Glob("/proc/[0-9]*") // The pattern is well formed.
		for _, dir := range dirs {
			if pid, _ := strconv.Atoi(filepath.Base(dir)); pid > 1 && !found[pid] && p.owns(dir, found) {
				found[pid] = true
				_ = syscall.Kill(pid, syscall.SIGSTOP) // It may have ended.
			}
		}
		if len(found) == before {
			break
		}
	}
	p.signal(syscall.SIGKILL)
	for pid := range found {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

func (p *process) owns(dir string, found map[int]bool) bool {
	stat, _ := os.ReadFile(dir + "/stat") // A process that has ended is nobody's.
	if parent, session := parseStat(string(stat)); found[parent] || session == p.pid {
		return true
	}
	environ, _ := os.ReadFile(dir + "/environ")
	return bytes.Contains(environ, []byte(markEnv+"="+p.mark))
}

// parseStat reads the format of /proc/PID/stat, in which the program's name can hold any character.
func parseStat(stat string) (parent, session int) {
	if fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(fields) > 3 {
		parent, _ = strconv.Atoi(fields[1])
		session, _ = strconv.Atoi(fields[3])
	}
	return parent, session
}

// memoryKills returns the kernel's count of processes killed for lack of memory. gVisor kills none, and has no count.
func memoryKills() string {
	vmstat, _ := os.ReadFile("/proc/vmstat")
	fields := append(strings.Fields(string(vmstat)), "oom_kill", "")
	return fields[slices.Index(fields, "oom_kill")+1]
}
