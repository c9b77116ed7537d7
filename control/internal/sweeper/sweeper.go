// Package sweeper is an edge's work in the background: it prompts hosts when clocks are due, fails the
// sandboxes of lost hosts, empties draining hosts, and moves earlier events out of Redis.
package sweeper

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/directory"
	"github.com/rouse-proxy/rouse/control/internal/fleet"
	"github.com/rouse-proxy/rouse/control/internal/lifecycle"
	"github.com/rouse-proxy/rouse/control/internal/moves"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Sweeper takes due sandboxes from Redis and prompts their hosts. It also watches for hosts that are lost or draining.
type Sweeper struct {
	store     *store.Store
	fleet     *fleet.Fleet
	directory *directory.Directory
	mover     *moves.Mover
	deleter   *lifecycle.Deleter
	log       *slog.Logger
	draining  sync.Map // the IDs of the hosts that this edge is draining
	lag       atomic.Int64
}

// New returns a Sweeper, which does nothing until Sweep is called.
func New(store *store.Store, fleet *fleet.Fleet, directory *directory.Directory, mover *moves.Mover, deleter *lifecycle.Deleter, log *slog.Logger) *Sweeper {
	return &Sweeper{store: store, fleet: fleet, directory: directory, mover: mover, deleter: deleter, log: log}
}

const (
	sweepPeriod = 100 * time.Millisecond
	// maxSweeping bounds the calls that one edge has open at hosts for due sandboxes.
	maxSweeping = 256
	// expireWait bounds the sweeper's wait for a slow transition. The transition itself goes on.
	expireWait = time.Minute
)

// Sweep prompts hosts when their sandboxes' clocks are due, and watches the hosts, until ctx ends.
// Every edge sweeps; Redis hands each due sandbox to one of them.
func (s *Sweeper) Sweep(ctx context.Context) {
	var calls sync.WaitGroup
	defer calls.Wait()
	calls.Go(func() { s.watch(ctx) })
	calls.Go(func() { s.keepThinning(ctx) })
	slots := make(chan struct{}, maxSweeping)
	ticker := time.NewTicker(sweepPeriod)
	defer ticker.Stop()
	for down := false; ; {
		due, err := s.store.Due(ctx, maxSweeping-len(slots))
		if ctx.Err() != nil {
			return
		}
		if err != nil && !down {
			s.log.Error("clocks are stopped until Redis answers", "error", err)
		} else if err == nil && down {
			s.log.Info("Redis answers again")
		}
		down = err != nil
		s.lag.Store(int64(due.Lag))
		for _, id := range due.IDs {
			slots <- struct{}{}
			calls.Go(func() {
				defer func() { <-slots }()
				// A failure needs no handling: the sandbox comes due again shortly.
				if err := s.sweep(ctx, id, due.SinceOutage); err != nil {
					s.log.Debug("could not sweep a sandbox", "sandbox", id, "error", err)
				}
			})
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (s *Sweeper) sweep(ctx context.Context, id uuid.UUID, sinceOutage time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, expireWait)
	defer cancel()
	record, err := s.store.Get(ctx, id)
	switch {
	case sandbox.Is(err, sandbox.CodeNotFound):
		return s.store.Unschedule(ctx, id) // A missing record is never a reason to touch the sandbox.
	case err != nil:
		return err
	case record.State == sandbox.Deleted:
		if acknowledged, err := s.store.Purge(ctx, record); acknowledged || err != nil {
			return err
		}
		if err := s.deleter.DeleteOnHost(ctx, record, record.DeletedReason); !sandbox.Is(err, sandbox.CodeHostLost) {
			return err
		}
		return s.store.Postpone(ctx, record, s.store.Lease)
	}
	// Looking for the owner also finishes a move that was cut short.
	why, untilRun := moves.ToRead, time.Hour
	if next := record.NextRun(); !next.IsZero() && record.Persistent {
		// A scheduled run wakes the sandbox as a request would, on another host if need be.
		if untilRun = min(time.Until(next), untilRun); untilRun <= 0 {
			why, untilRun = moves.ToWake, s.store.Lease
		}
	}
	_, err = s.mover.OnOwner(ctx, record, why, func(host *hostapi.Client) (sandbox.Report, error) {
		return host.Expire(ctx, id, hostapi.Expire{Calm: sinceOutage})
	})
	lost := sandbox.Is(err, sandbox.CodeHostLost) || sandbox.Is(err, sandbox.CodeNeedsRollback)
	switch left := time.Until(record.DeadlineAt); {
	case !lost && !sandbox.Is(err, sandbox.CodeNotFound) && !sandbox.Is(err, sandbox.CodeFailed):
		return err
	case record.State == sandbox.Creating:
		record.LastError = "the create was interrupted"
		return s.deleter.Delete(ctx, record, sandbox.DeletedCreateFailed)
	case !lost:
		return s.store.Unschedule(ctx, id)
	case record.DeadlineAt.IsZero():
		return s.store.Postpone(ctx, record, untilRun) // Only its host can tell whether it is idle.
	case left > 0:
		return s.store.Postpone(ctx, record, min(left, untilRun))
	default:
		return s.deleter.Delete(ctx, record, sandbox.DeletedByDeadline)
	}
}

// SweeperLag returns how long the most overdue sandbox had been due at this edge's last sweep.
func (s *Sweeper) SweeperLag() time.Duration { return time.Duration(s.lag.Load()) }
