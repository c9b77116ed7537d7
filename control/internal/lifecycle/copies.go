package lifecycle

import (
	"context"

	"github.com/rouse-proxy/rouse/control/internal/idempotency"
	"github.com/rouse-proxy/rouse/control/internal/moves"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// maxSnapshotName is in bytes.
const maxSnapshotName = 256

// TakeSnapshot copies a sandbox, which it leaves in its state.
func (s *Manager) TakeSnapshot(ctx context.Context, workspace, ref, name string) (sandbox.Snapshot, error) {
	if len(name) > maxSnapshotName {
		return sandbox.Snapshot{}, sandbox.Invalid("name", "is over the limit of %d bytes", maxSnapshotName)
	}
	record, err := s.directory.Live(ctx, workspace, ref)
	if err != nil {
		return sandbox.Snapshot{}, err
	}
	ctx, id := context.WithoutCancel(ctx), idempotency.NewID(ctx, 0)
	if earlier, err := s.store.Snapshot(ctx, id); err == nil {
		return earlier, nil // An earlier, interrupted try has already taken the snapshot.
	}
	if err := s.store.ReserveSnapshot(ctx, workspace, id); err != nil {
		return sandbox.Snapshot{}, err
	}
	var taken hostapi.Taken
	_, err = s.mover.OnOwner(ctx, record, moves.ToUse, func(host *hostapi.Client) (_ sandbox.Report, err error) {
		taken, err = host.Snapshot(ctx, record.ID, hostapi.TakeSnapshot{ID: id, Name: name})
		return taken.Report, err
	})
	if err != nil {
		_ = s.store.ReleaseSnapshot(ctx, workspace, id) // The reservation also expires by itself.
		return sandbox.Snapshot{}, err
	}
	_ = s.store.PutSnapshot(ctx, taken.Snapshot) // The next heartbeat carries it too.
	return taken.Snapshot, nil
}

// Fork makes count running copies of a sandbox, or none. The copies share one tree ID.
func (s *Manager) Fork(ctx context.Context, workspace, ref string, count int, request sandbox.ForkRequest) ([]sandbox.Record, error) {
	if count < 1 || count > sandbox.MaxForks {
		return nil, sandbox.Invalid("count", "must be between 1 and the limit of %d, not %d", sandbox.MaxForks, count)
	}
	parent, err := s.directory.Live(ctx, workspace, ref)
	if err != nil {
		return nil, err
	}
	like := sandbox.Record{Workspace: workspace, Host: parent.Host, Lineage: sandbox.Lineage{ParentID: parent.ID, TreeID: "tree-" + idempotency.NewID(ctx, -1).String()}}
	if like.Spec, err = request.Spec(parent.Spec); err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	children, err := s.reserve(ctx, like, count, hostapi.Capacity{}) // Forks stay on the parent's host, which checks its own room.
	if err != nil {
		return nil, err
	}
	defer s.keepReserved(ctx, children)()
	report, err := s.mover.OnOwner(ctx, parent, moves.ToUse, func(host *hostapi.Client) (sandbox.Report, error) {
		return host.Fork(ctx, parent.ID, hostapi.Fork{Children: children, Request: request})
	})
	if err != nil {
		s.undo(ctx, children, err)
		return nil, err
	}
	for i, fork := range report.Forks {
		children[i] = fork.Record
	}
	return children, nil
}

// Promote makes a fork a sandbox in its own right. The report's Forks are the siblings that were deleted.
func (s *Manager) Promote(ctx context.Context, workspace, ref string, promote hostapi.Promote) (sandbox.Report, error) {
	record, err := s.directory.Live(ctx, workspace, ref)
	if err != nil {
		return sandbox.Report{}, err
	}
	report, err := s.mover.OnOwner(ctx, record, moves.ToUse, func(host *hostapi.Client) (sandbox.Report, error) { return host.Promote(ctx, record.ID, promote) })
	if err == nil && promote.CleanupSiblings {
		for _, sibling := range s.deleter.DeleteForks(context.WithoutCancel(ctx), workspace, record.ParentID, record.TreeID, sandbox.DeletedForSibling) {
			report.Forks = append(report.Forks, sandbox.Report{Record: sibling})
		}
	}
	return report, err
}
