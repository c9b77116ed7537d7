package library

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Snapshots keeps the snapshots that users have taken on this host.
type Snapshots struct {
	registry *instance.Registry

	mu  sync.Mutex // guards all, and the stored field of each
	all map[uuid.UUID]*snapshot
}

type snapshot struct {
	stored manifest.Snapshot
	// copying is held for reading while a sandbox or a replica is made from the folder.
	copying    sync.RWMutex
	stopUpload atomic.Pointer[context.CancelFunc]
}

// loadSnapshots also removes what a crash has left of snapshots that were being taken or deleted, and of forks.
func loadSnapshots(registry *instance.Registry) *Snapshots {
	s := &Snapshots{registry: registry, all: map[uuid.UUID]*snapshot{}}
	entries, _ := os.ReadDir(s.Folder("")) // The folder is missing until the first snapshot.
	for _, entry := range entries {
		dir := s.Folder(entry.Name())
		id, _ := sandbox.ParseSnapshotID(entry.Name())
		switch stored, err := manifest.LoadSnapshot(dir); {
		case errors.Is(err, os.ErrNotExist):
			_ = os.RemoveAll(dir) // A folder that is not removed costs only disk.
		case err != nil:
			registry.Log.Error("leaving a snapshot untouched", "folder", dir, "error", err)
			registry.AddUnreadable(id, err)
		default:
			s.Add(id, stored)
		}
	}
	return s
}

// Folder returns the folder of the snapshot with this name.
func (s *Snapshots) Folder(name string) string {
	return filepath.Join(s.registry.Dir, "snapshots", name)
}

// Add lists a snapshot that is on disk, and queues it for Redis and for object storage.
func (s *Snapshots) Add(id uuid.UUID, stored manifest.Snapshot) sandbox.Snapshot {
	if stored.Snapshot.Runtime = stored.Source.Record.Runtime; s.registry.Replicates && stored.Snapshot.Durability == "" {
		stored.Snapshot.Durability = sandbox.Replicating
		defer s.registry.Unreplicated.Add(id)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all[id] = &snapshot{stored: stored}
	s.registry.Unreported.Add(id)
	s.registry.Untidy.Add(id)
	return stored.Snapshot
}

func (s *Snapshots) find(id uuid.UUID) (*snapshot, manifest.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.all[id]; found != nil {
		return found, found.stored
	}
	return nil, manifest.Snapshot{}
}

// Get returns a snapshot, if the host has it.
func (s *Snapshots) Get(id uuid.UUID) (sandbox.Snapshot, bool) {
	found, stored := s.find(id)
	return stored.Snapshot, found != nil
}

// All returns every snapshot.
func (s *Snapshots) All() map[uuid.UUID]manifest.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := map[uuid.UUID]manifest.Snapshot{}
	for id, snapshot := range s.all {
		all[id] = snapshot.stored
	}
	return all
}

// Count returns how many snapshots there are.
func (s *Snapshots) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.all)
}

// SetDurability changes what is reported of a snapshot's replica.
func (s *Snapshots) SetDurability(id uuid.UUID, durability sandbox.Durability) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.all[id]; found != nil {
		found.stored.Snapshot.Durability = durability
		s.registry.Unreported.Add(id)
		s.registry.Untidy.Add(id)
	}
}

// Use returns one of a workspace's snapshots, which is not deleted before done is called.
func (s *Snapshots) Use(workspace, name string) (from Source, done func(), err error) {
	id, _ := sandbox.ParseSnapshotID(name)
	found, stored := s.find(id)
	if found == nil || stored.Snapshot.Workspace != workspace {
		return Source{}, nil, sandbox.NoSnapshot()
	}
	found.copying.RLock()
	current, stored := s.find(id)
	if current == nil {
		found.copying.RUnlock()
		return Source{}, nil, sandbox.NoSnapshot()
	}
	return Source{Dir: s.Folder(sandbox.SnapshotID(id)), Manifest: stored.Source}, found.copying.RUnlock, nil
}

// Stored returns a snapshot's file, if the host has the snapshot.
func (s *Snapshots) Stored(id uuid.UUID) (manifest.Snapshot, bool) {
	found, stored := s.find(id)
	return stored, found != nil
}

// ReplaceImage gives a snapshot another form of its memory image, which install returns. It waits until nothing is copying the snapshot.
func (s *Snapshots) ReplaceImage(id uuid.UUID, install func() (manifest.Image, error)) error {
	found, _ := s.find(id)
	if found == nil {
		return nil
	}
	found.copying.Lock()
	defer found.copying.Unlock()
	current, stored := s.find(id)
	if current == nil {
		return nil
	}
	var err error
	dir := s.Folder(sandbox.SnapshotID(id))
	if stored.Source.Image, err = install(); err == nil {
		err = stored.Save(dir)
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	found.stored.Source.Image = stored.Source.Image
	s.mu.Unlock()
	return memimage.Tidy(dir, stored.Source.Image)
}

// Upload calls send with a snapshot, if the host has it. A removal of the snapshot cancels the context of
// send, and waits for send to return.
func (s *Snapshots) Upload(id uuid.UUID, send func(context.Context, manifest.Snapshot) error) error {
	found, _ := s.find(id)
	if found == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(s.registry.Life)
	defer cancel()
	found.stopUpload.Store(&cancel)
	found.copying.RLock()
	defer found.copying.RUnlock()
	if current, stored := s.find(id); current != nil {
		return send(ctx, stored)
	}
	return nil
}

// Remove deletes a snapshot, if the host has it. Once nothing is using the snapshot it calls first, and
// keeps the snapshot if first fails.
func (s *Snapshots) Remove(id uuid.UUID, first func() error) error {
	if found, _ := s.find(id); found != nil {
		if stop := found.stopUpload.Load(); stop != nil {
			(*stop)()
		}
		found.copying.Lock()
		defer found.copying.Unlock()
	}
	if err := first(); err != nil {
		return err
	}
	dir := s.Folder(sandbox.SnapshotID(id))
	err := os.Remove(filepath.Join(dir, manifest.SnapshotFile))
	if err == nil {
		err = durable.Sync(dir)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	s.mu.Lock()
	delete(s.all, id)
	s.mu.Unlock()
	s.registry.Unreported.Add(uuid.Nil) // The count of snapshots has changed.
	defer s.registry.Untidy.Add(id)     // Its packs may now be unused.
	return os.RemoveAll(dir)
}
