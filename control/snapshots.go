package control

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// TakeSnapshot copies a sandbox, which it leaves in its state.
func (s *Service) TakeSnapshot(ctx context.Context, workspace, ref, name string) (sandbox.Snapshot, error) {
	if len(name) > maxLabel {
		return sandbox.Snapshot{}, sandbox.Invalid("name", "is over the limit of %d bytes", maxLabel)
	}
	record, err := s.Live(ctx, workspace, ref)
	if err != nil {
		return sandbox.Snapshot{}, err
	}
	ctx, id := context.WithoutCancel(ctx), newID(ctx, 0)
	if earlier, err := s.store.Snapshot(ctx, id); err == nil {
		return earlier, nil // An interrupted request took it.
	}
	if err := s.store.ReserveSnapshot(ctx, workspace, id); err != nil {
		return sandbox.Snapshot{}, err
	}
	var taken hostapi.Taken
	_, err = s.onOwner(ctx, record, toUse, func(host *hostapi.Client) (_ sandbox.Report, err error) {
		taken, err = host.Snapshot(ctx, record.ID, hostapi.TakeSnapshot{ID: id, Name: name})
		return taken.Report, err
	})
	if err != nil {
		_ = s.store.ReleaseSnapshot(ctx, workspace, id) // It lapses by itself too.
		return sandbox.Snapshot{}, err
	}
	_ = s.store.PutSnapshot(ctx, taken.Snapshot) // The next heartbeat carries it too.
	return taken.Snapshot, nil
}

// Snapshot returns one of a workspace's snapshots.
func (s *Service) Snapshot(ctx context.Context, workspace, ref string) (sandbox.Snapshot, error) {
	id, ok := sandbox.ParseSnapshotID(ref)
	if !ok {
		return sandbox.Snapshot{}, sandbox.NoSnapshot()
	}
	began := time.Now()
	snapshot, err := s.store.Snapshot(ctx, id)
	if err == nil && snapshot.Workspace != workspace {
		return sandbox.Snapshot{}, sandbox.NoSnapshot()
	}
	return snapshot, s.doubt(ctx, began, err)
}

// Snapshots returns a page of a workspace's snapshots, oldest first: those of one sandbox, unless of is nil.
func (s *Service) Snapshots(ctx context.Context, workspace string, of uuid.UUID, cursor string, limit int) ([]sandbox.Snapshot, string, error) {
	return s.store.Snapshots(ctx, workspace, of, cursor, max(limit, 1))
}

// RemoveSnapshot deletes a snapshot. The sandboxes made from it are not affected.
func (s *Service) RemoveSnapshot(ctx context.Context, workspace, ref string) error {
	snapshot, err := s.Snapshot(ctx, workspace, ref)
	if err != nil {
		return err
	}
	fleet, err := s.fleet(ctx)
	if err != nil {
		return err
	}
	// Any host with storage may have fetched a copy. One that is lost finds the deletion there when it returns.
	holders := slices.DeleteFunc(fleet.Hosts, func(host store.Host) bool { return host.Lost || !host.HasStorage && host.ID != snapshot.Host })
	if len(holders) == 0 {
		return s.hostLost()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deleteWait)
	defer cancel()
	id, _ := sandbox.ParseSnapshotID(snapshot.ID)
	// One host removes the replica: the one that may still be uploading it, if that is there.
	first := max(0, slices.IndexFunc(holders, func(host store.Host) bool { return host.ID == snapshot.Host }))
	if err := s.client(holders[first]).RemoveSnapshot(ctx, id, false); err != nil {
		return err
	}
	var removals errgroup.Group
	for _, host := range slices.Delete(holders, first, first+1) {
		removals.Go(func() error { return s.client(host).RemoveSnapshot(ctx, id, true) })
	}
	if err := removals.Wait(); err != nil {
		return err
	}
	return s.store.RemoveSnapshot(ctx, snapshot)
}
