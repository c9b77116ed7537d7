package control

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Fork makes count running copies of a sandbox, or none. They share a tree.
func (s *Service) Fork(ctx context.Context, workspace, ref string, count int, request sandbox.ForkRequest) ([]sandbox.Record, error) {
	if count < 1 || count > sandbox.MaxForks {
		return nil, sandbox.Invalid("count", "must be between 1 and the limit of %d, not %d", sandbox.MaxForks, count)
	}
	parent, err := s.Live(ctx, workspace, ref)
	if err != nil {
		return nil, err
	}
	like := sandbox.Record{Workspace: workspace, Host: parent.Host, Lineage: sandbox.Lineage{ParentID: parent.ID, TreeID: "tree-" + newID(ctx, -1).String()}}
	if like.Spec, err = request.Spec(parent.Spec); err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	children, err := s.reserve(ctx, like, count, hostapi.Capacity{}) // They have no choice of host, which checks its own room.
	if err != nil {
		return nil, err
	}
	defer s.keepReserved(ctx, children)()
	report, err := s.onOwner(ctx, parent, toUse, func(host *hostapi.Client) (sandbox.Report, error) {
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
func (s *Service) Promote(ctx context.Context, workspace, ref string, promote hostapi.Promote) (sandbox.Report, error) {
	record, err := s.Live(ctx, workspace, ref)
	if err != nil {
		return sandbox.Report{}, err
	}
	report, err := s.onOwner(ctx, record, toUse, func(host *hostapi.Client) (sandbox.Report, error) { return host.Promote(ctx, record.ID, promote) })
	if err == nil && promote.CleanupSiblings {
		for _, sibling := range s.deleteForks(context.WithoutCancel(ctx), workspace, record.ParentID, record.TreeID, sandbox.DeletedForSibling) {
			report.Forks = append(report.Forks, sandbox.Report{Record: sibling})
		}
	}
	return report, err
}

// forksOf returns the sandboxes that are deleted with a parent, as far as Redis answers.
func (s *Service) forksOf(ctx context.Context, workspace string, parent uuid.UUID) (forks []sandbox.Record) {
	for cursor, more := "", true; more; more = cursor != "" {
		var page []sandbox.Record
		page, cursor, _ = s.store.List(ctx, workspace, store.Filter{ParentID: parent}, cursor, 500)
		forks = append(forks, slices.DeleteFunc(page, func(r sandbox.Record) bool { return !r.Dependent() })...)
	}
	return forks
}

// deleteForks deletes the forks that the parent's host could not: those that have moved, and those of a host that is away. An empty tree is any.
func (s *Service) deleteForks(ctx context.Context, workspace string, parent uuid.UUID, tree string, reason sandbox.DeletedReason) (deleted []sandbox.Record) {
	for _, fork := range s.forksOf(ctx, workspace, parent) {
		if (tree == "" || fork.TreeID == tree) && s.delete(ctx, fork, reason) == nil {
			deleted = append(deleted, fork)
		}
	}
	return deleted
}
