// Package directory finds sandboxes, snapshots and events, and keeps each workspace to its own.
package directory

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/fleet"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Directory reads Redis, and asks a host only for a sandbox's earlier events. It wakes nothing.
type Directory struct {
	store *store.Store
	fleet *fleet.Fleet
}

// New returns a Directory.
func New(store *store.Store, fleet *fleet.Fleet) *Directory { return &Directory{store, fleet} }

// Resolve returns the ID that ref stands for, which is an ID or a name. Only a
// name needs Redis, and only a name is checked against the workspace.
func (s *Directory) Resolve(ctx context.Context, workspace, ref string) (uuid.UUID, error) {
	if id, ok := sandbox.ParseID(ref); ok {
		return id, nil
	}
	began := time.Now()
	id, err := s.store.Lookup(ctx, workspace, ref)
	return id, s.fleet.ConfirmMissing(ctx, began, err)
}

// Get returns the record of one of a workspace's sandboxes, which may be deleted.
func (s *Directory) Get(ctx context.Context, workspace, ref string) (sandbox.Record, error) {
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

func (s *Directory) record(ctx context.Context, id uuid.UUID) (sandbox.Record, error) {
	began := time.Now()
	record, err := s.store.Get(ctx, id)
	return record, s.fleet.ConfirmMissing(ctx, began, err)
}

// Live is like Get, but treats a deleted sandbox as not found.
func (s *Directory) Live(ctx context.Context, workspace, ref string) (sandbox.Record, error) {
	return undeleted(s.Get(ctx, workspace, ref))
}

func undeleted(record sandbox.Record, err error) (sandbox.Record, error) {
	if err == nil && record.State == sandbox.Deleted {
		return sandbox.Record{}, sandbox.NotFound()
	}
	return record, err
}

// Locate returns the record of a sandbox that is not deleted, whatever its workspace.
func (s *Directory) Locate(ctx context.Context, id uuid.UUID) (sandbox.Record, error) {
	return undeleted(s.record(ctx, id))
}

// Query selects a page of sandboxes. Deleted ones are listed only if State asks for them.
type Query struct {
	State    sandbox.State
	Name     string
	ParentID uuid.UUID
	Metadata map[string]string
	Cursor   string
	Limit    int
	// Search has words that must each be part of a sandbox's name, ID or template, or of one of its KEY=VALUE labels.
	Search      string
	NewestFirst bool
}

// List returns a page of a workspace's sandboxes, and the cursor of the next.
func (s *Directory) List(ctx context.Context, workspace string, query Query) ([]sandbox.Record, string, error) {
	filter := store.Filter{State: query.State, Name: query.Name, ParentID: query.ParentID, Metadata: query.Metadata, Search: query.Search, NewestFirst: query.NewestFirst}
	return s.store.List(ctx, workspace, filter, query.Cursor, max(query.Limit, 1))
}

// CountStates counts a workspace's sandboxes in each state but deleted.
func (s *Directory) CountStates(ctx context.Context, workspace string) (map[sandbox.State]int, error) {
	return s.store.CountStates(ctx, workspace)
}

// Touch records that each sandbox was last active the given time ago.
func (s *Directory) Touch(ctx context.Context, idle map[uuid.UUID]time.Duration) error {
	return s.store.Touch(ctx, idle)
}

// FindDomain returns the record of the sandbox that has a custom domain, or any other address. It wakes nothing.
func (s *Directory) FindDomain(ctx context.Context, domain string) (sandbox.Record, error) {
	began := time.Now()
	id, err := s.store.Domain(ctx, domain)
	if err != nil {
		return sandbox.Record{}, s.fleet.ConfirmMissing(ctx, began, err)
	}
	record, err := s.Locate(ctx, id)
	if err == nil && !slices.Contains(record.Addresses(), domain) {
		return sandbox.Record{}, sandbox.NotFound()
	}
	return record, err
}

// Census counts the sandboxes in each state but deleted.
func (s *Directory) Census(ctx context.Context) (map[sandbox.State]int, error) {
	return s.store.Census(ctx)
}

// Snapshot returns one of a workspace's snapshots.
func (s *Directory) Snapshot(ctx context.Context, workspace, ref string) (sandbox.Snapshot, error) {
	id, ok := sandbox.ParseSnapshotID(ref)
	if !ok {
		return sandbox.Snapshot{}, sandbox.NoSnapshot()
	}
	began := time.Now()
	snapshot, err := s.store.Snapshot(ctx, id)
	if err == nil && snapshot.Workspace != workspace {
		return sandbox.Snapshot{}, sandbox.NoSnapshot()
	}
	return snapshot, s.fleet.ConfirmMissing(ctx, began, err)
}

// SnapshotNamed is Snapshot for a ref that may also be a name, in any letter case. Names need not be unique, and one that is not is refused.
func (s *Directory) SnapshotNamed(ctx context.Context, workspace, ref string) (found sandbox.Snapshot, _ error) {
	if _, isID := sandbox.ParseSnapshotID(ref); isID {
		return s.Snapshot(ctx, workspace, ref)
	}
	began := time.Now()
	for cursor, more := "", true; more; more = cursor != "" {
		page, next, err := s.store.Snapshots(ctx, workspace, uuid.Nil, cursor, 500)
		if cursor = next; err != nil {
			return found, err
		}
		for _, snapshot := range page {
			if snapshot.Name == "" || !strings.EqualFold(strings.TrimSpace(snapshot.Name), strings.TrimSpace(ref)) {
				continue
			} else if found.ID != "" {
				return found, sandbox.Invalid("from_snapshot", "%.80q is the name of both %s and %s; give an ID", ref, found.ID, snapshot.ID)
			}
			found = snapshot
		}
	}
	if found.ID == "" {
		return found, s.fleet.ConfirmMissing(ctx, began, sandbox.NoSnapshot())
	}
	return found, nil
}

// Snapshots returns a page of a workspace's snapshots, oldest first. Unless of is uuid.Nil, it lists only
// the snapshots of that sandbox.
func (s *Directory) Snapshots(ctx context.Context, workspace string, of uuid.UUID, cursor string, limit int) ([]sandbox.Snapshot, string, error) {
	return s.store.Snapshots(ctx, workspace, of, cursor, max(limit, 1))
}
