package host

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/durable"
)

func moved() error {
	return sandbox.Errorf(sandbox.CodeMoving, "the sandbox is moving to another host")
}

// storageError names a failure of object storage for the client.
func storageError(what string, err error) error {
	switch _, named := errors.AsType[*sandbox.Error](err); {
	case named || err == nil:
		return err
	case errors.Is(err, replica.ErrDamaged):
		return sandbox.Errorf(sandbox.CodeReplicaDamaged, "%s, because %v", what, replica.ErrDamaged).Because(err)
	}
	return sandbox.Errorf(sandbox.CodeNoStorage, "%s, because a call to object storage failed", what).Because(err)
}

func noStorage() error {
	return sandbox.Errorf(sandbox.CodeNoStorage, "this needs object storage, and the host daemon was started without --storage")
}

// withdraw ends the claim that the replica is current, as it must before the disk can change. The
// write that does so fails if another host has taken the sandbox. It runs in a turn.
func (b *box) withdraw(ctx context.Context) error {
	b.upload.stop()
	m := b.manifest()
	if !m.Offered || !fencing {
		return nil
	}
	if b.host.storage == nil {
		return noStorage()
	}
	generation, err := b.host.storage.Advance(ctx, b.id, m.Record.Generation, replica.Entry{})
	if later, ok := errors.AsType[replica.Superseded](err); ok {
		return b.yield(later.By)
	}
	// Even a write that failed may have happened, so the replica no longer counts as current.
	m.Record.Durability = ""
	if err != nil {
		b.settle(m)
		return storageError("a replicated sandbox cannot wake until it is known to have one owner", err)
	}
	m.Record.Generation, m.Offered = generation, false
	b.settle(m)
	return nil
}

// amend commits new settings. While the replica is current it first takes a generation
// for them, or a host that is already fetching the sandbox would start it with the old ones. It runs in a turn.
func (b *box) amend(ctx context.Context, m manifest.Manifest) error {
	if !m.Offered {
		return b.commit(m)
	} else if b.host.storage == nil {
		return noStorage()
	}
	latest, err := b.host.storage.Latest(ctx, b.id)
	if err == nil {
		var entry replica.Entry
		if latest.Replica != nil && m.Record.Durability == sandbox.Replicated {
			entry.Replica = &replica.Replica{Bundle: latest.Replica.Bundle, Manifest: m.Stamped()}
		} else {
			m.Record.Durability, m.Offered = "", false
		}
		m.Record.Generation, err = b.host.storage.Advance(ctx, b.id, m.Record.Generation, entry)
	}
	if later, ok := errors.AsType[replica.Superseded](err); ok {
		return b.yield(later.By)
	} else if err != nil {
		return storageError("the settings of a replicated sandbox cannot change", err)
	}
	return b.commit(m)
}

// yield gives up a sandbox that has been deleted or taken elsewhere, and returns the error for the caller. It runs in a turn.
func (b *box) yield(to replica.Entry) error {
	if to.Deleted {
		b.because(sandbox.Reason(sandbox.DeletedByRequest), "while its host was out of reach")
		return errors.Join(sandbox.NotFound(), b.delete(sandbox.DeletedByRequest))
	}
	b.departed.Store(true)
	b.doom()
	b.recall(sandbox.Recall{Because: "the sandbox has moved to another host"})
	b.closeRelays()
	err := b.release()
	b.logs.mu.Lock()
	defer b.logs.mu.Unlock()
	if record := b.record(); err == nil && (record.Durability == sandbox.Replicated || record.State == sandbox.Deleted) {
		b.log.Info("sandbox has moved", "to", to.Host)
		err = errors.Join(manifest.Strip(b.dir), os.RemoveAll(b.dir))
	} else if err == nil {
		// It holds writes that no replica has. Giving them up was the user's choice, but destroying them is the operator's.
		err = b.host.setAside(b.dir)
	}
	if err != nil {
		b.log.Error("could not clear away a sandbox that has moved; the next start tries again", "error", err)
	}
	b.host.forget(b)
	b.host.changes.Add(uuid.Nil) // The count of sandboxes has changed.
	return moved()
}

// setAside keeps the folder of a copy that a replica has replaced.
func (h *Host) setAside(dir string) error {
	kept := filepath.Join(h.Dir, "superseded", filepath.Base(dir)+time.Now().UTC().Format("-20060102T150405.000"))
	h.Log.Warn("a replica has replaced this copy of a sandbox, which is stopped and set aside", "folder", kept)
	return errors.Join(durable.MkdirAll(filepath.Dir(kept), 0o700), durable.Rename(dir, kept))
}

// overrule is yield from outside a turn, if entry is later than what the host has.
func (b *box) overrule(entry replica.Entry) {
	record := b.record()
	deleted := entry.Deleted && record.State != sandbox.Deleted
	taken := !entry.Deleted && entry.Host != b.host.id && entry.Generation > record.Generation
	if !fencing || !deleted && !taken {
		return
	}
	if taken {
		b.departed.Store(true)
	}
	b.doom()
	b.turn <- struct{}{}
	defer b.endTurn()
	if listed, _ := b.host.find(b.id); listed == b {
		_ = b.yield(entry) // The error is for a caller who wanted the sandbox.
	}
}

// Overrule takes Redis's word that a sandbox has been deleted, or has passed to another host.
func (h *Host) Overrule(record sandbox.Record) {
	if b, err := h.find(record.ID); err == nil {
		b.overrule(replica.Entry{Generation: record.Generation, Host: record.Host, Deleted: record.State == sandbox.Deleted})
	}
}

// Bury records in object storage that another host's sandbox is deleted, and removes its replica.
func (h *Host) Bury(ctx context.Context, id uuid.UUID) error {
	if h.storage == nil {
		return noStorage()
	}
	return storageError("the deletion could not be recorded", h.storage.Bury(ctx, id, false))
}

// erase removes what object storage has of a deleted sandbox.
func (b *box) erase(ctx context.Context) error {
	if !b.manifest().Stored || b.host.storage == nil {
		return nil
	}
	err := b.host.storage.Bury(ctx, b.id, true)
	if later, ok := errors.AsType[replica.Superseded](err); ok {
		// This copy goes alone, tombstone and all, or its old deadline would end the real one.
		b.overrule(later.By)
	} else if err != nil {
		return err
	}
	b.turn <- struct{}{}
	defer b.endTurn()
	if m := b.manifest(); m.Stored && !b.departed.Load() {
		m.Stored = false
		b.settle(m)
	}
	return nil
}
