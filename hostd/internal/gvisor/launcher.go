package gvisor

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// launcher is a rouse-runsc process that waits for its command line. Starting it ahead of need spares a
// wake the loading of runsc and the kernel's slow move into a cgroup. A launcher that has not been given a
// command line ends with the daemon.
type launcher struct {
	cmd   *exec.Cmd
	stdin io.WriteCloser
	ended chan struct{}
	err   error // set before ended is closed
}

// startLauncher starts a launcher, and passes it files as its descriptors from 3 on.
func (r *Runtime) startLauncher(files ...*os.File) (*launcher, error) {
	l := &launcher{cmd: exec.Command(r.runsc, "await"), ended: make(chan struct{})}
	// Standard output stays /dev/null: the guest inherits it, and could fill a file.
	l.cmd.Env, l.cmd.ExtraFiles = []string{"PATH=" + os.Getenv("PATH"), "GVISOR_SIDECAR_BINARIES_DIR=" + r.sidecars()}, files
	// A session of its own keeps a Ctrl-C at the daemon's terminal from reaching the launcher.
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
	return l, nil
}

// takeLauncher returns a launcher, on which the caller must call discard.
func (r *Runtime) takeLauncher() (*launcher, error) {
	l, err := r.launchers.Take()
	if err == nil && l.hasEnded() {
		return r.startLauncher()
	}
	return l, err
}

func (l *launcher) pid() int { return l.cmd.Process.Pid }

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
	if err := json.NewEncoder(l.stdin).Encode(args); err != nil {
		return err
	}
	_ = l.stdin.Close() // Wait has closed it if the command has ended already.
	select {
	case <-l.ended:
		return l.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// discard ends the launcher, if there is one.
func (l *launcher) discard() {
	if l != nil && !l.hasEnded() {
		_ = syscall.Kill(-l.pid(), syscall.SIGKILL)
		<-l.ended
	}
}
