package control

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

const (
	sweepPeriod = 100 * time.Millisecond
	// maxSweeping bounds the calls that one edge has open at hosts for due sandboxes.
	maxSweeping = 256
	// expireWait ends the wait for a slow transition, not the transition.
	expireWait = time.Minute
)

// Sweep prompts hosts when their sandboxes' clocks are due, and watches the hosts, until ctx ends.
// Every edge sweeps; Redis hands each due sandbox to one of them.
func (s *Service) Sweep(ctx context.Context) {
	var calls sync.WaitGroup
	defer calls.Wait()
	calls.Go(func() { s.watch(ctx) })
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
				if err := s.sweep(ctx, id, due.Calm); err != nil {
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

func (s *Service) sweep(ctx context.Context, id uuid.UUID, calm time.Duration) error {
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
		if err := s.deleteOnHost(ctx, record, record.DeletedReason); !sandbox.Is(err, sandbox.CodeHostLost) {
			return err
		}
		return s.store.Postpone(ctx, record, s.store.Lease)
	}
	// Following it also finishes a move that was cut short.
	_, err = s.onOwner(ctx, record, toRead, func(host *hostapi.Client) (sandbox.Report, error) {
		return host.Expire(ctx, id, hostapi.Expire{Calm: calm})
	})
	lost := sandbox.Is(err, sandbox.CodeHostLost)
	switch left := time.Until(record.DeadlineAt); {
	case !lost && !sandbox.Is(err, sandbox.CodeNotFound) && !sandbox.Is(err, sandbox.CodeFailed):
		return err
	case record.State == sandbox.Creating:
		record.LastError = "the create was interrupted"
		return s.delete(ctx, record, sandbox.DeletedCreateFailed)
	case !lost:
		return s.store.Unschedule(ctx, id)
	case record.DeadlineAt.IsZero():
		return s.store.Postpone(ctx, record, time.Hour) // Only its host can tell whether it is idle.
	case left > 0:
		return s.store.Postpone(ctx, record, left)
	default:
		return s.delete(ctx, record, sandbox.DeletedByDeadline)
	}
}
