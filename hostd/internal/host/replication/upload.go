package replication

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/chunks"
	"github.com/rouse-proxy/rouse/internal/retry"
)

// uploaders is the number of uploads at a time. It is small, because uploads share the CPU and the network with running guests.
const uploaders = 2

// keepUploading works through the registry's Unreplicated until the host shuts down.
func (r *Replicator) keepUploading() {
	life, queue := r.registry.Life, r.registry.Unreplicated
	pauses, failing := retry.Doubling(100*time.Millisecond, 5*time.Second), false
	for id, ok := queue.Await(life); ok; id, ok = queue.Await(life) {
		err := r.updateStorage(id)
		if err == nil || life.Err() != nil {
			pauses.Reset()
			failing = false
			continue
		}
		if !failing {
			r.registry.Log.Warn("could not bring object storage up to date; retrying", "id", id, "error", err)
		}
		failing = true
		retry.Pause(life, pauses.NextBackOff())
		queue.Add(id)
	}
}

func (r *Replicator) updateStorage(id uuid.UUID) error {
	switch i, _ := r.registry.Find(id); {
	case id == uuid.Nil:
		return r.Shared.uploadTemplates()
	case i == nil:
		return r.Shared.uploadSnapshot(id)
	case i.Record().State == sandbox.Deleted:
		return r.RemoveReplica(r.registry.Life, i)
	default:
		return r.uploadInBackground(i)
	}
}

// uploadInBackground uploads a sandbox's replica. It takes the turn only to begin and to publish, so a wake never waits
// for the upload; the wake cancels it instead.
func (r *Replicator) uploadInBackground(i *instance.Instance) error {
	var m manifest.Manifest
	var upload context.Context
	var stop context.CancelFunc
	var suspect bool
	_, err := i.InTurn(r.registry.Life, func(t *instance.Turn) (err error) {
		if t.Record().Durability != sandbox.Replicating || t.Upload != nil && t.Upload.Err() == nil {
			return nil
		}
		if err = r.beginUpload(t.Life, t); err == nil {
			m, upload, stop, suspect = t.Manifest(), t.Upload, t.StopUpload, t.ReplicaIsSuspect
		}
		return err
	})
	if upload != nil {
		defer stop()
		defer context.AfterFunc(r.registry.Life, stop)()
		err = r.sendReplica(upload, i, m, manner{suspect, func() error { return r.driver.Pacer.Yield(upload) }}, func(publish func(*instance.Turn) error) error {
			_, err := i.InTurn(upload, publish)
			return err
		})
	}
	if i.Life.Err() != nil || upload != nil && upload.Err() != nil {
		return nil // Whatever stopped this upload queues the next.
	}
	return err
}

// beginUpload stops any upload in progress, and sets t.Upload to a new context that also ends with ctx.
func (r *Replicator) beginUpload(ctx context.Context, t *instance.Turn) error {
	stopUpload(t)
	if err := (Fetcher{r}).FetchAll(t); err != nil {
		return err
	}
	if m := t.Manifest(); !m.Stored {
		m.Stored = true
		if err := t.Commit(m); err != nil {
			return err
		}
	}
	t.Upload, t.StopUpload = context.WithCancel(ctx)
	return nil
}

func stopUpload(t *instance.Turn) {
	if t.Upload != nil {
		t.StopUpload()
	}
}

// manner is how one upload is made.
type manner struct {
	// suspect has it read what it uses again of the last replica.
	suspect bool
	// yield is called between its steps.
	yield func() error
}

// sendReplica uploads the sandbox. It then publishes the copy, in the turn that inTurn provides, unless ctx has ended.
func (r *Replicator) sendReplica(ctx context.Context, i *instance.Instance, m manifest.Manifest, how manner, inTurn func(func(*instance.Turn) error) error) error {
	bundle, err := r.uploadBundle(ctx, i, m, how)
	if damage := err; errors.Is(damage, chunks.ErrDamaged) {
		// The next try uploads the disk alone.
		return cmp.Or(inTurn(func(t *instance.Turn) error {
			if ctx.Err() == nil && m.Image != nil && maps.Equal(t.Manifest().Image, m.Image) {
				r.driver.DropDamagedImage(t, damage)
			}
			return nil
		}), damage)
	} else if err != nil {
		return err
	}
	var written *replica.Entry
	err = inTurn(func(t *instance.Turn) (err error) {
		if err = ctx.Err(); err == nil {
			written, err = r.publish(t, bundle)
		}
		return err
	})
	if written == nil {
		r.storage.Discard(r.registry.Life, bundle)
	} else if err == nil {
		_ = r.storage.Tidy(r.registry.Life, i.ID, *written) // The next upload removes what is left.
	}
	return err
}

// uploadBundle sends what storage lacks of the sandbox's files.
func (r *Replicator) uploadBundle(ctx context.Context, i *instance.Instance, m manifest.Manifest, how manner) (replica.Bundle, error) {
	if err := r.Shared.uploadNeeds(ctx, m); err != nil {
		return replica.Bundle{}, err
	}
	content, done, err := r.Shared.openContent(i.Dir, m.Image, how.yield)
	if err != nil {
		return replica.Bundle{}, err
	}
	defer done()
	if content.Inputs != nil && !m.Record.ReplicatedAt.IsZero() {
		last, err := r.storage.LastReplica(ctx, i.ID)
		if err == nil {
			content.Earlier, content.IsSuspect = last.Bundle, how.suspect
		} else if !errors.Is(err, replica.ErrDamaged) {
			return replica.Bundle{}, err
		}
	}
	return r.storage.Upload(ctx, i.ID, m.Record.Generation, content)
}

// publish makes a bundle the current replica. It returns the new entry if the entry may have been written, even after an error.
func (r *Replicator) publish(t *instance.Turn, bundle replica.Bundle) (*replica.Entry, error) {
	m := t.Manifest()
	m.Published = true
	if err := t.Commit(m); err != nil {
		return nil, err
	}
	m = t.Manifest()
	m.Record.Durability, m.Record.ReplicatedAt = sandbox.Replicated, time.Now().UTC()
	described, err := r.storage.Describe(bundle, m)
	if err != nil {
		return nil, err
	}
	entry := replica.Entry{Replica: described}
	entry.Generation, err = r.storage.Advance(t.Life, t.ID, m.Record.Generation, entry)
	if later, ok := errors.AsType[replica.Superseded](err); ok && fencing {
		return &entry, r.giveUp(t, later.By)
	} else if err == nil {
		m.Record.Generation, t.ReplicaIsSuspect = entry.Generation, false
		t.Set(m, instance.Save)
	}
	return &entry, err
}
