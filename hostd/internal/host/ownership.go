package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// auditRetry is the pause after an audit that object storage did not answer.
const auditRetry = 5 * time.Second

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
		kept := filepath.Join(b.host.Dir, "superseded", fmt.Sprintf("%s-%d", b.id, record.Generation))
		b.log.Warn("sandbox was rolled back on another host; this copy is stopped and set aside", "to", to.Host, "folder", kept)
		err = errors.Join(durable.MkdirAll(filepath.Dir(kept), 0o700), durable.Rename(b.dir, kept))
	}
	if err != nil {
		b.log.Error("could not clear away a sandbox that has moved; the next start tries again", "error", err)
	}
	b.host.forget(b)
	b.host.changes.Add(uuid.Nil) // The count of sandboxes has changed.
	return moved()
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

// Audit has the host ask object storage what became of its sandboxes and snapshots while it was out of
// touch. Redis may not remember. Audit returns after the first try or when ctx ends, and the host keeps trying.
func (h *Host) Audit(ctx context.Context) {
	if h.storage == nil {
		return
	}
	tried := make(chan struct{})
	select {
	case h.audits <- tried:
	case <-ctx.Done():
	}
	select {
	case <-tried:
	case <-ctx.Done():
	}
}

func (h *Host) keepAuditing() {
	for retry := (<-chan time.Time)(nil); ; {
		tried := make(chan struct{})
		select {
		case tried = <-h.audits:
		case <-retry:
		case <-h.life.Done():
			return
		}
		if retry = nil; h.audit() != nil {
			retry = time.After(auditRetry)
		}
		close(tried)
	}
}

func (h *Host) audit() error {
	checks, ctx := errgroup.WithContext(h.life)
	checks.SetLimit(parallelism)
	for _, b := range h.all() {
		checks.Go(func() error { return b.audit(ctx) })
	}
	for _, id := range h.Holdings().Snapshots {
		checks.Go(func() error {
			removed, err := h.storage.Removed(ctx, replica.Snapshot(sandbox.SnapshotID(id)))
			if removed {
				err = h.RemoveSnapshot(ctx, id, false)
			}
			return err
		})
	}
	return checks.Wait()
}

func (b *box) audit(ctx context.Context) error {
	before := b.record()
	latest, err := b.host.storage.Latest(ctx, b.id)
	if errors.Is(err, replica.ErrDamaged) {
		b.log.Error("cannot tell who owns the sandbox", "error", err)
		return nil // It must not keep the others from being checked.
	} else if err != nil {
		return err
	}
	if latest.Generation > 0 || before.Durability != sandbox.Replicated {
		b.overrule(latest)
		return nil
	}
	// The bucket has been emptied or replaced.
	_, _ = b.inTurn(ctx, func(context.Context) error {
		if m := b.manifest(); m.Record.Generation == before.Generation {
			m.Record.Durability = ""
			b.settle(m)
		}
		return nil
	})
	return nil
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
	// A copy that another host has superseded is deleted alone, or its old deadline would end the real one.
	if err := b.host.storage.Bury(ctx, b.id, true); err != nil && !errors.As(err, new(replica.Superseded)) {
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
