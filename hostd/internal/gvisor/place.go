package gvisor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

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
	group   cgroup.Group
}

func (r *Runtime) place(guest machine.Guest) place {
	return place{
		runtime: r, guest: guest, dir: filepath.Join(r.runDir, guest.ID.String()),
		group: cgroup.Named("rouse-" + filepath.Base(r.runDir) + "-" + guest.ID.String()),
	}
}

func (p place) path(names ...string) string { return filepath.Join(p.dir, filepath.Join(names...)) }

func (p place) image() string { return filepath.Join(p.guest.Dir, "disk.img") }

// boostedCPU is the limit while the runtime itself is at work, in a start or a snapshot.
func (p place) boostedCPU() float64 { return p.guest.CPU + 2 }

// runsc runs one runsc command on the machine, inside its cgroup.
func (p place) runsc(ctx context.Context, args ...string) error {
	log, err := os.OpenFile(p.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, p.runtime.runsc, slices.Concat([]string{
		"--root=" + p.dir, "--log=" + log.Name(), "--platform=systrap", "--overlay2=none", "--ignore-cgroups",
		"--file-access-mounts=exclusive",
		// The agent's boot variables follow the sandbox's services, and mean nothing to a restore.
		"--restore-spec-validation=ignore",
		// The default leaves a mount behind.
		"--gofer-network-namespace=new",
		// The far ends of the guest's connections are gone after a restore.
		"--allow-live-tcp-migration=false",
	}, args, []string{container})...)
	// Standard output stays /dev/null: the guest inherits it, and could fill a file.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GVISOR_SIDECAR_BINARIES_DIR=" + p.runtime.sidecars()}
	// Its own session keeps a Ctrl-C at the daemon's terminal from reaching it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err = p.group.Start(cmd); err == nil {
		err = cmd.Wait()
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("runsc %s: %w", args[0], context.Cause(ctx))
	}
	return fmt.Errorf("runsc %s: %w: %s", args[0], err, p.logTail())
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
