package control

import (
	"context"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Create makes a sandbox and returns once it runs. After a failure its name is free again.
func (s *Service) Create(ctx context.Context, workspace string, request sandbox.Request) (sandbox.Record, error) {
	record, err := s.plan(ctx, workspace, request)
	if err != nil {
		return sandbox.Record{}, err
	}
	// From here on, a caller that hangs up must not leave the work half done.
	ctx = context.WithoutCancel(ctx)
	reserved, err := s.reserve(ctx, record, 1)
	if err != nil {
		return sandbox.Record{}, err
	}
	report, err := s.onHost(ctx, reserved[0], func(host *hostapi.Client) (sandbox.Report, error) {
		return host.Create(ctx, hostapi.Create{Record: reserved[0], Env: request.Env, Entrypoint: request.Entrypoint})
	})
	if err != nil {
		s.undo(ctx, reserved, err)
	}
	return report.Record, err
}

// plan checks a request, and returns the record of its sandbox with a host but no ID.
func (s *Service) plan(ctx context.Context, workspace string, request sandbox.Request) (record sandbox.Record, err error) {
	record.Workspace = workspace
	if request.FromSnapshot != "" {
		snapshot, err := s.Snapshot(ctx, workspace, request.FromSnapshot)
		if err == nil {
			record.Host, record.SnapshotID = snapshot.Host, snapshot.ID
			record.Spec, err = request.SpecFrom(snapshot, time.Now())
		}
		return record, err
	}
	if record.Spec, err = request.Spec(time.Now()); err != nil {
		return record, err
	}
	host, err := s.place(ctx, workspace, record.Spec)
	record.Host = host.ID
	return record, err
}

// reserve stores count new sandboxes like the given one, or none. If it is
// carrying on from an interrupted request, it returns those that that one stored.
func (s *Service) reserve(ctx context.Context, like sandbox.Record, count int) ([]sandbox.Record, error) {
	var reserved []sandbox.Record
	for i := range count {
		record, now := like, time.Now().UTC()
		record.CreatedAt, record.Status = now, sandbox.Status{State: sandbox.Creating, Since: now}
		record.ID = newID(ctx, i)
		earlier, err := s.takeOver(ctx, &record)
		if err == nil && !earlier {
			err = s.store.Reserve(ctx, record, count-i)
		}
		if err != nil {
			s.undo(ctx, reserved, err)
			return nil, err
		}
		reserved = append(reserved, record)
	}
	return reserved, nil
}

// undo deletes sandboxes that could not be made.
func (s *Service) undo(ctx context.Context, records []sandbox.Record, cause error) {
	for _, record := range records {
		record.LastError = sandbox.ProblemFor(cause, "").Detail
		if err := s.delete(ctx, record, sandbox.DeletedCreateFailed); err != nil {
			s.log.Warn("could not undo a failed create", "sandbox", record.ID, "error", err)
		}
	}
}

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
	children, err := s.reserve(ctx, like, count)
	if err != nil {
		return nil, err
	}
	report, err := s.onHost(ctx, parent, func(host *hostapi.Client) (sandbox.Report, error) {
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
	return s.onHost(ctx, record, func(host *hostapi.Client) (sandbox.Report, error) { return host.Promote(ctx, record.ID, promote) })
}
