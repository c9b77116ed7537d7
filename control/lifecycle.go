package control

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Resolve returns the ID that ref stands for, which is an ID or a name. Only a
// name needs Redis, and only a name is checked against the workspace.
func (s *Service) Resolve(ctx context.Context, workspace, ref string) (uuid.UUID, error) {
	if id, ok := sandbox.ParseID(ref); ok {
		return id, nil
	}
	began := time.Now()
	id, err := s.store.Lookup(ctx, workspace, ref)
	return id, s.doubt(ctx, began, err)
}

// Get returns the record of one of a workspace's sandboxes, which may be deleted.
func (s *Service) Get(ctx context.Context, workspace, ref string) (sandbox.Record, error) {
	id, err := s.Resolve(ctx, workspace, ref)
	if err != nil {
		return sandbox.Record{}, err
	}
	record, err := s.record(ctx, id)
	if err == nil && record.Workspace != workspace {
		return sandbox.Record{}, sandbox.NotFound()
	}
	return record, err
}

func (s *Service) record(ctx context.Context, id uuid.UUID) (sandbox.Record, error) {
	began := time.Now()
	record, err := s.store.Get(ctx, id)
	return record, s.doubt(ctx, began, err)
}

// Live is Get for everything but reading: a deleted sandbox is not found.
func (s *Service) Live(ctx context.Context, workspace, ref string) (sandbox.Record, error) {
	return undeleted(s.Get(ctx, workspace, ref))
}

func undeleted(record sandbox.Record, err error) (sandbox.Record, error) {
	if err == nil && record.State == sandbox.Deleted {
		return sandbox.Record{}, sandbox.NotFound()
	}
	return record, err
}

// Query selects a page of sandboxes. Deleted ones are listed only if State asks for them.
type Query struct {
	State    sandbox.State
	Name     string
	ParentID uuid.UUID
	Metadata map[string]string
	Cursor   string
	Limit    int
}

// List returns a page of a workspace's sandboxes, oldest first, and the cursor of the next.
func (s *Service) List(ctx context.Context, workspace string, query Query) ([]sandbox.Record, string, error) {
	filter := store.Filter{State: query.State, Name: query.Name, ParentID: query.ParentID, Metadata: query.Metadata}
	return s.store.List(ctx, workspace, filter, query.Cursor, max(query.Limit, 1))
}

// Act has the sandbox's host make a transition other than deletion.
func (s *Service) Act(ctx context.Context, workspace, ref string, action sandbox.Action) (sandbox.Report, error) {
	why := toUse
	if action == sandbox.Resume {
		why = toWake
	}
	return s.onLive(ctx, workspace, ref, why, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		return host.Act(ctx, id, hostapi.Act{Action: action})
	})
}

// StopAndDiscard stops a sandbox with no signal to its processes, and so without waking one that is hibernated.
func (s *Service) StopAndDiscard(ctx context.Context, workspace, ref string) (sandbox.Report, error) {
	return s.onLive(ctx, workspace, ref, toUse, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		if err := s.require(ctx, id, sandbox.FeatureCleanStop); err != nil {
			return sandbox.Report{}, err
		}
		return host.Act(ctx, id, hostapi.Act{Action: sandbox.Stop, DiscardMemory: true})
	})
}

// HostFeatures returns the features of the host that a sandbox is on now.
func (s *Service) HostFeatures(ctx context.Context, id uuid.UUID) (sandbox.Features, error) {
	record, err := s.Locate(ctx, id)
	if err != nil {
		return "", err
	}
	host, err := s.store.Host(ctx, record.Host)
	return host.Features, err
}

// require refuses a call that the sandbox's host would ignore a part of, as one of the first release does in silence.
func (s *Service) require(ctx context.Context, id uuid.UUID, needs sandbox.Features) error {
	if needs == "" {
		return nil
	}
	features, err := s.HostFeatures(ctx, id)
	return cmp.Or(err, features.Require(needs, "the sandbox's host"))
}

// AcceptRollback has another host take a sandbox whose own is lost, even from a replica that is out of date. Otherwise it does nothing.
func (s *Service) AcceptRollback(ctx context.Context, workspace, ref string) error {
	_, err := s.onLive(ctx, workspace, ref, toRollBack, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		inspection, err := host.Inspect(ctx, id)
		return inspection.Report, err
	})
	return err
}

// Change edits a sandbox's clocks, ports or services.
func (s *Service) Change(ctx context.Context, workspace, ref string, change sandbox.Change) (sandbox.Report, error) {
	return s.onLive(ctx, workspace, ref, toUse, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		if err := s.require(ctx, id, change.Needs()); err != nil {
			return sandbox.Report{}, err
		}
		return host.Change(ctx, id, change)
	})
}

// Inspect asks the host about a sandbox, without waking it.
func (s *Service) Inspect(ctx context.Context, workspace, ref string) (inspection hostapi.Inspection, err error) {
	report, err := s.onLive(ctx, workspace, ref, toRead, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		inspection, err = host.Inspect(ctx, id)
		return inspection.Report, err
	})
	inspection.Report = report
	return inspection, err
}

func (s *Service) onLive(ctx context.Context, workspace, ref string, why purpose, call func(*hostapi.Client, uuid.UUID) (sandbox.Report, error)) (sandbox.Report, error) {
	record, err := s.Live(ctx, workspace, ref)
	if err != nil {
		return sandbox.Report{}, err
	}
	return s.onOwner(ctx, record, why, func(host *hostapi.Client) (sandbox.Report, error) { return call(host, record.ID) })
}

// Locate returns the record of a sandbox that is not deleted, whatever its workspace.
func (s *Service) Locate(ctx context.Context, id uuid.UUID) (sandbox.Record, error) {
	return undeleted(s.record(ctx, id))
}

// Claim wakes a persistent sleeper, on another host if need be, and claims the running sandbox.
func (s *Service) Claim(ctx context.Context, record sandbox.Record, demand sandbox.Demand) (claim sandbox.Claim, err error) {
	began, why := time.Now(), toWake
	if !record.Persistent || demand.Passive || demand.Epoch != 0 {
		why = toRead // This request cannot wake the sandbox, so do not move it to another host.
	}
	// A claim that is followed by another try, or by an error, is on a copy that has been overruled.
	dropClaim := func() {
		if claim != nil {
			_ = claim.Close()
		}
	}
	_, err = s.onOwner(ctx, record, why, func(host *hostapi.Client) (report sandbox.Report, err error) {
		dropClaim()
		if why == toWake && record.State == sandbox.Paused && demand.Port != 0 {
			claim, report, err = host.ClaimPaused(ctx, record, demand)
		} else {
			claim, report, err = host.Claim(ctx, record.ID, demand)
		}
		return report, err
	})
	if err != nil {
		if dropClaim(); sandbox.Is(err, sandbox.CodeNeedsRollback) {
			err = sandbox.Errorf(sandbox.CodeHostLost, "%s", sandbox.ProblemFor(err, "").Detail) // A visitor can only wait.
		}
		return nil, err
	}
	if _, from := claim.Grant(); from != "" && s.onWake != nil {
		s.onWake(from, time.Since(began))
	}
	return claim, nil
}

// Touch records that each sandbox was last active the given time ago.
func (s *Service) Touch(ctx context.Context, idle map[uuid.UUID]time.Duration) error {
	return s.store.Touch(ctx, idle)
}
