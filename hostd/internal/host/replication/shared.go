package replication

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
	"golang.org/x/sync/singleflight"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/hostd/internal/host/pace"
	"github.com/rouse-proxy/rouse/hostd/internal/layers"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/chunks"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Shared copies templates, agents and snapshots. They never change, so they need no owner: any host may store or fetch them.
type Shared struct {
	registry  *instance.Registry
	library   *library.Library
	pacer     *pace.Pacer
	storage   *replica.Store
	chunked   atomic.Bool
	transfers singleflight.Group // by direction and item
	stored    sync.Map           // the replica.Items that are known to be in storage
	// removed maps the ID of each snapshot that an audit found deleted to its record, which Redis may have been sent since.
	removed sync.Map
}

// HeldTemplates lists the templates of every workspace.
func (s *Shared) HeldTemplates() (held []hostapi.HeldTemplate) {
	for _, t := range s.library.Templates.Store.List() {
		_, replicated := s.stored.Load(replica.Template(t.ID))
		held = append(held, hostapi.HeldTemplate{Template: t, Replicated: replicated})
	}
	return held
}

func (s *Shared) uploadTemplates() (err error) {
	for _, t := range s.library.Templates.Store.List() {
		err = errors.Join(err, s.uploadTemplate(s.registry.Life, t.ID))
	}
	return err
}

func (s *Shared) uploadTemplate(ctx context.Context, id string) error {
	return s.upload(ctx, replica.Template(id), s.library.Templates.Store.Layers(id), ".")
}

// uploadNeeds stores the template and the agent without which a disk and its memory image are of no use.
func (s *Shared) uploadNeeds(ctx context.Context, m manifest.Manifest) error {
	err := s.uploadTemplate(ctx, m.Record.TemplateID)
	if err == nil && m.Agent != "" && s.library.Agents.Check(m.Agent) == nil {
		err = s.upload(ctx, replica.Agent(m.Agent), layers.Stack{s.library.Agents.Dir}, m.Agent)
	}
	return err
}

