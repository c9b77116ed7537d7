package host

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
)

const (
	// auditRetry is the pause after an audit that object storage did not answer.
	auditRetry = 5 * time.Second
	// auditPeriod is for what nobody tells the host of: an edge that died in a move, or a bucket that lost something.
	auditPeriod = 10 * time.Minute
)

// audits are the requests for an audit that none has met yet.
type audits struct {
	wanted chan struct{} // gets a value at each request

	mu      sync.Mutex // guards waiting
	waiting chan struct{}
}

// Audit has the host ask object storage what became of its sandboxes and snapshots while it was out of touch.
// Redis may not remember. The channel is closed once an audit that began after the call has had every answer.
func (h *Host) Audit() <-chan struct{} {
	a := &h.audits
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting == nil {
		if a.waiting = make(chan struct{}); h.storage == nil {
			close(a.waiting)
		}
	}
	signal(a.wanted)
	return a.waiting
}

// MayHaveMoved reports whether object storage could know of a sandbox or a snapshot that it has moved or been deleted.
func (h *Host) MayHaveMoved(id uuid.UUID) bool {
	if b, _ := h.find(id); b != nil {
		return b.manifest().Stored
	}
	return h.findSnapshot(id) != nil
}

func (h *Host) keepAuditing() {
	var unmet []chan struct{}
	for pause := auditPeriod; ; {
		select {
		case <-h.audits.wanted:
		case <-time.After(pause):
		case <-h.life.Done():
			return
		}
		h.audits.mu.Lock()
		if h.audits.waiting != nil {
			unmet, h.audits.waiting = append(unmet, h.audits.waiting), nil
		}
		h.audits.mu.Unlock()
		checks, ctx := errgroup.WithContext(h.life)
		checks.SetLimit(parallelism)
		checks.Go(func() error { return h.Restock(ctx) })
		for _, b := range h.all() {
			checks.Go(func() error { return b.audit(ctx) })
		}
		if pause = auditRetry; checks.Wait() == nil {
			for _, request := range unmet {
				close(request)
			}
			pause, unmet = auditPeriod, nil
		}
	}
}

// AuditOne is an audit of one sandbox, if the host has it.
func (h *Host) AuditOne(ctx context.Context, id uuid.UUID) error {
	if b, _ := h.find(id); b != nil && h.storage != nil {
		return storageError("the sandbox's owner is not known", b.audit(ctx))
	}
	return nil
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
	if b.overrule(latest); latest.Replica != nil || before.Durability != sandbox.Replicated {
		return nil
	}
	// The bucket has lost it, or the last daemon died just as it began a wake.
	_, _ = b.inTurn(ctx, func(context.Context) error {
		if m := b.manifest(); m.Record.Generation == before.Generation {
			m.Record.Durability = ""
			b.settle(m)
		}
		return nil
	})
	return nil
}

// Restock queues the templates, agents and snapshots that object storage has lost, and removes the snapshots that it says are deleted.
func (h *Host) Restock(ctx context.Context) error {
	if h.storage == nil {
		return nil
	}
	for item := range h.shared.Range {
		if has, err := h.storage.Has(ctx, item.(replica.Item)); err != nil {
			return storageError("the replicas could not be checked", err)
		} else if !has {
			h.shared.Delete(item)
			h.unreplicated.Add(uuid.Nil)
		}
	}
	for _, id := range h.Holdings().Snapshots {
		if err := h.auditSnapshot(ctx, id); err != nil {
			return storageError("the replicas could not be checked", err)
		}
	}
	return nil
}

func (h *Host) auditSnapshot(ctx context.Context, id uuid.UUID) error {
	before, _ := h.ReportSnapshot(id)
	item := replica.Snapshot(sandbox.SnapshotID(id))
	if removed, err := h.storage.Removed(ctx, item); err != nil || before.ID == "" {
		return err
	} else if removed {
		h.mu.Lock()
		h.removed[id] = before
		h.mu.Unlock()
		defer h.changes.Add(id)
		return h.RemoveSnapshot(ctx, id, false)
	}
	has, err := h.storage.Has(ctx, item)
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.snapshots[id]; s != nil && err == nil && !has && before.Durability == sandbox.Replicated {
		s.Snapshot.Snapshot.Durability = sandbox.Replicating
		h.changes.Add(id)
		h.unreplicated.Add(id)
	}
	return err
}

// ReportRemoved returns a snapshot that an audit has found deleted.
func (h *Host) ReportRemoved(id uuid.UUID) (sandbox.Snapshot, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	snapshot, removed := h.removed[id]
	return snapshot, removed
}
