package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/hostd/internal/cgroup"
)

// launcher is a rouse-runsc process that waits for its command line. It sits in
// a new cgroup, which a machine that it starts takes over. Starting it ahead of
// need spares a wake the loading of runsc and the kernel's slow move into a cgroup.
type launcher struct {
	cmd   *exec.Cmd
	group cgroup.Group
	stdin io.WriteCloser
	ended chan struct{}
	err   error // set before ended is closed
}

func (r *Runtime) startLauncher() (*launcher, error) {
	l := &launcher{cmd: exec.Command(r.runsc, "await"), ended: make(chan struct{})}
	// Standard output stays /dev/null: the guest inherits it, and could fill a file.
	l.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GVISOR_SIDECAR_BINARIES_DIR=" + r.sidecars()}
	// Its own session keeps a Ctrl-C at the daemon's terminal from reaching it.
	l.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var err error
	if l.stdin, err = l.cmd.StdinPipe(); err == nil {
		err = l.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(l.ended)
		l.err = l.cmd.Wait()
	}()
	if l.group, err = r.NewGroup(); err == nil {
		err = l.group.Add(l.cmd.Process.Pid)
	}
	if err != nil {
		l.discard()
		return nil, err
	}
	return l, nil
}

// takeLauncher returns a launcher, on which the caller must call discard.
func (r *Runtime) takeLauncher() (*launcher, error) {
	l, err := r.launchers.Take()
	if err == nil && l.hasEnded() {
		l.discard()
		return r.startLauncher()
	}
	return l, err
}

func (l *launcher) hasEnded() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}

// run gives the launcher its arguments and waits for it to exit.
func (l *launcher) run(ctx context.Context, args []string) error {
	if err := errors.Join(json.NewEncoder(l.stdin).Encode(args), l.stdin.Close()); err != nil {
		return err
	}
	select {
	case <-l.ended:
		return l.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// discard ends the launcher, and removes its cgroup unless a machine has taken it over.
func (l *launcher) discard() {
	if !l.hasEnded() {
		_ = syscall.Kill(-l.cmd.Process.Pid, syscall.SIGKILL)
		<-l.ended
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = l.group.Destroy(ctx) // The next daemon removes what is left.
}
