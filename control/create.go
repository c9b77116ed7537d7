package control

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Create makes a sandbox and returns once it runs. After a failure its name is free again.
func (s *Service) Create(ctx context.Context, workspace string, request sandbox.Request) (sandbox.Record, error) {
	plan, err := s.plan(ctx, workspace, request)
	if err != nil {
		return sandbox.Record{}, err
	}
	// From here on, a caller that hangs up must not leave the work half done.
	ctx = context.WithoutCancel(ctx)
	reserved, err := s.place(ctx, plan)
	if err != nil {
		return sandbox.Record{}, err
	}
	create := hostapi.Create{Record: reserved[0], Env: request.Env, Entrypoint: request.Entrypoint, Template: plan.fetches[reserved[0].Host]}
	report, err := s.onHost(ctx, reserved[0], func(host *hostapi.Client) (sandbox.Report, error) {
		if id, ok := sandbox.ParseSnapshotID(plan.record.SnapshotID); ok && plan.snapshotTravels {
			if _, err := host.AdoptSnapshot(ctx, id); err != nil {
				return sandbox.Report{}, err
			}
		}
		return host.Create(ctx, create)
	})
	if err != nil {
		s.undo(ctx, reserved, err)
		s.restock(ctx, err)
	}
	return report.Record, err
}

// plan is a checked request: a record with no host or ID yet, and the hosts that could make it, the best first.
type plan struct {
	record sandbox.Record
	hosts  []store.Host
	// fetches has the template for each host that lacks it.
	fetches         map[string]*sandbox.Template
	snapshotTravels bool
}

func (s *Service) plan(ctx context.Context, workspace string, request sandbox.Request) (p plan, err error) {
	p.record.Workspace = workspace
	var snapshot sandbox.Snapshot
	if request.FromSnapshot == "" {
		p.record.Spec, err = request.Spec(time.Now())
	} else if snapshot, err = s.Snapshot(ctx, workspace, request.FromSnapshot); err == nil {
		p.record.SnapshotID, p.snapshotTravels = snapshot.ID, snapshot.Durability == sandbox.Replicated
		p.record.Spec, err = request.SpecFrom(snapshot, time.Now())
	}
	if err != nil {
		return p, err
	}
	began := time.Now()
	fleet, err := s.fleet(ctx)
	if err != nil {
		return p, err
	}
	if request.Name != "" && s.memory.rebuiltSince(began) {
		return p, rebuilding() // The name may belong to a sandbox that has yet to be reported.
	}
	if request.FromSnapshot != "" {
		p.hosts, err = hostsForSnapshot(fleet.Hosts, snapshot, p.record.Spec)
		return p, err
	}
	stock, err := s.stock(ctx, fleet)
	if err == nil {
		p.hosts, p.fetches, err = stock.hostsFor(workspace, p.record.Spec)
	}
	return p, err
}

// place reserves the sandbox on the first of the plan's hosts that answers and has room.
func (s *Service) place(ctx context.Context, p plan) (reserved []sandbox.Record, err error) {
	err = noHost()
	for host := range s.answering(ctx, p.hosts) {
		p.record.Host = host.ID
		if reserved, err = s.reserve(ctx, p.record, 1, host.Capacity); !sandbox.Is(err, sandbox.CodeHostFull) {
			break
		}
	}
	return reserved, err
}

// reserve stores count new sandboxes like the given one, or none. If it is
// carrying on from an interrupted request, it returns those that that one stored.
func (s *Service) reserve(ctx context.Context, like sandbox.Record, count int, room hostapi.Capacity) ([]sandbox.Record, error) {
	var reserved []sandbox.Record
	for i := range count {
		record, now := like, time.Now().UTC()
		record.CreatedAt, record.Status = now, sandbox.Status{State: sandbox.Creating, Since: now}
		record.ID = newID(ctx, i)
		earlier, err := s.takeOver(ctx, &record)
		if err == nil && !earlier {
			err = s.store.Reserve(ctx, record, count-i, room)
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
	children, err := s.reserve(ctx, like, count, hostapi.Capacity{}) // They have no choice of host, which checks its own room.
	if err != nil {
		return nil, err
	}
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
