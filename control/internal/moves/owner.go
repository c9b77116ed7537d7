// Package moves gets a call to the host that owns a sandbox. If that host is lost or full, it first moves the sandbox to another.
package moves

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/directory"
	"github.com/rouse-proxy/rouse/control/internal/fleet"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Mover takes calls to the host that has a sandbox, and moves sandboxes between hosts.
type Mover struct {
	store     *store.Store
	fleet     *fleet.Fleet
	directory *directory.Directory
	log       *slog.Logger
}

// New returns a Mover.
func New(store *store.Store, fleet *fleet.Fleet, directory *directory.Directory, log *slog.Logger) *Mover {
	return &Mover{store, fleet, directory, log}
}

// Purpose says how much OnOwner may do to get a call through. Each value also allows all that the values before it do.
type Purpose int

// The purposes of a call.
const (
	ToRead     Purpose = iota // follow a sandbox that has moved
	ToUse                     // move it off a lost host, if its replica is current
	ToWake                    // move it off a full host
	ToRollBack                // use a replica that is out of date
)

const (
	// maxFollows and followPause let a call wait out the report of a move that another edge has made.
	maxFollows  = 10
	followPause = 50 * time.Millisecond
)

// HostCall is one call about a sandbox.
type HostCall func(*hostapi.Client) (sandbox.Report, error)

// OnOwner is like OnHost, but follows a sandbox that has moved, and moves the sandbox first if why
// allows and its host is lost or full.
func (s *Mover) OnOwner(ctx context.Context, record sandbox.Record, why Purpose, call HostCall) (sandbox.Report, error) {
	for follows := 0; ; follows++ {
		report, err := s.OnHost(ctx, record, call)
		lost, gone := sandbox.Is(err, sandbox.CodeHostLost), sandbox.Is(err, sandbox.CodeMoving)
		full := why >= ToWake && sandbox.Is(err, sandbox.CodeHostFull)
		if follows == maxFollows || !lost && !gone && !full && !sandbox.Is(err, sandbox.CodeHostUnavailable) {
			return report, err
		}
		latest, moveErr := s.directory.Locate(ctx, record.ID)
		switch {
		case moveErr != nil:
		case latest.Host != record.Host:
		case full:
			if moveErr = s.Move(ctx, latest, hostapi.Evict{}); moveErr != nil && !sandbox.Is(moveErr, sandbox.CodeMoving) {
				return report, sandbox.Errorf(sandbox.CodeHostFull, "%s, and it cannot move: %s", sandbox.ProblemFor(err, "").Detail, sandbox.ProblemFor(moveErr, "").Detail)
			}
		case gone && latest.ReplicatedAt.IsZero():
			return report, sandbox.NotFound() // A sandbox with no replica cannot have moved.
		case !lost && !gone || latest.ReplicatedAt.IsZero() || lost && why == ToRead:
			return report, err
		case gone && follows < 2:
			moveErr = err // Its new owner is most likely about to report it.
		default:
			moveErr = s.rescue(ctx, latest, why == ToRollBack)
		}
		if sandbox.Is(moveErr, sandbox.CodeMoving) {
			time.Sleep(followPause)
		} else if moveErr != nil {
			return report, moveErr
		}
		if record, err = s.directory.Locate(ctx, record.ID); err != nil {
			return report, err
		}
	}
}

// reachOwner returns the client for a sandbox's host. For a paused sandbox it uses the latest listing of hosts,
// because a look-up in Redis would be a tenth of the wake's time. If the sandbox has moved meanwhile, Redis still
// refuses the host's report afterwards.
func (s *Mover) reachOwner(ctx context.Context, record sandbox.Record) (*hostapi.Client, error) {
	if record.State == sandbox.Paused {
		if host, ok := s.fleet.RecentlyAlive(record.Host); ok {
			return s.fleet.Client(host), nil
		}
	}
	return s.fleet.Reach(ctx, record.Host)
}

// OnHost makes a call to the host that a record names, and stores the report that comes back.
func (s *Mover) OnHost(ctx context.Context, record sandbox.Record, call HostCall) (sandbox.Report, error) {
	host, err := s.reachOwner(ctx, record)
	if err != nil {
		return sandbox.Report{}, err
	}
	report, err := call(host)
	if sandbox.Is(err, sandbox.CodeFailed) || sandbox.Is(err, sandbox.CodeSleepFailed) || sandbox.Is(err, sandbox.CodeSnapshotFailed) || sandbox.Is(err, sandbox.CodeInterrupted) {
		// These failures change the record, and the caller's next read should show it.
		if inspection, err := host.Inspect(ctx, record.ID); err == nil {
			_, _ = s.store.Put(ctx, inspection.Report) // The next heartbeat carries it too.
		}
	}
	if err != nil {
		return report, err
	}
	// The host has made the change, so the caller is told of success even if the write to Redis fails. The next
	// heartbeat brings Redis up to date.
	if idle, err := s.putAll(context.WithoutCancel(ctx), report); err == nil {
		report.Idle = idle
	} else if errors.Is(err, store.ErrOverruled) {
		return report, err
	}
	return report, nil
}

func (s *Mover) putAll(ctx context.Context, report sandbox.Report) (time.Duration, error) {
	for _, fork := range report.Forks {
		if _, err := s.putAll(ctx, fork); err != nil && !errors.Is(err, store.ErrOverruled) {
			return 0, err
		}
	}
	return s.store.Put(ctx, report)
}
