package sweeper

import (
	"context"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/retry"
)

const (
	thinPeriod = 250 * time.Millisecond
	// thinLease bounds one round, and is the pause before a sandbox whose host has failed is tried again.
	thinLease = 10 * time.Second
	// thinBatch and thinWidth are how many sandboxes one round takes, and how many of them at a time.
	thinBatch, thinWidth = 256, 16
)

// keepThinning moves sandboxes' earlier events from Redis to their hosts, until ctx ends.
func (s *Sweeper) keepThinning(ctx context.Context) {
	for ctx.Err() == nil {
		ids, _ := s.store.Crowded(ctx, thinBatch, thinLease) // Sweep logs an outage.
		round, cancel := context.WithTimeout(ctx, thinLease)
		var calls errgroup.Group
		calls.SetLimit(thinWidth)
		for _, id := range ids {
			calls.Go(func() error { return s.thin(round, id) })
		}
		if err := calls.Wait(); err != nil {
			s.log.Debug("could not move a sandbox's events to its host", "error", err)
		}
		if cancel(); len(ids) < thinBatch {
			retry.Pause(ctx, thinPeriod)
		}
	}
}

func (s *Sweeper) thin(ctx context.Context, id uuid.UUID) error {
	record, err := s.store.Get(ctx, id)
	switch {
	case sandbox.Is(err, sandbox.CodeNotFound):
		return s.store.Uncrowd(ctx, id)
	case err != nil:
		return err
	case record.State == sandbox.Deleted:
		return s.store.Thin(ctx, record, func([]sandbox.Event) error { return nil }) // No route lists them any more.
	}
	host, err := s.store.Host(ctx, record.Host)
	if err != nil {
		return err
	} else if host.Lost || !host.Features.Has(sandbox.FeatureHistory) {
		return s.store.Uncrowd(ctx, id) // A host reports every sandbox when it returns or is upgraded.
	}
	return s.store.Thin(ctx, record, func(events []sandbox.Event) error {
		return hostapi.History{Client: s.fleet.Client(host)}.Keep(ctx, id, events)
	})
}
