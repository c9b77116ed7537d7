package host

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
)

const (
	// uploaders is small, because running guests share the CPU and the link with them.
	uploaders      = 2
	maxUploadPause = 5 * time.Second
)

// atRest reports whether the disk of a sandbox in this state is whole, and cannot change.
func atRest(state sandbox.State) bool {
	return state == sandbox.Hibernated || state == sandbox.Stopped || state == sandbox.Failed
}

// upload is the copying of one sleep. It holds no turn, so a wake never waits for it, and stops it.
type upload struct {
	ctx    context.Context
	cancel context.CancelFunc
}

func (u *upload) stop() {
	if u != nil {
		u.cancel()
	}
}

// replicate works through h.unreplicated until the host closes.
func (h *Host) replicate() {
	for pause := time.Duration(0); h.life.Err() == nil; {
		id, ok := h.unreplicated.Take()
		if !ok {
			select {
			case <-h.unreplicated.Added():
			case <-h.life.Done():
			}
			continue
		}
		signal(h.unreplicated.signal) // Another uploader can take the next.
		err := h.replicateOne(id)
		if err == nil || h.life.Err() != nil {
			pause = 0
			continue
		}
		if pause == 0 {
			h.Log.Warn("could not bring object storage up to date; retrying", "id", id, "error", err)
		}
		pause = min(2*pause+100*time.Millisecond, maxUploadPause)
		select {
		case <-time.After(pause):
		case <-h.life.Done():
		}
		h.unreplicated.Add(id)
	}
}

func (h *Host) replicateOne(id uuid.UUID) (err error) {
	if id == uuid.Nil {
		for _, t := range h.Templates.List() {
			err = errors.Join(err, h.shareBasis(h.life, manifest.Manifest{Record: sandbox.Record{Status: sandbox.Status{TemplateID: t.ID}}}))
		}
		return err
	}
	if s := h.findSnapshot(id); s != nil {
		return h.replicateSnapshot(id, s)
	}
	switch b, _ := h.find(id); {
	case b == nil:
		return nil
	case b.record().State == sandbox.Deleted:
		return b.erase(h.life)
	default:
		return b.replicate()
	}
}

func (b *box) replicate() error {
	var u *upload
	var m manifest.Manifest
	_, err := b.inTurn(b.host.life, func(ctx context.Context) (err error) {
		if b.record().Durability == sandbox.Replicating && (b.upload == nil || b.upload.ctx.Err() != nil) {
			m, u, err = b.beginUpload(ctx)
		}
		return err
	})
	if u != nil {
		defer u.stop()
		defer context.AfterFunc(b.host.life, u.stop)()
		err = b.sendReplica(u.ctx, m, func(offer func() error) error {
			_, err := b.inTurn(u.ctx, func(context.Context) error { return offer() })
			return err
		})
	}
	if b.life.Err() != nil || u != nil && u.ctx.Err() != nil {
		return nil // Whatever stopped it queues the next.
	}
	return err
}

// beginUpload runs in a turn.
func (b *box) beginUpload(ctx context.Context) (manifest.Manifest, *upload, error) {
	b.upload.stop()
	m := b.manifest()
	if !m.Stored {
		m.Stored = true
		if err := b.commit(m); err != nil {
			return m, nil, err
		}
	}
	b.upload = new(upload)
	b.upload.ctx, b.upload.cancel = context.WithCancel(ctx)
	return m, b.upload, nil
}

// sendReplica uploads the sandbox, and then has inTurn offer the copy to other hosts unless ctx has ended.
func (b *box) sendReplica(ctx context.Context, m manifest.Manifest, inTurn func(offer func() error) error) error {
	h := b.host
	names, err := manifest.Content(b.dir)
	if err = errors.Join(err, h.shareBasis(ctx, m)); err != nil {
		return err
	}
	bundle, err := h.storage.Upload(ctx, b.id, m.Record.Generation, b.dir, names)
	if err != nil {
		return err
	}
	var offered *replica.Entry
	err = inTurn(func() (err error) {
		if err = ctx.Err(); err == nil {
			offered, err = b.offer(bundle)
		}
		return err
	})
	if offered == nil {
		h.storage.Discard(h.life, bundle)
	} else if err == nil {
		_ = h.storage.Tidy(h.life, b.id, *offered) // The next one removes what is left.
	}
	return err
}

// offer makes a bundle the current replica. It returns an entry if that may have been written. It runs in a turn.
func (b *box) offer(bundle replica.Bundle) (*replica.Entry, error) {
	m := b.manifest()
	m.Offered = true
	if err := b.commit(m); err != nil {
		return nil, err
	}
	m = b.manifest()
	m.Record.Durability, m.Record.ReplicatedAt = sandbox.Replicated, time.Now().UTC()
	entry := replica.Entry{Replica: &replica.Replica{Bundle: bundle, Manifest: m.Stamped()}}
	var err error
	entry.Generation, err = b.host.storage.Advance(b.life, b.id, m.Record.Generation, entry)
	if later, ok := errors.AsType[replica.Superseded](err); ok && fencing {
		return &entry, b.yield(later.By)
	} else if err == nil {
		m.Record.Generation = entry.Generation
		b.settle(m)
	}
	return &entry, err
}
