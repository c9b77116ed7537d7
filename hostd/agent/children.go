package agent

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// children starts processes and reaps them. As the guest's init the agent
// inherits every orphan and has to wait for any child, which would steal the
// exit statuses that os/exec waits for.
type children struct {
	// mu guards the fields below. It is held from fork until the child is
	// listed, and while reaping, so no exit status is missed.
	mu      sync.Mutex
	waiting map[int]chan<- int
	closing bool
	none    chan struct{} // signalled when no child is left
}

var errStopping = errors.New("the sandbox is stopping")

func newChildren() *children {
	return &children{waiting: map[int]chan<- int{}, none: make(chan struct{}, 1)}
}

// watch reaps children for the life of the process, those that have already ended included.
func (c *children) watch() {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	for ; ; <-exits {
		c.reap()
	}
}

// start returns the child's pid and a channel that gets its exit code.
func (c *children) start(path string, argv []string, attr *syscall.ProcAttr) (int, <-chan int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		return 0, nil, errStopping
	}
	pid, err := syscall.ForkExec(path, argv, attr)
	if err != nil {
		return 0, nil, err
	}
	exit := make(chan int, 1)
	c.waiting[pid] = exit
	return pid, exit, nil
}

func (c *children) reap() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.ECHILD) && c.closing {
			select {
			case c.none <- struct{}{}:
			default:
			}
		}
		if pid <= 0 {
			return
		}
		if exit, ok := c.waiting[pid]; ok {
			delete(c.waiting, pid)
			if status.Signaled() {
				exit <- 128 + int(status.Signal())
			} else {
				exit <- status.ExitStatus()
			}
		}
	}
}

func (c *children) refuseNew() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closing = true
}

// areClosing reports whether the guest is shutting down, and so has signalled every process.
func (c *children) areClosing() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closing
}

// awaitNone waits, after refuseNew, until every child has ended or ctx has.
func (c *children) awaitNone(ctx context.Context) {
	c.reap()
	select {
	case <-c.none:
	case <-ctx.Done():
	}
}
