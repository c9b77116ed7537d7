package agent

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// markEnv is in the environment of every command. With it the agent finds the descendants that have left their
// session and been orphaned, as daemons do.
const markEnv = "SANDBOX_COMMAND_ID"

// tree returns the live processes that descend from the command, which may itself have ended. It calls onFind for each as soon as it is found.
func (p *process) tree(onFind func(pid int)) map[int]bool {
	const rounds = 100
	found := map[int]bool{}
	for before, round := -1, 0; len(found) > before && round < rounds; round++ {
		before = len(found)
		dirs, _ := filepath.Glob("/proc/[0-9]*") // The pattern is well formed.
		for _, dir := range dirs {
			if pid, _ := strconv.Atoi(filepath.Base(dir)); pid > 1 && !found[pid] && p.owns(dir, found) {
				found[pid] = true
				onFind(pid)
			}
		}
	}
	return found
}

func (p *process) hasTree() bool { return len(p.tree(func(int) {})) > 0 }

// killTree kills the command and all that descends from it.
func (p *process) killTree() {
	// Stopping the processes first keeps them from forking faster than they are found, and from orphaning their children.
	p.signal(syscall.SIGSTOP)
	found := p.tree(func(pid int) { _ = syscall.Kill(pid, syscall.SIGSTOP) }) // It may have ended.
	p.signal(syscall.SIGKILL)
	for pid := range found {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// endTree ends what a command has left running, and returns when it is gone. Each process gets SIGTERM
// unless signalled says that its process group has had one, because many programs take a second SIGTERM as
// the order to quit without saving.
func (p *process) endTree(grace time.Duration, signalled func(group int) bool) {
	left := p.tree(func(int) {})
	for pid := range left {
		// Only the topmost processes are signalled. Each is expected to end its own children.
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		parent, _ := parseStat(string(stat))
		if group, err := syscall.Getpgid(pid); err == nil && !left[parent] && !signalled(group) {
			_ = syscall.Kill(pid, syscall.SIGTERM) // It may have ended.
		}
	}
	// A killed process holds its ports a moment longer.
	for began := time.Now(); len(left) > 0 && time.Since(began) < grace+sandbox.DefaultStopTimeout; left = p.tree(func(int) {}) {
		if time.Since(began) > grace {
			p.killTree()
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (p *process) owns(dir string, found map[int]bool) bool {
	stat, _ := os.ReadFile(dir + "/stat") // A process that has ended matches nothing.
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
