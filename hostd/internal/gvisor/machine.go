package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
)

// sentry is a running gVisor sandbox.
type sentry struct {
	place
	process    *os.File // a pidfd: a dead sandbox sends no reset, so its process is watched
	gateway    *network.Namespace
	configured bool
	boost      *time.Timer
}

// attach finds the machine, and limits its CPU once boost has passed.
func (p place) attach(boost time.Duration, configured bool) (machine.Machine, error) {
	text, _ := os.ReadFile(p.path(pidFile))
	pid, _ := strconv.Atoi(string(text))
	pidfd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("watch the sandbox's process: %w", err)
	}
	process := os.NewFile(uintptr(pidfd), "sentry")
	// The cgroup tells the sandbox from a stranger that has been given its pid.
	if !slices.Contains(p.group.Pids(), pid) {
		return nil, process.Close()
	}
	gateway, err := network.Open(p.path(gatewayNet))
	if err != nil {
		return nil, errors.Join(err, process.Close())
	}
	s := &sentry{place: p, process: process, gateway: gateway, configured: configured}
	s.boost = time.AfterFunc(boost, s.limitCPU)
	return s, nil
}

func (s *sentry) limitCPU() {
	_ = s.group.LimitCPU(s.guest.CPU) // prepare has set a limit, so this fails only if the group is gone.
}

// gVisor counts pauses, cannot be asked for the count, and panics on one resume
// too many. The marker is therefore made after a pause and removed before a
// resume: if the daemon dies in between, the next one never resumes wrongly.

func (s *sentry) Paused() bool {
	_, err := os.Stat(s.path(pausedFile))
	return err == nil
}

func (s *sentry) Pause(ctx context.Context) error {
	if s.Paused() {
		return nil
	}
	return s.control(ctx, "containerManager.Pause", func() error { return os.WriteFile(s.path(pausedFile), nil, 0o600) })
}

func (s *sentry) Resume(ctx context.Context) error {
	if err := os.Remove(s.path(pausedFile)); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	s.limitCPU()
	return errors.Join(s.control(ctx, "containerManager.Resume", func() error { return nil }), s.group.LimitMemory(s.guest.MemoryMB))
}

// control makes a call on the sentry's control socket, which is ten times
// quicker than the runsc command. sent runs once the call is on its way.
func (s *sentry) control(ctx context.Context, method string, sent func() error) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", s.path("runsc-"+container+".sock"))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := fmt.Fprintf(conn, `{"method":%q,"arg":{}}`, method); err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	var result struct {
		Success bool
		Err     string
	}
	if err := errors.Join(sent(), json.NewDecoder(conn).Decode(&result)); err != nil {
		return fmt.Errorf("%s: %w", method, errors.Join(context.Cause(ctx), err))
	}
	if !result.Success {
		return fmt.Errorf("%s: %s", method, result.Err)
	}
	return nil
}

// snapshotHeadroomMB is added to the memory limit while an image is written.
const snapshotHeadroomMB = 256

func (s *sentry) Snapshot(ctx context.Context, image string) error {
	// The image's dirty pages and the sentry's work count against the cgroup,
	// and would get a guest that is near its limit killed. The guest is frozen,
	// so it cannot use the extra room, and Resume takes that back.
	s.boost.Stop()
	if err := errors.Join(s.group.LimitMemory(2*s.guest.MemoryMB+snapshotHeadroomMB), s.group.LimitCPU(s.boostedCPU())); err != nil {
		return err
	}
	l, err := s.runtime.launchers.take()
	if err != nil {
		return err
	}
	defer l.discard()
	// In the machine's cgroup it ends with the machine, even if this daemon does not.
	if err := s.group.Add(l.cmd.Process.Pid); err != nil {
		return err
	}
	// Without --leave-running, a checkpoint that fails kills the sandbox.
	return s.runsc(ctx, l, "checkpoint", "--leave-running", "--compression=none", "--image-path", image)
}

func (s *sentry) ImageSize() int64 { return s.group.SharedMemory() }

func (s *sentry) Sync() error { return disk.Sync(s.path(diskMount)) }

func (s *sentry) Dial(ctx context.Context, port int) (net.Conn, error) {
	return s.gateway.DialGuest(ctx, port)
}

func (s *sentry) Configured() bool { return s.configured }

func (s *sentry) IP() string { return network.GuestIP }

func (s *sentry) Wait() error {
	raw, err := s.process.SyscallConn()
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
	case s.group.OutOfMemory():
		return fmt.Errorf("it ran out of memory (memory_mb is %d)", s.guest.MemoryMB)
	}
	return errors.New("its process ended")
}

func (s *sentry) Detach() {
	if s.boost.Stop() {
		s.limitCPU()
	}
	_ = s.process.Close()
	_ = s.gateway.Close()
}
