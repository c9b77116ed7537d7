package cell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
)

// Process is a daemon's handle on a running machine. It has the methods of machine.Machine that every runtime shares.
type Process struct {
	*Cell
	pidfd *os.File // a dead machine sends no reset, so its process is watched
}

// Pid returns the ID of the machine's process, or 0.
func (c *Cell) Pid() int {
	text, _ := os.ReadFile(c.Path(PidFile)) // Missing until the machine has started.
	pid, _ := strconv.Atoi(string(text))
	return pid
}

// Attach returns the cell's machine, or nil if it is not running.
func (c *Cell) Attach() (*Process, error) {
	pid := c.Pid()
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("watch the sandbox's process: %w", err)
	}
	pidfd := os.NewFile(uintptr(fd), "machine")
	// The cgroup distinguishes the machine from an unrelated process that has reused its pid.
	if !slices.Contains(c.Group.Pids(), pid) {
		return nil, pidfd.Close()
	}
	if err := c.openGateway(true); err != nil {
		return nil, errors.Join(err, pidfd.Close())
	}
	return &Process{Cell: c, pidfd: pidfd}, nil
}

// Dial implements machine.Machine.
func (p *Process) Dial(ctx context.Context, port int) (net.Conn, error) {
	return p.gateway.Dial(ctx, port)
}

// IP implements machine.Machine.
func (p *Process) IP() string { return network.GuestIP }

// Usage implements machine.Machine.
func (p *Process) Usage() sandbox.Usage {
	bytes, cpu := p.Group.Usage()
	in, out := p.gateway.Traffic()
	return sandbox.Usage{RSSBytes: bytes, CPUSeconds: cpu.Seconds(), BytesIn: in, BytesOut: out}
}

// Wait implements machine.Machine.
func (p *Process) Wait() error {
	raw, err := p.pidfd.SyscallConn()
	if err != nil {
		return err
	}
	// A pidfd becomes readable when its process ends.
	err = raw.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready > 0
	})
	switch {
	case err != nil:
		return err
	case p.Group.OutOfMemory():
		return fmt.Errorf("it ran out of memory (memory_mb is %d)", p.Guest.MemoryMB)
	}
	return cmp.Or(p.PagerFailure(), errors.New("its process ended"))
}

// Detach implements machine.Machine.
func (p *Process) Detach() {
	_ = p.pidfd.Close()
	p.Disconnect()
}

// snapshotHeadroomMB is added to the memory limit while an image is written.
const snapshotHeadroomMB = 256

// MakeRoomForSnapshot raises the memory limit of a paused machine. The image's dirty pages count against its cgroup,
// and would get a guest that is near its limit killed. The guest is frozen, so it cannot use the extra memory; a
// resume must lower the limit again.
func (p *Process) MakeRoomForSnapshot() error {
	return p.Group.LimitMemory(2*p.Guest.MemoryMB + snapshotHeadroomMB)
}
