package replication

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Unpublish records in object storage that the replica is no longer current. That write fails if another host has taken the sandbox.
func (r *Replicator) Unpublish(t *instance.Turn) error {
	stopUpload(t)
	m := t.Manifest()
	if !m.Published || !fencing {
		return nil
	} else if r.storage == nil {
		return noStorage()
	}
	generation, err := r.storage.Advance(t.Life, t.ID, m.Record.Generation, replica.Entry{})
	if later, ok := errors.AsType[replica.Superseded](err); ok {
		return r.giveUp(t, later.By)
	}
	// Even a write that failed may have happened, so the replica no longer counts as current.
	if m.Record.Durability = ""; err == nil {
		m.Record.Generation, m.Published = generation, false
	}
	t.Set(m, instance.Save)
	return storageError("a replicated sandbox cannot wake until it is known to have one owner", err)
}

// CommitSettings is Turn.Commit for new settings. While the replica is published it first writes the settings to object
// storage as a new generation. Otherwise a host that is already fetching the sandbox would start it with the old settings.
func (r *Replicator) CommitSettings(t *instance.Turn, m manifest.Manifest) error {
	if !m.Published {
		return t.Commit(m)
	} else if r.storage == nil {
		return noStorage()
	}
	latest, err := r.storage.Latest(t.Life, t.ID)
	if err == nil {
		var entry replica.Entry
		if latest.Replica != nil && m.Record.Durability == sandbox.Replicated {
			if entry.Replica, err = r.storage.Describe(latest.Replica.Bundle, m); err != nil {
				return storageError("the settings of a replicated sandbox cannot change", err)
			}
		} else {
			m.Record.Durability, m.Published = "", false
		}
		m.Record.Generation, err = r.storage.Advance(t.Life, t.ID, m.Record.Generation, entry)
	}
	if later, ok := errors.AsType[replica.Superseded](err); ok {
		return r.giveUp(t, later.By)
	} else if err != nil {
		return storageError("the settings of a replicated sandbox cannot change", err)
	}
	return t.Commit(m)
}

// giveUp ends this host's copy of a sandbox that has been deleted or taken elsewhere, and returns the error for the caller.
func (r *Replicator) giveUp(t *instance.Turn, to replica.Entry) error {
	if to.Deleted {
		t.Because(sandbox.Reason(sandbox.DeletedByRequest), "while its host was out of reach")
		return errors.Join(sandbox.NotFound(), r.driver.Delete(t, sandbox.DeletedByRequest))
	}
	t.Moved.Store(true)
	t.Interrupt()
	t.RecallClaims(sandbox.Recall{Because: "the sandbox has moved to another host"})
	t.Relays.Close()
	err := r.driver.Release(t)
	t.Logs.Lock()
	defer t.Logs.Unlock()
	if record := t.Record(); err == nil && (record.Durability == sandbox.Replicated || record.State == sandbox.Deleted) {
		t.Log.Info("sandbox has moved", "to", to.Host)
		err = errors.Join(manifest.Strip(t.Dir), os.RemoveAll(t.Dir))
	} else if err == nil {
		// This copy holds writes that no replica has. The user chose to give them up, but only the operator may destroy them.
		err = r.setAside(t.Dir)
	}
	if err != nil {
		t.Log.Error("could not clear away a sandbox that has moved; the next start tries again", "error", err)
	}
	r.registry.Remove(t.Instance)
	r.registry.Untidy.Add(t.ID)
	r.registry.Unreported.Add(uuid.Nil) // The count of sandboxes has changed.
	return instance.Moving()
}

// setAside keeps the folder of a copy that a replica has replaced.
func (r *Replicator) setAside(dir string) error {
	kept := filepath.Join(r.registry.Dir, "superseded", filepath.Base(dir)+time.Now().UTC().Format("-20060102T150405.000"))
	r.registry.Log.Warn("a replica has replaced this copy of a sandbox, which is stopped and set aside", "folder", kept)
	return errors.Join(durable.MkdirAll(filepath.Dir(kept), 0o700), durable.Rename(dir, kept))
}

// giveUpIfSuperseded calls giveUp if entry is later than what the host has. It cuts short the transition in progress.
func (r *Replicator) giveUpIfSuperseded(i *instance.Instance, entry replica.Entry) {
	record := i.Record()
	deleted := entry.Deleted && record.State != sandbox.Deleted
	taken := !entry.Deleted && entry.Host != r.registry.HostID && entry.Generation > record.Generation
	if !fencing || !deleted && !taken {
		return
	}
	if taken {
		i.Moved.Store(true)
	}
	i.Interrupt()
	t := i.AwaitTurn()
	defer t.End()
	if listed, _ := r.registry.Find(i.ID); listed == i {
		_ = r.giveUp(t, entry) // The error matters only to a caller that wanted to use the sandbox.
	}
}

// Overrule gives up a sandbox because Redis says that it has been deleted, or has passed to another host.
func (r *Replicator) Overrule(record sandbox.Record) {
	if i, err := r.registry.Find(record.ID); err == nil {
		r.giveUpIfSuperseded(i, replica.Entry{Generation: record.Generation, Host: record.Host, Deleted: record.State == sandbox.Deleted})
	}
}

// RecordDeletion records in object storage that another host's sandbox is deleted, and removes its replica.
func (r *Replicator) RecordDeletion(ctx context.Context, id uuid.UUID) error {
	if r.storage == nil {
		return noStorage()
	}
	return storageError("the deletion could not be recorded", r.storage.RecordDeletion(ctx, id, false))
}

// RemoveReplica removes what object storage has of a sandbox that this host has deleted.
func (r *Replicator) RemoveReplica(ctx context.Context, i *instance.Instance) error {
	if !i.Manifest().Stored || r.storage == nil {
		return nil
	}
	err := r.storage.RecordDeletion(ctx, i.ID, true)
	if later, ok := errors.AsType[replica.Superseded](err); ok {
		// Another host has the real sandbox, and this copy may have been deleted by a deadline that has changed since. So
		// this copy is given up altogether, and its deletion is never reported.
		r.giveUpIfSuperseded(i, later.By)
	} else if err != nil {
		return err
	}
	t := i.AwaitTurn()
	defer t.End()
	if m := t.Manifest(); m.Stored && !t.Moved.Load() {
		m.Stored = false
		t.Set(m, instance.Save)
	}
	return nil
}
