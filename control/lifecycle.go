package control

import (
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
	return s.store.Lookup(ctx, workspace, ref)
}

// Get returns the record of one of a workspace's sandboxes, which may be deleted.
func (s *Service) Get(ctx context.Context, workspace, ref string) (sandbox.Record, error) {
	id, err := s.Resolve(ctx, workspace, ref)
	if err != nil {
		return sandbox.Record{}, err
	}
	record, err := s.store.Get(ctx, id)
	if err == nil && record.Workspace != workspace {
		return sandbox.Record{}, sandbox.NotFound()
	}
	return record, err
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
	return s.onLive(ctx, workspace, ref, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		return host.Act(ctx, id, hostapi.Act{Action: action})
	})
}

// Change edits a sandbox's clocks, ports or services.
func (s *Service) Change(ctx context.Context, workspace, ref string, change sandbox.Change) (sandbox.Report, error) {
	return s.onLive(ctx, workspace, ref, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		return host.Change(ctx, id, change)
	})
}

// Inspect asks the host about a sandbox, without waking it.
func (s *Service) Inspect(ctx context.Context, workspace, ref string) (inspection hostapi.Inspection, err error) {
	report, err := s.onLive(ctx, workspace, ref, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		inspection, err = host.Inspect(ctx, id)
		return inspection.Report, err
	})
	inspection.Report = report
	return inspection, err
}

func (s *Service) onLive(ctx context.Context, workspace, ref string, call func(*hostapi.Client, uuid.UUID) (sandbox.Report, error)) (sandbox.Report, error) {
	record, err := s.Live(ctx, workspace, ref)
	if err != nil {
		return sandbox.Report{}, err
	}
	return s.onHost(ctx, record, func(host *hostapi.Client) (sandbox.Report, error) { return call(host, record.ID) })
}

// Delete deletes a sandbox in any state. If its host is away, the sweeper tells it later.
func (s *Service) Delete(ctx context.Context, workspace, ref string) error {
	record, err := s.Get(ctx, workspace, ref)
	if err != nil || record.State == sandbox.Deleted {
		return err
	}
	return s.delete(context.WithoutCancel(ctx), record, sandbox.DeletedByRequest)
}

func (s *Service) delete(ctx context.Context, record sandbox.Record, reason sandbox.DeletedReason) error {
	if err := s.store.Tombstone(ctx, record, reason); err != nil {
		return err
	}
	if err := s.deleteOnHost(ctx, record, reason); err != nil {
		s.log.Warn("the host has yet to delete the sandbox", "sandbox", record.ID, "error", err)
	}
	return nil
}

// deleteWait is how long a deletion waits for its host before it is left to the sweeper.
const deleteWait = 15 * time.Second

func (s *Service) deleteOnHost(ctx context.Context, record sandbox.Record, reason sandbox.DeletedReason) error {
	ctx, cancel := context.WithTimeout(ctx, deleteWait)
	defer cancel()
	_, err := s.onHost(ctx, record, func(host *hostapi.Client) (sandbox.Report, error) {
		return host.Act(ctx, record.ID, hostapi.Act{Action: sandbox.Delete, Reason: reason})
	})
	return err
}

// Locate returns the record of a sandbox that is not deleted, whatever its workspace.
func (s *Service) Locate(ctx context.Context, id uuid.UUID) (sandbox.Record, error) {
	return undeleted(s.store.Get(ctx, id))
}

// Claim wakes a persistent sleeper and claims the running sandbox.
func (s *Service) Claim(ctx context.Context, record sandbox.Record, demand sandbox.Demand) (claim sandbox.Claim, err error) {
	_, err = s.onHost(ctx, record, func(host *hostapi.Client) (report sandbox.Report, err error) {
		claim, report, err = host.Claim(ctx, record.ID, demand)
		return report, err
	})
	return claim, err
}

// Touch records that each sandbox was last active the given time ago.
func (s *Service) Touch(ctx context.Context, idle map[uuid.UUID]time.Duration) error {
	return s.store.Touch(ctx, idle)
}
