package host

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Templates, agents and snapshots never change, so they need no owner: any host stores them, and any fetches them.

// shareBasis stores the template and the agent that a disk and its image are of no use without.
func (h *Host) shareBasis(ctx context.Context, m manifest.Manifest) error {
	id := m.Record.TemplateID
	err := h.share(ctx, replica.Template(id), h.Templates.Rootfs(id), ".")
	if _, missing := os.Stat(h.agentPath(m.Agent)); err == nil && m.Agent != "" && missing == nil {
		err = h.share(ctx, replica.Agent(m.Agent), h.agentPath(""), m.Agent)
	}
	return err
}

func (h *Host) share(ctx context.Context, item replica.Item, dir, name string) error {
	if _, known := h.shared.Load(item); known {
		return nil
	}
	// It outlasts the upload that asked for it, or a large template would never finish under short sleeps.
	select {
	case result := <-h.transfers.DoChan("share "+string(item), func() (any, error) {
		err := h.storage.Share(h.life, item, dir, []string{name}, replica.Index{})
		if err == nil {
			h.shared.Store(item, nil)
			h.changes.Add(uuid.Nil)
		}
		return nil, err
	}):
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *Host) fetch(item replica.Item, dir string) error {
	if h.storage == nil {
		return noStorage()
	}
	err := h.storage.Fetch(h.life, item, dir)
	if err == nil {
		h.shared.Store(item, nil)
	}
	return err
}

// fetchAgent gets the agent that a memory image maps. If its copy is damaged, the sandbox boots from its disk.
func (h *Host) fetchAgent(m manifest.Manifest) error {
	if _, err := os.Stat(h.agentPath(m.Agent)); err == nil || m.Image == nil {
		return nil
	}
	dir, err := os.MkdirTemp(h.agentPath(""), "incoming")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err = h.fetch(replica.Agent(m.Agent), dir); errors.Is(err, replica.ErrDamaged) {
		return nil
	} else if err = errors.Join(err, durable.SyncTree(dir)); err != nil {
		return err
	}
	// A link, unlike a rename, never replaces a file that a guest has just mapped.
	if err := os.Link(filepath.Join(dir, m.Agent), h.agentPath(m.Agent)); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return durable.Sync(h.agentPath(""))
}

func (h *Host) replicateSnapshot(id uuid.UUID, s *snapshot) error {
	ctx, cancel := context.WithCancel(h.life)
	defer cancel()
	s.stopUpload.Store(&cancel)
	s.copying.RLock()
	defer s.copying.RUnlock()
	current, listed := h.ReportSnapshot(id)
	if !listed || current.Durability == sandbox.Replicated {
		return nil
	}
	current.Durability = sandbox.Replicated
	stored, dir := manifest.Snapshot{Snapshot: current, Source: s.Source.Stamped()}, h.snapshotDir(current.ID)
	names, err := manifest.Content(dir)
	if err = errors.Join(err, h.shareBasis(ctx, s.Source)); err == nil {
		err = h.storage.Share(ctx, replica.Snapshot(current.ID), dir, names, replica.Index{Snapshot: &stored})
	}
	if err != nil {
		return err
	}
	h.mu.Lock()
	s.Snapshot.Snapshot.Durability = sandbox.Replicated
	h.mu.Unlock()
	h.changes.Add(id)
	return stored.Save(dir)
}
