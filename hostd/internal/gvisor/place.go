package gvisor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/cgroup"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
)

// The entries of a machine's run folder. A daemon attaches to machines that
// the previous release started, so these names stay.
const (
	diskMount  = "disk"
	rootMount  = "rootfs"
	guestNet   = "guest.net"
	gatewayNet = "gateway.net"
	groupLink  = "cgroup" // a link whose target is the name, since that is written in one step
	pidFile    = "pid"
	pausedFile = "paused"
	logFile    = "runsc.log"

	// Each machine has its own runsc root, so one container name serves for all.
	container = "guest"
)

// place is where one guest's machine lives: its run folder and its cgroup.
type place struct {
	runtime *Runtime
	guest   machine.Guest
	dir     string
	group   cgroup.Group // zero until the machine has one
}

func (r *Runtime) place(guest machine.Guest) place {
	p := place{runtime: r, guest: guest, dir: filepath.Join(r.runDir, guest.ID.String())}
	if name, err := os.Readlink(p.path(groupLink)); err == nil {
		p.group = cgroup.Named(name)
	}
	return p
}

func (p place) path(names ...string) string { return filepath.Join(p.dir, filepath.Join(names...)) }

func (p place) image() string { return filepath.Join(p.guest.Dir, "disk.img") }

// boostedCPU is the limit while the runtime itself is at work, in a start or a snapshot.
func (p place) boostedCPU() float64 { return p.guest.CPU + 2 }

// runsc has l run one runsc command on the machine.
func (p place) runsc(ctx context.Context, l *launcher, args ...string) error {
	if err := os.WriteFile(p.path(logFile), nil, 0o600); err != nil {
		return err
	}
	err := l.run(ctx, slices.Concat([]string{
		"--root=" + p.dir, "--log=" + p.path(logFile), "--platform=systrap", "--overlay2=none", "--ignore-cgroups",
		"--file-access-mounts=exclusive",
		// The agent's boot variables follow the sandbox's services, and mean nothing to a restore.
		"--restore-spec-validation=ignore",
		// The default leaves a mount behind.
		"--gofer-network-namespace=new",
		// The far ends of the guest's connections are gone after a restore.
		"--allow-live-tcp-migration=false",
	}, args, []string{container}))
	if err != nil {
		return fmt.Errorf("runsc %s: %s", args[0], cmp.Or(p.logTail(), err.Error()))
	}
	return nil
}

// logTail returns the start of the last error that runsc logged.
func (p place) logTail() string {
	log, err := os.Open(p.path(logFile))
	if err != nil {
		return ""
	}
	defer log.Close()
	data, _ := io.ReadAll(io.LimitReader(log, 64<<10))
	var last struct{ Msg string }
	for line := range bytes.Lines(data) {
		_ = json.Unmarshal(line, &last) // Other lines are not errors.
	}
	return fmt.Sprintf("%.400s", last.Msg)
}

// recordedPids returns the two processes that runsc leaves as orphans. They
// are no longer in the cgroup's list if they have ended on their own.
func (p place) recordedPids() []int {
	var state struct {
		GoferPid int
		Sandbox  struct{ Pid int }
	}
	data, _ := os.ReadFile(p.path(container + "_sandbox:" + container + ".state"))
	if json.Unmarshal(data, &state) != nil {
		return nil
	}
	return []int{state.GoferPid, state.Sandbox.Pid}
}

// reap collects those of the ended processes that were adopted by this one.
func reap(pids []int) {
	for _, pid := range pids {
		if pid > 0 {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
		}
	}
}
