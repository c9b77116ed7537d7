package host

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// snapshot is one that a user asked for.
type snapshot struct {
	manifest.Snapshot // its Durability is guarded by host.mu
	// copying is held for reading while a sandbox or a replica is made from the folder.
	copying    sync.RWMutex
	stopUpload atomic.Pointer[context.CancelFunc]
}

// list makes a snapshot that is on disk one of the host's.
func (h *Host) list(id uuid.UUID, stored manifest.Snapshot) sandbox.Snapshot {
	if stored.Snapshot.Runtime = stored.Source.Record.Runtime; h.storage != nil && stored.Snapshot.Durability == "" {
		stored.Snapshot.Durability = sandbox.Replicating
		defer h.unreplicated.Add(id)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.snapshots[id] = &snapshot{Snapshot: stored}
	h.changes.Add(id)
	return stored.Snapshot
}

func (h *Host) findSnapshot(id uuid.UUID) *snapshot {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.snapshots[id]
}

func (h *Host) snapshotDir(name string) string { return filepath.Join(h.Dir, "snapshots", name) }

// loadSnapshots also removes what a crash has left of snapshots that were being taken or deleted, and of forks.
func (h *Host) loadSnapshots() {
	entries, _ := os.ReadDir(h.snapshotDir("")) // Missing until the first snapshot.
	for _, entry := range entries {
		dir := h.snapshotDir(entry.Name())
		id, _ := sandbox.ParseSnapshotID(entry.Name())
		stored, err := manifest.LoadSnapshot(dir)
		switch {
		case errors.Is(err, os.ErrNotExist):
			_ = os.RemoveAll(dir) // What stays costs only disk.
		case err != nil:
			h.Log.Error("leaving a snapshot untouched", "folder", dir, "error", err)
			h.unreadable[id] = err
		default:
			h.list(id, stored)
		}
	}
}

func (h *Host) allSnapshots() []*snapshot {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.snapshots))
}

// ReportSnapshot returns the present account of a snapshot, if the host has one with this UUID.
func (h *Host) ReportSnapshot(id uuid.UUID) (sandbox.Snapshot, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.snapshots[id]; s != nil {
		return s.Snapshot.Snapshot, true
	}
	return sandbox.Snapshot{}, false
}

// Snapshot copies a sandbox in any state, and wakes nothing. Repeating it changes nothing.
func (h *Host) Snapshot(ctx context.Context, id uuid.UUID, take hostapi.TakeSnapshot) (hostapi.Taken, error) {
	b, err := h.find(id)
	if err != nil {
		return hostapi.Taken{}, err
	}
	var taken hostapi.Taken
	taken.Report, err = b.inTurn(ctx, func(ctx context.Context) error {
		var exists bool
		if taken.Snapshot, exists = h.ReportSnapshot(take.ID); exists {
			return nil
		}
		name := sandbox.SnapshotID(take.ID)
		from, err := b.capture(ctx, h.snapshotDir(name), name)
		if err != nil {
			return err
		}
		record := from.man.Record
		taken.Snapshot = sandbox.Snapshot{
			ID: name, Name: take.Name, Workspace: record.Workspace, SandboxID: id, CreatedAt: time.Now().UTC(), Host: h.id,
			HasMemory: from.man.Image != nil, SizeBytes: storedBytes(from.dir, from.man.Image), Spec: record.Spec,
		}
		stored := manifest.Snapshot{Snapshot: taken.Snapshot, Source: from.man}
		if err := stored.Save(from.dir); err != nil {
			_ = os.RemoveAll(from.dir) // The next start removes what is left.
			return sandbox.Errorf(sandbox.CodeSnapshotFailed, "the snapshot could not be recorded: %v", err)
		}
		taken.Snapshot = h.list(take.ID, stored)
		return nil
	})
	return taken, err
}

// useSnapshot returns a workspace's snapshot, which is not deleted before done is called.
func (h *Host) useSnapshot(workspace, name string) (from source, done func(), err error) {
	id, _ := sandbox.ParseSnapshotID(name)
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.snapshots[id]
	if s == nil || s.Snapshot.Snapshot.Workspace != workspace || !s.copying.TryRLock() {
		return source{}, nil, sandbox.NoSnapshot()
	}
	return source{dir: h.snapshotDir(sandbox.SnapshotID(id)), man: s.Source}, s.copying.RUnlock, nil
}

// RemoveSnapshot deletes a snapshot, if the host has it, and unless keepReplica its replica. Its copies are not affected.
func (h *Host) RemoveSnapshot(ctx context.Context, id uuid.UUID, keepReplica bool) error {
	if s := h.findSnapshot(id); s != nil {
		if stop := s.stopUpload.Load(); stop != nil {
			(*stop)()
		}
		s.copying.Lock()
		defer s.copying.Unlock()
	}
	if h.storage != nil && !keepReplica {
		if err := h.storage.Remove(ctx, replica.Snapshot(sandbox.SnapshotID(id))); err != nil {
			return storageError("the snapshot's replica could not be removed", err)
		}
	}
	dir := h.snapshotDir(sandbox.SnapshotID(id))
	err := os.Remove(filepath.Join(dir, manifest.SnapshotFile))
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	} else if err == nil {
		err = durable.Sync(dir)
	}
	if err != nil {
		return err
	}
	h.mu.Lock()
	delete(h.snapshots, id)
	h.mu.Unlock()
	h.changes.Add(uuid.Nil) // The count of snapshots has changed.
	return os.RemoveAll(dir)
}
