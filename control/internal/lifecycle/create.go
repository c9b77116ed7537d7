package lifecycle

import (
	"context"
	"crypto/sha256"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/fleet"
	"github.com/rouse-proxy/rouse/control/internal/idempotency"
	"github.com/rouse-proxy/rouse/control/internal/placement"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/retry"
)

// Create makes a sandbox and returns once it runs. After a failure its name is free again.
func (s *Manager) Create(ctx context.Context, workspace string, request sandbox.Request) (sandbox.Record, error) {
	plan, err := s.plan(ctx, workspace, request)
	if err != nil {
		return sandbox.Record{}, err
	}
	return s.carryOut(ctx, plan, func(ctx context.Context, host *hostapi.Client, record sandbox.Record) (sandbox.Report, error) {
		if id, ok := sandbox.ParseSnapshotID(record.SnapshotID); ok && plan.snapshotTravels {
			if _, err := host.AdoptSnapshot(ctx, id); err != nil {
				return sandbox.Report{}, err
			}
		}
		return host.Create(ctx, hostapi.Create{Record: record, Env: request.Env, Secrets: request.Secrets, Template: plan.fetches[record.Host]})
	})
}

// carryOut reserves a sandbox on one of the plan's hosts, and has create make it there.
func (s *Manager) carryOut(ctx context.Context, p plan, create func(context.Context, *hostapi.Client, sandbox.Record) (sandbox.Report, error)) (sandbox.Record, error) {
	// From here on, a caller that hangs up must not leave the work half done.
	ctx = context.WithoutCancel(ctx)
	reserved, err := s.place(ctx, p)
	if err != nil {
		return sandbox.Record{}, err
	}
	defer s.keepReserved(ctx, reserved)()
	report, err := s.mover.OnHost(ctx, reserved[0], func(host *hostapi.Client) (sandbox.Report, error) { return create(ctx, host, reserved[0]) })
	if err != nil {
		s.undo(ctx, reserved, err)
		s.mover.RepairReplicas(ctx, err)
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

func (s *Manager) plan(ctx context.Context, workspace string, request sandbox.Request) (p plan, err error) {
	p.record.Workspace = workspace
	if !request.Entrypoint && !request.Overrides.IsZero() {
		return p, sandbox.Invalid("overrides", "apply to the entry point; set entrypoint to true, or give the settings to a service")
	}
	var snapshot sandbox.Snapshot
	if request.FromSnapshot == "" {
		p.record.Spec, err = request.Spec(time.Now())
	} else if snapshot, err = s.directory.SnapshotNamed(ctx, workspace, request.FromSnapshot); err == nil {
		p.record.SnapshotID, p.snapshotTravels = snapshot.ID, snapshot.Durability == sandbox.Replicated
		p.record.Spec, err = request.SpecFrom(snapshot, time.Now())
	}
	if err == nil {
		err = s.settleAddresses(ctx, p.record.Ports, sandbox.Spec{})
	}
	if err != nil {
		return p, err
	}
	began := time.Now()
	all, err := s.fleet.List(ctx)
	if err != nil {
		return p, err
	}
	if request.Name != "" && s.fleet.RebuiltSince(began) {
		return p, fleet.Rebuilding() // The name may belong to a sandbox that has yet to be reported.
	}
	if request.FromSnapshot != "" {
		p.hosts, err = placement.ForSnapshot(all.Hosts, snapshot, p.record.Spec)
	} else if templates, listErr := s.fleet.TemplatesOf(ctx, all); listErr != nil {
		err = listErr
	} else if p.hosts, p.fetches, err = templates.HostsFor(workspace, p.record.Spec); err == nil && request.Entrypoint {
		// The edge adds the service, because its settings decide which hosts can take the sandbox.
		template, _ := sandbox.FindTemplate(templates.All(), workspace, p.record.Template) // HostsFor has found it.
		p.record.Spec, err = p.record.WithEntrypoint(template, request.Overrides)
	}
	if err == nil {
		p.hosts, err = placement.WithFeatures(p.hosts, p.record.Needs())
	}
	return p, err
}

// place reserves the sandbox on the first of the plan's hosts that answers and has room.
func (s *Manager) place(ctx context.Context, p plan) (reserved []sandbox.Record, err error) {
	err = placement.NoHost()
	for host := range s.fleet.Answering(ctx, p.hosts) {
		p.record.Host = host.ID
		if reserved, err = s.reserve(ctx, p.record, 1, host.Capacity); !sandbox.Is(err, sandbox.CodeHostFull) {
			break
		}
	}
	return reserved, err
}

// reserve stores count new sandboxes like the given one, or none. If it is carrying on from an interrupted request, it
// returns the records that the earlier try stored.
func (s *Manager) reserve(ctx context.Context, like sandbox.Record, count int, room hostapi.Capacity) ([]sandbox.Record, error) {
	var reserved []sandbox.Record
	for i := range count {
		record, now := like, time.Now().UTC()
		record.CreatedAt, record.Status = now, sandbox.Status{State: sandbox.Creating, Since: now}
		record.ID = idempotency.NewID(ctx, i)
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

// keepReserved renews the reservations until stop is called. Otherwise the sweeper would mistake a slow create, such as
// one whose host is downloading, for a create whose edge has died.
func (s *Manager) keepReserved(ctx context.Context, records []sandbox.Record) (stop func()) {
	return retry.Every(s.store.CreateLease/4, func() {
		for _, record := range records {
			_ = s.store.Renew(ctx, record) // The next round tries again.
		}
	})
}

// undo deletes sandboxes that could not be made. Those that were refused before their host began leave no record.
func (s *Manager) undo(ctx context.Context, records []sandbox.Record, cause error) {
	for _, record := range records {
		if s.wasRefused(ctx, record, cause) {
			if undone, _ := s.store.Unreserve(ctx, record); undone {
				continue
			}
		}
		record.LastError = sandbox.ProblemFor(cause, "").Detail
		if err := s.deleter.Delete(ctx, record, sandbox.DeletedCreateFailed); err != nil {
			s.log.Warn("could not undo a failed create", "sandbox", record.ID, "error", err)
		}
	}
}

// wasRefused reports whether the host does not have the sandbox and never will. After a call that got no answer,
// the host might still create it.
func (s *Manager) wasRefused(ctx context.Context, record sandbox.Record, cause error) bool {
	host, err := s.fleet.Reach(ctx, record.Host)
	if err != nil || sandbox.Is(cause, sandbox.CodeHostUnavailable) {
		return false
	}
	_, err = host.Inspect(ctx, record.ID)
	return sandbox.Is(err, sandbox.CodeNotFound) || sandbox.Is(err, sandbox.CodeMoving)
}

// takeOver replaces a planned record with the one that an interrupted try stored, and reports whether there is one.
func (s *Manager) takeOver(ctx context.Context, planned *sandbox.Record) (bool, error) {
	if !idempotency.Resumed(ctx) {
		return false, nil
	}
	// A try that failed has used up its ID. The next ID is derived from the last, so that every later
	// try finds what this try makes.
	for ; ; planned.ID = uuid.NewHash(sha256.New(), planned.ID, nil, 4) {
		switch earlier, err := s.store.Get(ctx, planned.ID); {
		case sandbox.Is(err, sandbox.CodeNotFound):
			return false, nil
		case err != nil:
			return false, err
		case earlier.State == sandbox.Deleted:
		case earlier.State == sandbox.Stopped && earlier.BootMS == 0:
			// The host died while starting this sandbox, so the sandbox lacks the memory that it should have been copied with.
			if err := s.deleter.Delete(ctx, earlier, sandbox.DeletedCreateFailed); err != nil {
				return false, err
			}
		default:
			*planned = earlier
			return true, nil
		}
	}
}
