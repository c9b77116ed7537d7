package replication

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/notify"
)

const (
	// auditRetry is the pause after an audit that object storage did not answer.
	auditRetry = 5 * time.Second
	// auditPeriod is the time between routine audits. They find what nobody tells the host of: an edge that died in a
	// move, or a bucket that lost something.
	auditPeriod = 10 * time.Minute
)

// audits collects the requests for the next audit, which has not begun yet.
type audits struct {
	wanted chan struct{} // gets a value at each request

	mu      sync.Mutex // guards waiting
	waiting chan struct{}
}

// Audit has the host ask object storage what became of its sandboxes and snapshots while it was out of touch, which
// Redis may not remember. The channel is closed once an audit that began after the call has had every answer.
func (r *Replicator) Audit() <-chan struct{} {
	a := &r.audits
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting == nil {
		if a.waiting = make(chan struct{}); r.storage == nil {
			close(a.waiting)
		}
	}
	notify.Send(a.wanted)
	return a.waiting
}

func (r *Replicator) keepAuditing() {
	var waiting []chan struct{}
	for pause := auditPeriod; ; {
		select {
		case <-r.audits.wanted:
		case <-time.After(pause):
		case <-r.registry.Life.Done():
			return
		}
		r.audits.mu.Lock()
		if r.audits.waiting != nil {
			waiting, r.audits.waiting = append(waiting, r.audits.waiting), nil
		}
		r.audits.mu.Unlock()
		checks, ctx := errgroup.WithContext(r.registry.Life)
		checks.SetLimit(instance.Parallelism)
		checks.Go(func() error { return r.Shared.Repair(ctx) })
		for _, i := range r.registry.All() {
			checks.Go(func() error { return r.audit(ctx, i) })
		}
		if pause = auditRetry; checks.Wait() == nil {
			for _, request := range waiting {
				close(request)
			}
			pause, waiting = auditPeriod, nil
		}
	}
}

// AuditOne is an audit of one sandbox, if the host has it.
func (r *Replicator) AuditOne(ctx context.Context, id uuid.UUID) error {
	if i, _ := r.registry.Find(id); i != nil && r.storage != nil {
		return storageError("the sandbox's owner is not known", r.audit(ctx, i))
	}
	return nil
}

func (r *Replicator) audit(ctx context.Context, i *instance.Instance) error {
	before := i.Record()
	latest, err := r.storage.Latest(ctx, i.ID)
	if errors.Is(err, replica.ErrDamaged) {
		i.Log.Error("cannot tell who owns the sandbox", "error", err)
		return nil // One damaged entry must not keep the other sandboxes from being audited.
	} else if err != nil {
		return err
	}
	if r.giveUpIfSuperseded(i, latest); latest.Replica != nil || before.Durability != sandbox.Replicated {
		return nil
	}
	// The bucket has lost the replica, or the last daemon died just as it began a wake. So upload it again.
	_, _ = i.InTurn(ctx, func(t *instance.Turn) error {
		if m := t.Manifest(); m.Record.Generation == before.Generation {
			m.Record.Durability = ""
			t.Set(m, instance.Save)
		}
		return nil
	})
	return nil
}
