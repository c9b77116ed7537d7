package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Holdings lists what a drain has to move.
func (h *Host) Holdings() (holdings hostapi.Holdings) {
	for _, b := range h.all() {
		if isLive(b.record()) {
			holdings.Sandboxes = append(holdings.Sandboxes, b.id)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for id := range h.snapshots {
		holdings.Snapshots = append(holdings.Snapshots, id)
	}
	return holdings
}

// Evict replicates a sandbox, calls ready, and keeps its turn until ctx ends. Calls for it wait
// meanwhile, and afterwards find it either gone or as it was. An error means that ready was not called.
func (h *Host) Evict(ctx context.Context, id uuid.UUID, evict hostapi.Evict, ready func(sandbox.Report)) error {
	if h.storage == nil {
		return noStorage()
	}
	b, err := h.find(id)
	if err != nil {
		return err
	}
	// Nothing is put to sleep for a move that storage would refuse, nor kept asleep while its template is copied.
	if _, err := h.storage.Latest(ctx, id); err != nil {
		return storageError("the sandbox cannot move", err)
	}
	if err := h.shareBasis(ctx, b.manifest()); err != nil {
		return storageError("the sandbox's template could not be copied", err)
	}
	var offered bool
	_, err = b.inTurn(ctx, func(life context.Context) error {
		state := b.record().State
		if state == sandbox.Creating || state.HasMachine() && !evict.EvenAwake {
			return sandbox.Errorf(sandbox.CodeMoving, "the sandbox is %s, and cannot move yet", state)
		}
		moving, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		defer context.AfterFunc(h.life, cancel)()
		b.because(sandbox.ByMove, "")
		err := b.replicateNow(life, moving)
		if offered = err == nil; offered {
			ready(b.report())
			<-moving.Done()
			// If it has stayed, its replica may be why, and this has that made again.
			err = b.withdraw(life)
		}
		if state == sandbox.Running && life.Err() == nil {
			err = errors.Join(err, b.wake(life))
		}
		return err
	})
	if offered {
		return nil
	}
	return storageError("the sandbox could not be copied", err)
}

// replicateNow puts the sandbox to sleep, and copies it until ctx ends. It runs in a turn.
func (b *box) replicateNow(life, ctx context.Context) error {
	if state := b.record().State; state.HasMachine() {
		b.retire(life, "the sandbox is moving to another host")
		if err := b.hibernateFully(life, state == sandbox.Running); err != nil {
			return err
		}
	}
	if b.record().Durability == sandbox.Replicated {
		return nil
	}
	m, u, err := b.beginUpload(ctx)
	if err != nil {
		return err
	}
	defer b.host.unreplicated.Add(b.id) // In case this fails, having stopped one in the background.
	defer u.stop()
	return b.sendReplica(u.ctx, m, func(offer func() error) error { return offer() })
}

func (h *Host) incomingDir() string { return filepath.Join(h.Dir, "incoming") }

// Adopt takes a sandbox from its replica. It goes on whoever gives up.
func (h *Host) Adopt(ctx context.Context, id uuid.UUID, adopt hostapi.Adopt) (hostapi.Adopted, error) {
	if h.storage == nil {
		return hostapi.Adopted{}, noStorage()
	}
	for {
		own := false
		result, err, _ := h.transfers.Do(id.String(), func() (any, error) {
			own = true
			return h.adopt(hostapi.WithRequestID(h.life, hostapi.RequestID(ctx)), id, adopt)
		})
		// A refusal of another caller's terms says nothing about this one's.
		if own || !adopt.AcceptRollback || !sandbox.Is(err, sandbox.CodeNeedsRollback) {
			return result.(hostapi.Adopted), storageError("the sandbox could not be taken from its replica", err)
		}
	}
}

func (h *Host) adopt(ctx context.Context, id uuid.UUID, adopt hostapi.Adopt) (adopted hostapi.Adopted, _ error) {
	latest, err := h.storage.Latest(ctx, id)
	if err != nil {
		return adopted, err
	}
	if b, err := h.find(id); err == nil {
		if b.overrule(latest); !b.departed.Load() {
			adopted.Report, err = b.inTurn(ctx, func(context.Context) error { return nil })
			return adopted, err
		}
	}
	switch {
	case latest.Deleted:
		return adopted, sandbox.NotFound()
	case latest.Generation > 0 && latest.Host != adopt.From && latest.Host != h.id:
		return hostapi.Adopted{Owner: latest.Host}, nil
	case latest.Generation > 0 && latest.Replica == nil && !adopt.AcceptRollback:
		return adopted, sandbox.Errorf(sandbox.CodeNeedsRollback, "the sandbox has run since its replica of %s was made, and its host is lost; "+
			"wait for the host, or resume it with accept_rollback to give up what it has done since", adopt.Record.ReplicatedAt.Format(time.RFC3339))
	}
	from := latest.Replica
	if from == nil {
		if from, err = h.storage.LastReplica(ctx, id); err != nil {
			return adopted, err
		}
	}
	m := h.inherit(from.Manifest, adopt.Record, latest)
	// One that was running is better off staying than arriving with no memory to run in.
	room := new(box)
	defer func() { _ = h.reserve(room, 0, true) }() // Cannot fail with force.
	if m.ResumeOnStart && adopt.CanStay {
		if err := h.reserve(room, m.Record.MemoryMB, false); err != nil {
			return adopted, err
		}
	}
	b, err := h.receive(ctx, m, from.Bundle)
	if err != nil {
		return adopted, err
	}
	adopted.Report, err = b.inTurn(ctx, func(ctx context.Context) error {
		b.because(sandbox.ByMove, "")
		m := b.manifest()
		_ = b.save(m) // Without it, only an event could be lost.
		b.publishAs(m, sandbox.EventMoved, fmt.Sprintf("from %s to %s", latest.Host, h.id))
		if m.ResumeOnStart {
			_ = h.reserve(room, 0, true) // Cannot fail with force.
			b.revive(ctx)
		}
		return nil
	})
	return adopted, err
}

// inherit returns the manifest that a replica has on this host, in the generation after latest.
func (h *Host) inherit(m manifest.Manifest, known sandbox.Record, latest replica.Entry) manifest.Manifest {
	needed := m.Record.Needs()
	if known.Supersedes(m.Record.Status) {
		grown := known.DiskGB != m.Record.DiskGB && !h.Runtime.Traits().GrowsUnderAnImage
		if m.Record.State == sandbox.Hibernated && (grown || latest.Replica != nil && known.State == sandbox.Stopped) {
			m = enter(m, sandbox.Stopped)
		}
		// A current replica has the latest settings, and has them whole: an edge of an earlier release drops from Redis those that it does not know.
		if m.Record.Lineage, m.Record.Meter = known.Lineage, known.Meter; latest.Replica == nil {
			m.Record.Spec = known.Spec
		}
	}
	if latest.Replica == nil {
		m.Record.LastError = "rolled back to its replica of " + m.Record.ReplicatedAt.Format(time.RFC3339)
	}
	if dropped := needed.Without(m.Record.Needs()); dropped != "" {
		m.Record.LastError += fmt.Sprintf("; its latest settings, which it keeps, lack the replica's %s", dropped)
	}
	m.Record.Host, m.Record.Generation = h.id, latest.Generation+1
	m.Record.Version, m.Record.Epoch = max(m.Record.Version, known.Version)+versionGap, max(m.Record.Epoch, known.Epoch)
	return m
}

// receive takes the generation last, so the old owner gives up its copy only for one that has arrived whole.
// The new entry names the same replica, so nothing is lost if this host dies right after writing it.
func (h *Host) receive(ctx context.Context, m manifest.Manifest, bundle replica.Bundle) (*box, error) {
	id := m.Record.ID
	dir := filepath.Join(h.incomingDir(), id.String())
	defer os.RemoveAll(dir)
	unpin, err := h.prepare(m, dir, func() error { return h.storage.Download(ctx, bundle, dir) })
	if err != nil {
		return nil, err
	}
	defer unpin()
	home := filepath.Join(h.sandboxesDir(), id.String())
	if _, found := os.Stat(home); found == nil {
		// An old copy that could not be read or cleared away.
		if err = h.Runtime.Release(ctx, machine.Guest{ID: id, Dir: home}); err == nil {
			err = h.setAside(home)
		}
	}
	if err = errors.Join(err, m.Save(dir)); err != nil {
		return nil, sandbox.Errorf(sandbox.CodeFailed, "the host cannot take the replica: %v", err)
	}
	won, err := h.storage.Append(ctx, id, replica.Entry{Generation: m.Record.Generation, Replica: &replica.Replica{Bundle: bundle, Manifest: m.Stamped()}})
	if err != nil {
		return nil, err
	} else if !won {
		return nil, moved()
	}
	if err := durable.Rename(dir, home); err != nil {
		return nil, sandbox.Errorf(sandbox.CodeFailed, "the sandbox's folder could not be put in place: %v", err)
	}
	return h.add(m), nil
}

// prepare has download fill a new folder, and fetches what its manifest needs. The template stays until unpin is called.
func (h *Host) prepare(m manifest.Manifest, dir string, download func() error) (unpin func(), err error) {
	if m.Record.Runtime != h.Runtime.Name() {
		// The host must never mount a disk that a guest's kernel wrote.
		return nil, sandbox.Errorf(sandbox.CodeNoHost, "it was made by the %s runtime, and the host uses %s", m.Record.Runtime, h.Runtime.Name())
	}
	if err := errors.Join(m.Check(), os.RemoveAll(dir), durable.MkdirAll(dir, 0o700)); err != nil {
		return nil, sandbox.Errorf(sandbox.CodeFailed, "the host cannot take the replica: %v", err)
	}
	size := m.Record.Meter.StoredBytes
	defer h.copyingBytes.Add(-size)
	if err := checkSpace(dir, h.copyingBytes.Add(size)); err != nil {
		return nil, sandbox.Errorf(sandbox.CodeHostFull, "%v", err)
	}
	if err := errors.Join(download(), durable.SyncTree(dir), h.fetchAgent(m)); err != nil {
		return nil, err
	}
	if m.Image == nil {
		_ = os.RemoveAll(manifest.ImageDir(dir)) // The next start removes what is left.
	}
	return h.fetchTemplate(m.Record.TemplateID)
}

// AdoptSnapshot fetches a replicated snapshot, unless the host has it.
func (h *Host) AdoptSnapshot(id uuid.UUID) (sandbox.Snapshot, error) {
	name := sandbox.SnapshotID(id)
	result, err, _ := h.transfers.Do(name, func() (any, error) {
		if own, has := h.ReportSnapshot(id); has {
			return own, nil
		} else if h.storage == nil {
			return nil, noStorage()
		}
		index, err := h.storage.Index(h.life, replica.Snapshot(name))
		if err != nil {
			return nil, err
		}
		stored, dir := *index.Snapshot, h.snapshotDir(name)
		stored.Snapshot.Host = h.id
		unpin, err := h.prepare(stored.Source, dir, func() error { return h.storage.Fetch(h.life, replica.Snapshot(name), dir) })
		if err == nil {
			defer unpin()
			err = stored.Save(dir)
		}
		if err != nil {
			return nil, errors.Join(err, os.RemoveAll(dir))
		}
		return h.list(id, stored), nil
	})
	adopted, _ := result.(sandbox.Snapshot)
	return adopted, storageError("the snapshot could not be fetched", err)
}
