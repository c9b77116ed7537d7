// Package lifecycle creates, changes, copies and deletes sandboxes, by asking their hosts and keeping Redis up to date.
package lifecycle

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/directory"
	"github.com/rouse-proxy/rouse/control/internal/fleet"
	"github.com/rouse-proxy/rouse/control/internal/moves"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Manager checks each request about a sandbox against its workspace, passes it to the sandbox's host,
// and stores the result in Redis.
type Manager struct {
	addresses AddressRules
	edgePorts portPicker
	store     *store.Store
	fleet     *fleet.Fleet
	directory *directory.Directory
	mover     *moves.Mover
	deleter   *Deleter
	log       *slog.Logger
	onWake    func(sandbox.State, time.Duration)
}

// New returns a Manager that uses the same parts as deleter. onWake, if set, is told of each wake that a request has waited for.
func New(deleter *Deleter, directory *directory.Directory, addresses AddressRules, onWake func(from sandbox.State, took time.Duration)) *Manager {
	return &Manager{addresses, portPicker{}, deleter.store, deleter.fleet, directory, deleter.mover, deleter, deleter.log, onWake}
}

// Act has the sandbox's host make a transition other than deletion.
func (s *Manager) Act(ctx context.Context, workspace, ref string, action sandbox.Action) (sandbox.Report, error) {
	why := moves.ToUse
	if action == sandbox.Resume {
		why = moves.ToWake
	}
	return s.onLive(ctx, workspace, ref, why, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		return host.Act(ctx, id, hostapi.Act{Action: action})
	})
}

// StopAndDiscard stops a sandbox with no signal to its processes, and so without waking a sandbox that is hibernated.
func (s *Manager) StopAndDiscard(ctx context.Context, workspace, ref string) (sandbox.Report, error) {
	return s.onLive(ctx, workspace, ref, moves.ToUse, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		if err := s.require(ctx, id, sandbox.FeatureCleanStop); err != nil {
			return sandbox.Report{}, err
		}
		return host.Act(ctx, id, hostapi.Act{Action: sandbox.Stop, DiscardMemory: true})
	})
}

// HostFeatures returns the features of the host that a sandbox is on now.
func (s *Manager) HostFeatures(ctx context.Context, id uuid.UUID) (sandbox.Features, error) {
	record, err := s.directory.Locate(ctx, id)
	if err != nil {
		return "", err
	}
	host, err := s.store.Host(ctx, record.Host)
	return host.Features, err
}

// require refuses a call if the sandbox's host lacks a feature that the call needs. A host of the first release would
// silently ignore that part of the call.
func (s *Manager) require(ctx context.Context, id uuid.UUID, needs sandbox.Features) error {
	if needs == "" {
		return nil
	}
	features, err := s.HostFeatures(ctx, id)
	return cmp.Or(err, features.Require(needs, "the sandbox's host"))
}

// AcceptRollback has another host take a sandbox whose host is lost, even from a replica that is out of date. If the host
// is not lost, it moves nothing.
func (s *Manager) AcceptRollback(ctx context.Context, workspace, ref string) error {
	_, err := s.onLive(ctx, workspace, ref, moves.ToRollBack, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		inspection, err := host.Inspect(ctx, id)
		return inspection.Report, err
	})
	return err
}

// Change edits a sandbox's settings.
func (s *Manager) Change(ctx context.Context, workspace, ref string, change sandbox.Change) (sandbox.Report, error) {
	if port := change.PutPort; port != nil && (port.Subdomain != "" || port.EdgePort != 0) {
		return s.putPort(ctx, workspace, ref, change)
	} else if change.Edit != nil && change.Edit.Name != nil {
		return NewIdentities(s).rename(ctx, workspace, ref, change)
	}
	return s.change(ctx, workspace, ref, change)
}

func (s *Manager) change(ctx context.Context, workspace, ref string, change sandbox.Change) (sandbox.Report, error) {
	return s.onLive(ctx, workspace, ref, moves.ToUse, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		if err := s.require(ctx, id, change.Needs()); err != nil {
			return sandbox.Report{}, err
		}
		return host.Change(ctx, id, change)
	})
}

