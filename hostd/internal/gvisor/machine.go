package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/rouse-proxy/rouse/hostd/internal/cell"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
)

// sentry is a running gVisor sandbox.
type sentry struct {
	*cell.Process
	place      place
	configured bool
	boost      *time.Timer
	// raised means that a snapshot may have left its limits raised.
	raised bool
}

// attach finds the machine, and limits its CPU once boost has passed. That is 0 for one that an earlier daemon started.
func (p place) attach(boost time.Duration, configured bool) (machine.Machine, error) {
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

// gVisor counts pauses, cannot be asked for the count, and panics on one resume
// too many. The marker is therefore made after a pause and removed before a
// resume: if the daemon dies in between, the next one never resumes wrongly.

func (s *sentry) Paused() bool {
	_, err := os.Stat(s.Path(pausedFile))
	return err == nil
}

func (s *sentry) Pause(ctx context.Context) error {
	if s.Paused() {
		return nil
	}
	return s.control(ctx, "containerManager.Pause", func() error { return os.WriteFile(s.Path(pausedFile), nil, 0o600) })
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
	err := s.control(ctx, "containerManager.Resume", func() error { return nil })
	if s.raised {
		err = errors.Join(err, s.Group.LimitMemory(s.Guest.MemoryMB))
		s.raised = err != nil
	}
	return err
}

// control makes a call on the sentry's control socket, which is ten times
// quicker than the runsc command. sent runs once the call is on its way.
func (s *sentry) control(ctx context.Context, method string, sent func() error) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", s.Path("runsc-"+container+".sock"))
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

func (s *sentry) Snapshot(ctx context.Context, image string) error {
	s.boost.Stop()
	s.raised = true
	if err := errors.Join(s.MakeRoomForSnapshot(), s.Group.LimitCPU(s.place.boostedCPU())); err != nil {
		return err
	}
	return s.place.checkpoint(ctx, image)
}

func (s *sentry) Ping(ctx context.Context) error {
	return s.control(ctx, "Usage.Collect", func() error { return nil })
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
