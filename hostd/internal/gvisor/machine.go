package gvisor

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/cell"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
)

// sentry is a running gVisor sandbox.
type sentry struct {
	*cell.Process
	place      place
	configured bool
	boost      *time.Timer
	// raised means that a snapshot may have left the machine's CPU and memory limits raised.
	raised bool
}

// attach finds the machine, and lowers its CPU limit to the normal one after boost. boost is 0 for a machine
// that an earlier daemon started.
func (p place) attach(boost time.Duration, configured bool) (*sentry, error) {
	process, err := p.Attach()
	if process == nil {
		return nil, err
	}
	s := &sentry{Process: process, place: p, configured: configured, raised: boost == 0}
	s.boost = time.AfterFunc(boost, s.limitCPU)
	return s, nil
}

func (s *sentry) limitCPU() {
	_ = s.Group.LimitCPU(s.Guest.CPU) // Start has set a limit, so this fails only if the group is gone.
}

// gVisor counts pauses, and panics on one resume too many. The marker, pausedFile, is therefore made after a pause and
// removed before a resume. If the daemon dies in between, the next one calls repairPauseMarker.

// repairPauseMarker writes the marker if the guest is frozen. A sentry of the first release does not report whether it is
// frozen, so its marker is left as it is.
func (s *sentry) repairPauseMarker(ctx context.Context) error {
	state, err := s.state(ctx)
	if state["frozen"] == 0 {
		return err
	}
	return os.WriteFile(s.Path(pausedFile), nil, 0o600)
}

func (s *sentry) Paused() bool {
	_, err := os.Stat(s.Path(pausedFile))
	return err == nil
}

func (s *sentry) Pause(ctx context.Context) error {
	if s.Paused() {
		return nil
	}
	return s.control(ctx, call{method: "containerManager.Pause", sent: func() error { return os.WriteFile(s.Path(pausedFile), nil, 0o600) }})
}

func (s *sentry) Resume(ctx context.Context) error {
	if err := os.Remove(s.Path(pausedFile)); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if s.raised {
		s.limitCPU()
	}
	err := s.control(ctx, call{method: "containerManager.Resume"})
	if s.raised {
		err = errors.Join(err, s.Group.LimitMemory(s.Guest.MemoryMB+overshootMB))
		s.raised = err != nil
	}
	return err
}

func (s *sentry) Snapshot(ctx context.Context, image string) error {
	if err := s.checkSavable(ctx); err != nil {
		return err
	}
	s.boost.Stop()
	s.raised = true
	if err := errors.Join(s.MakeRoomForSnapshot(), s.Group.LimitCPU(s.place.boostedCPU())); err != nil {
		return err
	}
	if err := s.place.checkpoint(ctx, image); err != nil {
		return err
	}
	return s.SaveLookups(image)
}

// heapPerDeletedByte is the memory that the sentry takes, in a checkpoint and again in the restore, for each byte of an open deleted file.
const heapPerDeletedByte = 32

// checkSavable refuses a frozen guest whose checkpoint would lose a write, crash gVisor or run out of memory.
func (s *sentry) checkSavable(ctx context.Context) error {
	state, err := s.state(ctx)
	// Small deleted files are common, and must not keep a guest near its memory limit from sleeping.
	room := max(int64(s.Guest.MemoryMB)<<20-s.Usage().RSSBytes, 8<<20)
	switch {
	case state["deleted_linked_files"] > 0:
		return machine.Unsavable("a process has a file open under a name that is deleted, and gVisor would cut it off from its other hard links")
	case state["deleted_special_files"] > 0:
		return machine.Unsavable("a process has a deleted FIFO or other special file open, which gVisor cannot save")
	case state["deleted_bytes"] > room/heapPerDeletedByte:
		return machine.Unsavable("its processes have deleted files open that are too large for gVisor to save within memory_mb")
	}
	return err
}

func (s *sentry) Throttle(_ context.Context, rates sandbox.Rates) error {
	var mounted unix.Stat_t
	if err := unix.Stat(s.Path(diskMount), &mounted); err != nil {
		return err
	}
	return errors.Join(s.Group.LimitDisk(mounted.Dev, rates.DiskMBPerSecond<<20, rates.DiskIOPS), network.LimitVeth(s.Dir, rates.NetworkMBPerSecond<<20))
}

func (s *sentry) Ping(ctx context.Context) error {
	s.limitCPU() // A service manager may have turned the controller off.
	return s.control(ctx, call{method: "Usage.Collect"})
}

func (s *sentry) ImageSize() int64 { return s.Group.SharedMemory() }

func (s *sentry) Sync() error { return disk.Sync(s.Path(diskMount)) }

func (s *sentry) Configured() bool { return s.configured }

func (s *sentry) Detach() {
	if s.boost.Stop() {
		s.limitCPU()
	}
	s.Process.Detach()
}
