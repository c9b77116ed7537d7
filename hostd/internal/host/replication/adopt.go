package replication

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
	"github.com/rouse-proxy/rouse/hostd/internal/host/budget"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/durable"
)

func (r *Replicator) incomingFolder() string { return filepath.Join(r.registry.Dir, "incoming") }

// Adopt is the new host's part of a move: it takes a sandbox from its replica. It goes on even if the caller gives up.
func (r *Replicator) Adopt(ctx context.Context, id uuid.UUID, adopt hostapi.Adopt) (hostapi.Adopted, error) {
	if r.storage == nil {
		return hostapi.Adopted{}, noStorage()
	}
	for {
		own := false
		result, err, _ := r.adopting.Do(id.String(), func() (any, error) {
			own = true
			return r.adopt(hostapi.WithRequestID(r.registry.Life, hostapi.RequestID(ctx)), id, adopt)
		})
		// If this call accepts a rollback but shared the result of a call that does not, it tries again.
		if own || !adopt.AcceptRollback || !sandbox.Is(err, sandbox.CodeNeedsRollback) {
			return result.(hostapi.Adopted), storageError("the sandbox could not be taken from its replica", err)
		}
	}
}

func (r *Replicator) adopt(ctx context.Context, id uuid.UUID, adopt hostapi.Adopt) (adopted hostapi.Adopted, _ error) {
	latest, err := r.storage.Latest(ctx, id)
	if err != nil {
		return adopted, err
	}
	if i, err := r.registry.Find(id); err == nil {
		if r.giveUpIfSuperseded(i, latest); !i.Moved.Load() {
			adopted.Report, err = i.InTurn(ctx, func(*instance.Turn) error { return nil })
			return adopted, err
		}
	}
	switch {
	case latest.Deleted:
		return adopted, sandbox.NotFound()
	case latest.Generation > 0 && latest.Host != adopt.From && latest.Host != r.registry.HostID:
		return hostapi.Adopted{Owner: latest.Host}, nil
	case latest.Generation > 0 && latest.Replica == nil && !adopt.AcceptRollback:
		return adopted, sandbox.Errorf(sandbox.CodeNeedsRollback, "the sandbox has run since its replica of %s was made, and its host is lost; "+
			"wait for the host, or resume it with accept_rollback to give up what it has done since", adopt.Record.ReplicatedAt.Format(time.RFC3339))
	}
	from := latest.Replica
	if from == nil {
		if from, err = r.storage.LastReplica(ctx, id); err != nil {
			return adopted, err
		}
	}
	stored, err := r.storage.ManifestOf(from)
	if err != nil {
		return adopted, err
	}
	m := manifestAfterMove(stored, adopt.Record, latest, r.driver.Runtime.Traits())
	m.Record.Host = r.registry.HostID
	// A sandbox that was running should stay on its old host if this host has no memory to run it in,
	// so the memory is reserved first.
	var memory budget.Reservation
	defer r.driver.Budget.Release(&memory)
	if m.ResumeOnStart && adopt.CanStay {
		if err := r.driver.Budget.Reserve(&memory, m.Record.MemoryMB); err != nil {
			return adopted, err
		}
	}
	// If the old host still has the sandbox, it gives up its copy only for one that has arrived whole.
	i, err := r.receive(ctx, m, from.Bundle, !adopt.CanStay)
	if err != nil {
		return adopted, err
	}
	adopted.Report, err = i.InTurn(ctx, func(t *instance.Turn) error {
		t.Because(sandbox.ByMove, "")
		t.Set(t.Manifest(), instance.Save, instance.Event{Type: sandbox.EventMoved, Detail: fmt.Sprintf("from %s to %s", latest.Host, m.Record.Host)})
		r.driver.Budget.Release(&memory)
		r.driver.Revive(t)
		return nil
	})
	return adopted, err
}

// manifestAfterMove returns the manifest for an adopted sandbox. It starts from the replica's manifest m, takes the
// generation after latest, and merges in known, the record from Redis.
func manifestAfterMove(m manifest.Manifest, known sandbox.Record, latest replica.Entry, traits machine.Traits) manifest.Manifest {
	needed, isCurrent := m.Record.Needs(), latest.Replica != nil
	if known.Supersedes(m.Record.Status) {
		grown := known.DiskGB != m.Record.DiskGB && !traits.GrowsUnderAnImage
		if m.Record.State == sandbox.Hibernated && (grown || isCurrent && known.State == sandbox.Stopped) {
			m = m.In(sandbox.Stopped)
		}
		// A current replica has the latest settings, and has them whole: an edge of an earlier release drops from Redis
		// the settings that it does not know.
		if m.Record.Lineage, m.Record.Meter = known.Lineage, known.Meter; !isCurrent {
			m.Record.Spec = known.Spec
		}
	}
	if !isCurrent {
		m.Record.LastError = "rolled back to its replica of " + m.Record.ReplicatedAt.Format(time.RFC3339)
	}
	if dropped := needed.Without(m.Record.Needs()); dropped != "" {
		m.Record.LastError += fmt.Sprintf("; its latest settings, which it keeps, lack the replica's %s", dropped)
	}
	m.Record.Generation, m.Record.Epoch = latest.Generation+1, max(m.Record.Epoch, known.Epoch)
	m.Record.Version = max(m.Record.Version, known.Version) + instance.VersionGap
	return m
}

