package control

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// drainWidth is how many sandboxes one edge moves off a host at a time.
const drainWidth = 2

// Drain starts or ends the emptying of a host. The edges then do it in the background.
func (s *Service) Drain(ctx context.Context, id string, draining bool) (Host, error) {
	host, err := s.Host(ctx, id)
	if err != nil {
		return host, err
	}
	client, err := s.reach(ctx, host.ID)
	if err == nil {
		err = client.Drain(ctx, draining)
	}
	if err == nil {
		err = client.Sync(ctx)
	}
	if err != nil {
		return host, err
	}
	return s.Host(ctx, id)
}

// drain makes one pass over a host, and pauses after a failure: each try can put a running sandbox to sleep.
func (s *Service) drain(ctx context.Context, fleet store.Fleet, host store.Host) {
	stock, err := s.stock(ctx, fleet)
	if err != nil || stock.isDrained(host) {
		return
	}
	holdings, err := s.client(host).Holdings(ctx)
	if err != nil {
		return
	}
	var moves errgroup.Group
	moves.SetLimit(drainWidth)
	each := func(what any, move func() error) {
		moves.Go(func() error {
			// The drain may have been called off meanwhile.
			if now, err := s.store.Host(ctx, host.ID); err != nil || !now.Draining {
				return err
			}
			err := move()
			if err == nil || sandbox.Is(err, sandbox.CodeMoving) || sandbox.Is(err, sandbox.CodeNotFound) {
				return nil
			}
			text := fmt.Sprintf("%v: %s", what, sandbox.ProblemFor(err, "").Detail)
			s.log.Warn("could not move something off a draining host", "host", host.ID, "what", what, "error", err)
			_ = s.store.SetDrainError(ctx, host.ID, text) // The log has it too.
			s.restock(ctx, err)
			return err
		})
	}
	for _, template := range stock.onlyOn(host) {
		each("template "+template.Name, func() error { return s.spreadTemplate(ctx, fleet, template) })
	}
	// Edges that start at different ends seldom wait for each other.
	rand.Shuffle(len(holdings.Sandboxes), func(i, j int) {
		holdings.Sandboxes[i], holdings.Sandboxes[j] = holdings.Sandboxes[j], holdings.Sandboxes[i]
	})
	for _, id := range holdings.Sandboxes {
		each(id, func() error {
			record, err := s.Locate(ctx, id)
			if err != nil {
				return err
			} else if record.Host != host.ID {
				return s.client(host).Audit(ctx, id) // The copy here has been replaced.
			}
			return s.move(ctx, record, hostapi.Evict{EvenAwake: true})
		})
	}
	for _, id := range holdings.Snapshots {
		each(sandbox.SnapshotID(id), func() error { return s.moveSnapshot(ctx, fleet, host, id) })
	}
	if moves.Wait() == nil {
		_ = s.store.SetDrainError(ctx, host.ID, "") // The next pass does it.
		return
	}
	select {
	case <-time.After(s.store.Lease / 3):
	case <-ctx.Done():
	}
}

func notReplicated() error {
	return sandbox.Errorf(sandbox.CodeNoStorage, "it is not in object storage yet")
}

func (s *Service) spreadTemplate(ctx context.Context, fleet store.Fleet, template hostapi.HeldTemplate) error {
	if !template.Replicated {
		return notReplicated()
	}
	target, err := s.first(ctx, rank(fleet.Hosts, need{storage: true}))
	if err != nil {
		return err
	}
	return s.client(target).AdoptTemplate(ctx, template.Template)
}

func (s *Service) moveSnapshot(ctx context.Context, fleet store.Fleet, from store.Host, id uuid.UUID) error {
	snapshot, err := s.store.Snapshot(ctx, id)
	if err != nil {
		return err
	} else if snapshot.Durability != sandbox.Replicated {
		return notReplicated()
	}
	hosts, err := hostsForSnapshot(fleet.Hosts, snapshot, sandbox.Spec{})
	if err != nil {
		return err
	}
	target, err := s.first(ctx, hosts)
	if err == nil {
		snapshot, err = s.client(target).AdoptSnapshot(ctx, id)
	}
	if err == nil {
		err = s.client(from).RemoveSnapshot(ctx, id, true)
	}
	if err != nil {
		return err
	}
	return s.store.PutSnapshot(ctx, snapshot)
}
