package replication

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
)

// Evict is the old host's part of a move. It replicates a sandbox, calls ready, and keeps the sandbox's turn until ctx ends.
// Calls for the sandbox wait meanwhile, and afterwards find it either gone or as it was. An error means that ready was not called.
func (r *Replicator) Evict(ctx context.Context, id uuid.UUID, evict hostapi.Evict, ready func(sandbox.Report)) error {
	if r.storage == nil {
		return noStorage()
	}
	i, err := r.registry.Find(id)
	if err != nil {
		return err
	}
	// Storage is checked and the template uploaded first. So a sandbox is not put to sleep for a move that storage would
	// refuse, nor kept asleep while its template is copied.
	if _, err := r.storage.Latest(ctx, id); err != nil {
		return storageError("the sandbox cannot move", err)
	}
	if err := r.Shared.uploadNeeds(ctx, i.Manifest()); err != nil {
		return storageError("the sandbox's template could not be copied", err)
	}
	var published bool
	_, err = i.InTurn(ctx, func(t *instance.Turn) error {
		state := t.Record().State
		if state == sandbox.Creating || state.HasMachine() && !evict.EvenAwake {
			return sandbox.Errorf(sandbox.CodeMoving, "the sandbox is %s, and cannot move yet", state)
		}
		moving, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(t.Life, cancel)()
		defer context.AfterFunc(r.registry.Life, cancel)()
		t.Because(sandbox.ByMove, "")
		err := r.replicateNow(moving, t)
		if published = err == nil; published {
			ready(t.Report())
			<-moving.Done()
			err = r.keepUnlessTaken(t)
		}
		if state == sandbox.Running && t.Life.Err() == nil {
			err = errors.Join(err, r.driver.Wake(t))
		}
		return err
	})
	if published {
		return nil
	}
	return storageError("the sandbox could not be copied", err)
}

// keepUnlessTaken ends a move by writing the next generation, which finds out whether another host has taken the sandbox.
func (r *Replicator) keepUnlessTaken(t *instance.Turn) error {
	if m := t.Manifest(); m.Record.Archived {
		return r.CommitSettings(t, m) // Its replica is all that there is, and so stays published.
	}
	// The move may have failed on a damaged replica, and unpublishing the replica has a new one uploaded.
	t.ReplicaIsSuspect = true
	return r.Unpublish(t)
}

// replicateNow puts the sandbox to sleep, and uploads it until ctx ends.
func (r *Replicator) replicateNow(ctx context.Context, t *instance.Turn) error {
	if state := t.Record().State; state.HasMachine() {
		transition.PrepareSleep(t.Life, t, "the sandbox is moving to another host")
		if err := r.driver.MustHibernate(t, state == sandbox.Running); err != nil {
			return err
		}
	}
	if t.Record().Durability == sandbox.Replicated {
		return nil
	}
	if err := r.beginUpload(ctx, t); err != nil {
		return err
	}
	defer r.registry.Unreplicated.Add(t.ID) // beginUpload has stopped any background upload, which must start again if this upload fails.
	defer t.StopUpload()
	// Requests are held meanwhile, so this upload gives way to nothing.
	how := manner{suspect: t.ReplicaIsSuspect, yield: t.Upload.Err}
	return r.sendReplica(t.Upload, t.Instance, t.Manifest(), how, func(publish func(*instance.Turn) error) error { return publish(t) })
}