// receive downloads a replica and makes this host its owner. lazily is as in fetchContent. It takes the
// generation last, so the old owner gives up its copy only once the new copy has arrived. The new entry names the same replica, so nothing is lost if this
// host dies right after writing it.
func (r *Replicator) receive(ctx context.Context, m manifest.Manifest, bundle replica.Bundle, lazily bool) (*instance.Instance, error) {
	id := m.Record.ID
	dir, home := filepath.Join(r.incomingFolder(), id.String()), r.registry.Folder(id.String())
	defer os.RemoveAll(dir)
	unpin, err := r.download(m, dir, func() (err error) {
		m.Image, err = Fetcher{r}.fetchContent(ctx, bundle, dir, m.Image, lazily)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer unpin()
	if _, missing := os.Stat(home); missing == nil {
		// This is an old copy that could not be read or cleared away.
		if err = r.driver.Runtime.Release(ctx, machine.Guest{ID: id, Dir: home}); err == nil {
			err = r.setAside(home)
		}
	}
	if err = errors.Join(err, m.Save(dir)); err != nil {
		return nil, sandbox.Errorf(sandbox.CodeFailed, "the host cannot take the replica: %v", err)
	}
	described, err := r.storage.Describe(bundle, m)
	if err != nil {
		return nil, err
	}
	won, err := r.storage.Append(ctx, id, replica.Entry{Generation: m.Record.Generation, Replica: described})
	if err != nil {
		return nil, err
	} else if !won {
		return nil, instance.Moving()
	}
	if err := durable.Rename(dir, home); err != nil {
		return nil, sandbox.Errorf(sandbox.CodeFailed, "the sandbox's folder could not be put in place: %v", err)
	}
	return r.registry.Add(m), nil
}

// download has fill write a new folder, and fetches the agent and the template that its manifest needs. The template stays until unpin is called.
func (r *Replicator) download(m manifest.Manifest, dir string, fill func() error) (unpin func(), err error) {
	if own := r.driver.Runtime.Name(); m.Record.Runtime != own {
		// The host must never mount a disk that a guest's kernel wrote.
		return nil, sandbox.Errorf(sandbox.CodeNoHost, "it was made by the %s runtime, and the host uses %s", m.Record.Runtime, own)
	}
	if err := errors.Join(m.Check(), os.RemoveAll(dir), durable.MkdirAll(dir, 0o700)); err != nil {
		return nil, sandbox.Errorf(sandbox.CodeFailed, "the host cannot take the replica: %v", err)
	}
	bytes := m.Record.Meter.StoredBytes
	if !m.Record.Archived {
		bytes = max(bytes, m.Image.Size()) // The old host may have compacted the image, which arrives whole.
	}
	end, err := r.driver.Budget.BeginCopy(dir, bytes)
	defer end()
	if err != nil {
		return nil, sandbox.Errorf(sandbox.CodeHostFull, "%v", err)
	}
	if err := errors.Join(fill(), durable.SyncTree(dir), r.Shared.fetchAgent(m)); err != nil {
		return nil, err
	}
	if m.Image == nil {
		_ = os.RemoveAll(manifest.ImageDir(dir)) // The next start removes what is left.
	}
	return r.Shared.fetchTemplate(m.Record.TemplateID, m.Record.Workspace)
}

// AdoptSnapshot fetches a replicated snapshot, unless the host has it.
func (r *Replicator) AdoptSnapshot(id uuid.UUID) (sandbox.Snapshot, error) {
	name, snapshots, life := sandbox.SnapshotID(id), r.driver.Library.Snapshots, r.registry.Life
	result, err, _ := r.adopting.Do(name, func() (any, error) {
		if own, has := snapshots.Get(id); has {
			return own, nil
		} else if r.storage == nil {
			return nil, noStorage()
		}
		index, err := r.storage.Index(life, replica.Snapshot(name))
		if err != nil {
			return nil, err
		}
		stored, dir := *index.Snapshot, snapshots.Folder(name)
		stored.Snapshot.Host = r.registry.HostID
		unpin, err := r.download(stored.Source, dir, func() error { return r.storage.Fetch(life, replica.Snapshot(name), dir) })
		if err == nil {
			defer unpin()
			err = stored.Save(dir)
		}
		if err != nil {
			return nil, errors.Join(err, os.RemoveAll(dir))
		}
		return snapshots.Add(id, stored), nil
	})
	adopted, _ := result.(sandbox.Snapshot)
	return adopted, storageError("the snapshot could not be fetched", err)
}