func (s *Shared) upload(ctx context.Context, item replica.Item, folders layers.Stack, name string) error {
	if _, known := s.stored.Load(item); known {
		return nil
	}
	// The upload goes on after ctx ends. Otherwise a large template would never finish uploading if
	// its sandboxes slept only briefly.
	select {
	case result := <-s.transfers.DoChan("upload "+string(item), func() (any, error) {
		dir, release, err := folders.Merge()
		if err != nil {
			return nil, err
		}
		defer release()
		err = s.storage.Share(s.registry.Life, item, replica.Content{Dir: dir, Names: []string{name}}, nil)
		if err == nil {
			s.stored.Store(item, nil)
			s.registry.Unreported.Add(uuid.Nil)
		}
		return nil, err
	}):
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Shared) uploadSnapshot(id uuid.UUID) error {
	return s.library.Snapshots.Upload(id, func(ctx context.Context, stored manifest.Snapshot) error {
		if stored.Snapshot.Durability == sandbox.Replicated {
			return nil
		}
		stored.Snapshot.Durability, stored.Source = sandbox.Replicated, stored.Source.Stamped()
		dir := s.library.Snapshots.Folder(stored.Snapshot.ID)
		if err := s.uploadNeeds(ctx, stored.Source); err != nil {
			return err
		}
		share := func(snapshot manifest.Snapshot) error {
			content, done, err := s.openContent(dir, snapshot.Source.Image, func() error { return s.pacer.Yield(ctx) })
			if err != nil {
				return err
			}
			defer done()
			return s.storage.Share(ctx, replica.Snapshot(snapshot.Snapshot.ID), content, &snapshot)
		}
		err := share(stored)
		if errors.Is(err, chunks.ErrDamaged) {
			// Its copies boot from its disk, as they do on this host.
			diskOnly := stored
			diskOnly.Source.Image = nil
			err = share(diskOnly)
		}
		if err != nil {
			return err
		}
		s.library.Snapshots.SetDurability(id, sandbox.Replicated)
		return stored.Save(dir)
	})
}

func (s *Shared) fetch(item replica.Item, dir string) error {
	if s.storage == nil {
		return noStorage()
	}
	err := s.storage.Fetch(s.registry.Life, item, dir)
	if err == nil {
		s.stored.Store(item, nil)
	}
	return err
}

// fetchAgent gets the agent that a memory image maps. If the agent's copy in storage is damaged, that is no error,
// and the sandbox boots from its disk.
func (s *Shared) fetchAgent(m manifest.Manifest) error {
	agents := s.library.Agents
	if agents.Check(m.Agent) == nil || m.Image == nil {
		return nil
	}
	dir, err := os.MkdirTemp(agents.Dir, "incoming")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err = s.fetch(replica.Agent(m.Agent), dir); errors.Is(err, replica.ErrDamaged) {
		return nil
	} else if err = errors.Join(err, durable.SyncTree(dir)); err != nil {
		return err
	}
	// A link, unlike a rename, never replaces a file that a guest has just mapped.
	if err := os.Link(filepath.Join(dir, m.Agent), agents.Path(m.Agent)); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return durable.Sync(agents.Dir)
}

// fetchTemplate makes sure that the host has a template's files, until unpin is called.
func (s *Shared) fetchTemplate(id, workspace string) (unpin func(), err error) {
	item, store := replica.Template(id), s.library.Templates.Store
	unpin = s.library.Templates.Pin(id)
	_, err, _ = s.transfers.Do("fetch "+string(item), func() (any, error) {
		if store.Has(id) {
			return nil, nil
		}
		return nil, store.Receive(id, workspace, func(rootfs string) error { return s.fetch(item, rootfs) })
	})
	if err != nil {
		unpin()
		return nil, storageError("the template could not be fetched", err)
	}
	return unpin, nil
}

// AdoptTemplate fetches another host's template, and stores it under the template's name.
func (s *Shared) AdoptTemplate(t sandbox.Template) error {
	unpin, err := s.fetchTemplate(t.ID, t.Workspace)
	if err != nil {
		return err
	}
	defer unpin()
	return s.library.Templates.Adopt(t)
}

// RemoveSnapshot deletes a snapshot, if the host has it. Unless keepReplica is set, it also deletes the replica. Sandboxes
// made from the snapshot are not affected.
func (s *Shared) RemoveSnapshot(ctx context.Context, id uuid.UUID, keepReplica bool) error {
	return s.library.Snapshots.Remove(id, func() error {
		if s.storage == nil || keepReplica {
			return nil
		}
		return storageError("the snapshot's replica could not be removed", s.storage.Remove(ctx, replica.Snapshot(sandbox.SnapshotID(id))))
	})
}

// Repair queues the templates, agents and snapshots that object storage has lost, and removes the snapshots
// that storage marks as deleted.
func (s *Shared) Repair(ctx context.Context) error {
	if s.storage == nil {
		return nil
	}
	for item := range s.stored.Range {
		if has, err := s.storage.Has(ctx, item.(replica.Item)); err != nil {
			return storageError("the replicas could not be checked", err)
		} else if !has {
			s.stored.Delete(item)
			s.registry.Unreplicated.Add(uuid.Nil)
		}
	}
	for id := range s.library.Snapshots.All() {
		if err := s.repairSnapshot(ctx, id); err != nil {
			return storageError("the replicas could not be checked", err)
		}
	}
	return nil
}

func (s *Shared) repairSnapshot(ctx context.Context, id uuid.UUID) error {
	before, listed := s.library.Snapshots.Get(id)
	item := replica.Snapshot(sandbox.SnapshotID(id))
	if removed, err := s.storage.Removed(ctx, item); err != nil || !listed {
		return err
	} else if removed {
		s.removed.Store(id, before)
		defer s.registry.Unreported.Add(id)
		return s.RemoveSnapshot(ctx, id, false)
	}
	has, err := s.storage.Has(ctx, item)
	if err == nil && !has && before.Durability == sandbox.Replicated {
		s.library.Snapshots.SetDurability(id, sandbox.Replicating)
		s.registry.Unreplicated.Add(id)
	}
	return err
}

// Removed returns a snapshot that an audit has found deleted.
func (s *Shared) Removed(id uuid.UUID) (sandbox.Snapshot, bool) {
	value, removed := s.removed.Load(id)
	snapshot, _ := value.(sandbox.Snapshot)
	return snapshot, removed
}
