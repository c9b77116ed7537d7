package sweeper

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/internal/placement"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/retry"
)

// drainWidth is how many sandboxes one edge moves off a host at a time.
const drainWidth = 2

// drain makes one pass at moving everything off a host. It pauses after a failure, because each try
// can put a running sandbox to sleep.
func (s *Sweeper) drain(ctx context.Context, all store.Fleet, host store.Host) {
	templates, err := s.fleet.TemplatesOf(ctx, all)
	if err != nil || templates.IsDrained(host) {
		return
	}
	holdings, err := s.fleet.Client(host).Holdings(ctx)
	if err != nil {
		return
	}
	var group errgroup.Group
	group.SetLimit(drainWidth)
	each := func(what any, move func() error) {
		group.Go(func() error {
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
			s.mover.RepairReplicas(ctx, err)
			return err
		})
	}
	for _, template := range templates.OnlyOn(host) {
		each("template "+template.Name, func() error { return s.spreadTemplate(ctx, all, template) })
	}
	// The order is shuffled, so that edges which drain the same host seldom wait for each other.
	rand.Shuffle(len(holdings.Sandboxes), func(i, j int) {
		holdings.Sandboxes[i], holdings.Sandboxes[j] = holdings.Sandboxes[j], holdings.Sandboxes[i]
	})
	for _, id := range holdings.Sandboxes {
		each(id, func() error {
			record, err := s.directory.Locate(ctx, id)
			if err != nil {
				return err
			} else if record.Host != host.ID {
				return s.fleet.Client(host).Audit(ctx, id) // This host's copy is stale, so have the host give it up.
			}
			return s.mover.Move(ctx, record, hostapi.Evict{EvenAwake: true})
		})
	}
	for _, id := range holdings.Snapshots {
		each(sandbox.SnapshotID(id), func() error { return s.moveSnapshot(ctx, all, host, id) })
	}
	if group.Wait() == nil {
		_ = s.store.SetDrainError(ctx, host.ID, "") // If this fails, the next pass clears the error.
		return
	}
	retry.Pause(ctx, s.store.Lease/3)
}

func notReplicated() error {
	return sandbox.Errorf(sandbox.CodeNoStorage, "it is not in object storage yet")
}

func (s *Sweeper) spreadTemplate(ctx context.Context, all store.Fleet, template hostapi.HeldTemplate) error {
	if !template.Replicated {
		return notReplicated()
	}
	target, err := s.fleet.First(ctx, placement.Rank(all.Hosts, placement.Need{Storage: true}))
	if err != nil {
		return err
	}
	return s.fleet.Client(target).AdoptTemplate(ctx, template.Template)
}

func (s *Sweeper) moveSnapshot(ctx context.Context, all store.Fleet, from store.Host, id uuid.UUID) error {
	snapshot, err := s.store.Snapshot(ctx, id)
	if err != nil {
		return err
	} else if snapshot.Durability != sandbox.Replicated {
		return notReplicated()
	}
	hosts, err := placement.ForSnapshot(all.Hosts, snapshot, sandbox.Spec{})
	if err != nil {
		return err
	}
	target, err := s.fleet.First(ctx, hosts)
	if err == nil {
		snapshot, err = s.fleet.Client(target).AdoptSnapshot(ctx, id)
	}
	if err == nil {
		err = s.fleet.Client(from).RemoveSnapshot(ctx, id, true)
	}
	if err != nil {
		return err
	}
	return s.store.PutSnapshot(ctx, snapshot)
}