// Inspect asks the host about a sandbox, without waking it.
func (s *Manager) Inspect(ctx context.Context, workspace, ref string) (inspection hostapi.Inspection, err error) {
	report, err := s.onLive(ctx, workspace, ref, moves.ToRead, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		inspection, err = host.Inspect(ctx, id)
		return inspection.Report, err
	})
	inspection.Report = report
	return inspection, err
}

func (s *Manager) onLive(ctx context.Context, workspace, ref string, why moves.Purpose, call func(*hostapi.Client, uuid.UUID) (sandbox.Report, error)) (sandbox.Report, error) {
	record, err := s.directory.Live(ctx, workspace, ref)
	if err != nil {
		return sandbox.Report{}, err
	}
	return s.mover.OnOwner(ctx, record, why, func(host *hostapi.Client) (sandbox.Report, error) { return call(host, record.ID) })
}

// Claim wakes a persistent sleeper, on another host if need be, and claims the running sandbox.
func (s *Manager) Claim(ctx context.Context, record sandbox.Record, demand sandbox.Demand) (claim sandbox.Claim, err error) {
	began, why := time.Now(), moves.ToWake
	if !record.Persistent || demand.Passive || demand.Epoch != 0 {
		why = moves.ToRead // This request cannot wake the sandbox, so do not move it to another host.
	}
	// If OnOwner tries again or fails after a claim was granted, that claim is on a copy that Redis has
	// overruled, and must be closed.
	dropClaim := func() {
		if claim != nil {
			_ = claim.Close()
		}
	}
	_, err = s.mover.OnOwner(ctx, record, why, func(host *hostapi.Client) (report sandbox.Report, err error) {
		dropClaim()
		if why == moves.ToWake && record.State == sandbox.Paused && demand.Port != 0 {
			claim, report, err = host.ClaimPaused(ctx, record, demand)
		} else {
			claim, report, err = host.Claim(ctx, record.ID, demand)
		}
		return report, err
	})
	if err != nil {
		if dropClaim(); sandbox.Is(err, sandbox.CodeNeedsRollback) {
			err = sandbox.Errorf(sandbox.CodeHostLost, "%s", sandbox.ProblemFor(err, "").Detail) // A visitor cannot accept a rollback, and can only wait.
		}
		return nil, err
	}
	if _, from := claim.Grant(); from != "" && s.onWake != nil {
		s.onWake(from, time.Since(began))
	}
	return claim, nil
}

// Delete deletes a sandbox in any state. If its host is away, the sweeper tells it later.
func (s *Manager) Delete(ctx context.Context, workspace, ref string) error {
	record, err := s.directory.Get(ctx, workspace, ref)
	if err != nil || record.State == sandbox.Deleted {
		return err
	}
	return s.deleter.Delete(context.WithoutCancel(ctx), record, sandbox.DeletedByRequest)
}

// SetDomain points a custom domain at a sandbox's port, unless another sandbox has it.
func (s *Manager) SetDomain(ctx context.Context, workspace, ref, domain string, port int) (sandbox.Record, error) {
	if err := sandbox.CheckPort("port", port); err != nil {
		return sandbox.Record{}, err
	}
	record, err := s.directory.Live(ctx, workspace, ref)
	if err != nil {
		return record, err
	}
	report, err := s.changeWithAddresses(ctx, record, sandbox.Change{Doors: sandbox.AccessChange{Domain: domain, Port: port}}, []string{domain})
	return report.Record, err
}

// Logs passes on the past output of a sandbox's services and then, if the query follows it, each new batch. It wakes nothing.
func (s *Manager) Logs(ctx context.Context, workspace, ref string, query sandbox.LogQuery, read func([]sandbox.LogLine)) error {
	record, err := s.directory.Live(ctx, workspace, ref)
	if err != nil {
		return err
	}
	host, err := s.fleet.Reach(ctx, record.Host)
	if err != nil {
		return err
	}
	return host.Logs(ctx, record.ID, query, read)
}
