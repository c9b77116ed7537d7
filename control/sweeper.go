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

// Sweep prompts hosts when their sandboxes' clocks are due, until ctx ends.
// Every edge sweeps; Redis hands each due sandbox to one of them.
func (s *Service) Sweep(ctx context.Context) {
	var calls sync.WaitGroup
	defer calls.Wait()
	slots := make(chan struct{}, maxSweeping)
	ticker := time.NewTicker(sweepPeriod)
	defer ticker.Stop()
	for down := false; ; {
		ids, calm, err := s.store.Due(ctx, maxSweeping-len(slots))
		if ctx.Err() != nil {
			return
		}
		if err != nil && !down {
			s.log.Error("clocks are stopped until Redis answers", "error", err)
		} else if err == nil && down {
			s.log.Info("Redis answers again")
		}
		down = err != nil
		for _, id := range ids {
			slots <- struct{}{}
			calls.Go(func() {
				defer func() { <-slots }()
				// A failure needs no handling: the sandbox comes due again shortly.
				if err := s.sweep(ctx, id, calm); err != nil {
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
		return s.deleteOnHost(ctx, record, record.DeletedReason)
	}
	_, err = s.onHost(ctx, record, func(host *hostapi.Client) (sandbox.Report, error) {
		return host.Expire(ctx, id, hostapi.Expire{Calm: calm})
	})
	switch {
	case !sandbox.Is(err, sandbox.CodeNotFound) && !sandbox.Is(err, sandbox.CodeFailed):
		return err
	case record.State == sandbox.Creating:
		record.LastError = "the create was interrupted"
		return s.delete(ctx, record, sandbox.DeletedCreateFailed)
	default:
		return s.store.Unschedule(ctx, id)
	}
}
