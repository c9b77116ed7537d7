package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/fleet"
	"github.com/rouse-proxy/rouse/control/internal/moves"
	"github.com/rouse-proxy/rouse/control/internal/placement"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Deleter deletes sandboxes whose records the caller has, for any reason.
type Deleter struct {
	store *store.Store
	fleet *fleet.Fleet
	mover *moves.Mover
	log   *slog.Logger
}

// NewDeleter returns a Deleter.
func NewDeleter(store *store.Store, fleet *fleet.Fleet, mover *moves.Mover, log *slog.Logger) *Deleter {
	return &Deleter{store, fleet, mover, log}
}

// deleteWait is how long a deletion waits for its host before it is left to the sweeper.
const deleteWait = 15 * time.Second

// Delete marks a sandbox as deleted in Redis, and then tells its host. If the host is away, the sweeper tells it later.
func (s *Deleter) Delete(ctx context.Context, record sandbox.Record, reason sandbox.DeletedReason) error {
	err := s.store.Tombstone(ctx, record, reason)
	if errors.Is(err, store.ErrOverruled) {
		// The sandbox has moved, so read its record again: the tombstone must name the host that the sweeper has to tell.
		if record, err = s.store.Get(ctx, record.ID); err == nil {
			err = s.store.Tombstone(ctx, record, reason)
		}
	}
	if err != nil {
		return err
	}
	if err := s.DeleteOnHost(ctx, record, reason); err != nil {
		s.log.Warn("the host has yet to delete the sandbox", "sandbox", record.ID, "error", err)
	}
	s.DeleteForks(ctx, record.Workspace, record.ID, "", sandbox.DeletedWithParent)
	return nil
}

// DeleteOnHost tells the host of a deletion that Redis has.
func (s *Deleter) DeleteOnHost(ctx context.Context, record sandbox.Record, reason sandbox.DeletedReason) error {
	telling, cancel := context.WithTimeout(ctx, deleteWait)
	defer cancel()
	_, err := s.mover.OnHost(telling, record, func(host *hostapi.Client) (sandbox.Report, error) {
		return host.Act(telling, record.ID, hostapi.Act{Action: sandbox.Delete, Reason: reason})
	})
	// A host removes the replica only if it is still the owner, so the deletion is also recorded through another host.
	if err != nil || !record.ReplicatedAt.IsZero() {
		s.recordInStorage(ctx, record)
	}
	return err
}

// recordInStorage has another host put a deletion in object storage, where it outlasts Redis. The sweeper repeats it until the owner answers.
func (s *Deleter) recordInStorage(ctx context.Context, record sandbox.Record) {
	ctx, cancel := context.WithTimeout(ctx, deleteWait)
	defer cancel()
	owner, err := s.store.Host(ctx, record.Host)
	if err != nil {
		return
	}
	recorded := false
	if owner.HasStorage || owner.Forgotten {
		all, _ := s.fleet.List(ctx) // If the listing fails, there is no host to ask.
		host, err := s.fleet.First(ctx, placement.Rank(all.Hosts, placement.Need{Storage: true, Avoid: record.Host}))
		recorded = err == nil && s.fleet.Client(host).RecordDeletion(ctx, record.ID) == nil
	}
	if owner.Forgotten && (recorded || record.ReplicatedAt.IsZero()) && record.State == sandbox.Deleted {
		_, _ = s.store.Put(ctx, sandbox.Report{Record: record}) // A removed host will never acknowledge the deletion, so do that for it.
	}
}

// DeleteForks deletes the forks that the parent's host could not: those that have moved, and those of a host that is away.
// If tree is not empty, only the forks of that tree are deleted.
func (s *Deleter) DeleteForks(ctx context.Context, workspace string, parent uuid.UUID, tree string, reason sandbox.DeletedReason) (deleted []sandbox.Record) {
	for _, fork := range s.store.Forks(ctx, workspace, parent) {
		if (tree == "" || fork.TreeID == tree) && s.Delete(ctx, fork, reason) == nil {
			deleted = append(deleted, fork)
		}
	}
	return deleted
}
