package gvisor

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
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

// launchers keeps one launcher ready.
type launchers struct {
	program, sidecars string
	// prefix starts the names of their cgroups.
	prefix string

	mu     sync.Mutex // guards all below
	spare  *launcher
	refill *time.Timer
	closed bool
}

// refillDelay keeps the start of the next spare out of the wake that took the last.
const refillDelay = 250 * time.Millisecond

func newLaunchers(program, sidecars, prefix string) *launchers {
	ls := &launchers{program: program, sidecars: sidecars, prefix: prefix}
	ls.refill = time.AfterFunc(0, func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		if ls.spare == nil && !ls.closed {
			ls.spare, _ = ls.start() // take tries again, and has a caller to tell.
		}
	})
	return ls
}

func (ls *launchers) start() (*launcher, error) {
	l := &launcher{cmd: exec.Command(ls.program, "await"), ended: make(chan struct{}), group: cgroup.Named(ls.prefix + rand.Text()[:10])}
	// Standard output stays /dev/null: the guest inherits it, and could fill a file.
	l.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GVISOR_SIDECAR_BINARIES_DIR=" + ls.sidecars}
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
	if err := cmp.Or(l.group.Create(maxTasks), l.group.Add(l.cmd.Process.Pid)); err != nil {
		l.discard()
		return nil, err
	}
	return l, nil
}

// take returns a launcher, on which the caller must call discard.
func (ls *launchers) take() (*launcher, error) {
	ls.mu.Lock()
	l := ls.spare
	ls.spare = nil
	ls.refill.Reset(refillDelay)
	ls.mu.Unlock()
	if l != nil && !l.hasEnded() {
		return l, nil
	} else if l != nil {
		l.discard()
	}
	return ls.start()
}

func (ls *launchers) close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.closed = true
	if ls.refill.Stop(); ls.spare != nil {
		ls.spare.discard()
	}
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
