package replication

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/retry"
)

// archivePeriod is how often the host looks for sandboxes to archive, and archiveRetry the pause after a failure.
const archivePeriod, archiveRetry = time.Second, time.Minute

// archiver decides which sleepers leave the host's disk.
type archiver struct{ *Replicator }

// keepArchiving removes the files of long sleepers from the host, which keeps only their manifests and logs.
func (r archiver) keepArchiving() {
	for pause := archivePeriod; retry.Pause(r.registry.Life, pause); {
		pause = archivePeriod
		for _, i := range r.archivable() {
			m := i.Manifest()
			why := "the host's disk is nearly full"
			if after := time.Duration(m.Record.ArchiveAfterSeconds) * time.Second; after > 0 && time.Since(m.Record.Since) >= after {
				why = fmt.Sprintf("asleep for %v", after)
			} else if !r.isShortOfDisk() {
				continue
			}
			if err := r.archive(i, m, why); err != nil && r.registry.Life.Err() == nil {
				i.Log.Warn("could not archive the sandbox", "error", err)
				pause = archiveRetry
			}
		}
	}
}

// roomWanted is the disk space that an archived sandbox has lacked to wake. Others are archived to make it, for roomWantedFor.
type roomWanted struct {
	megabytes int64
	until     time.Time
}

const roomWantedFor = 5 * time.Minute

func (r archiver) isShortOfDisk() bool {
	needed := r.ArchiveBelowMB
	if wanted := r.roomWanted.Load(); needed > 0 && wanted != nil && time.Now().Before(wanted.until) {
		needed += wanted.megabytes
	}
	return r.driver.Budget.FreeDiskMB() < needed
}

// archivable lists the replicated sleepers that may be due, with the longest asleep first.
func (r archiver) archivable() []*instance.Instance {
	since, short := map[*instance.Instance]time.Time{}, r.isShortOfDisk()
	for _, i := range r.registry.All() {
		if m := i.Manifest(); canArchive(m) && (short || m.Record.ArchiveAfterSeconds > 0) {
			since[i] = m.Record.Since
		}
	}
	return slices.SortedFunc(maps.Keys(since), func(a, b *instance.Instance) int { return since[a].Compare(since[b]) })
}

func canArchive(m manifest.Manifest) bool {
	return manifest.AtRest(m.Record.State) && m.Record.Durability == sandbox.Replicated && m.Published && !m.Record.Archived && !m.ResumeOnStart
}

// archive reads the whole replica, which is about to be the only copy, and then removes the sandbox's files.
func (r archiver) archive(i *instance.Instance, before manifest.Manifest, why string) error {
	latest, err := r.storage.Latest(r.registry.Life, i.ID)
	if err != nil || latest.Replica == nil || latest.Generation != before.Record.Generation {
		return err // It has woken, or the next audit finds out what has happened.
	}
	damage := replica.Chunks{Store: r.storage}.Verify(r.registry.Life, latest.Replica.Bundle)
	_, _ = i.InTurn(r.registry.Life, func(t *instance.Turn) error { // A sandbox that is gone needs nothing.
		m := t.Manifest()
		switch {
		case !canArchive(m) || m.Record.Generation != latest.Generation:
		case errors.Is(damage, replica.ErrDamaged):
			t.ReplicaIsSuspect = true
			t.Log.Warn("the replica is damaged, and is uploaded again", "error", damage)
			err = r.Unpublish(t)
		case damage != nil:
			err = damage
		default:
			m.Image, m.Record.Archived = m.Image.Files(), true
			if err = t.Commit(m); err == nil {
				t.Log.Info("sandbox is archived", "because", why)
				err = errors.Join(os.Remove(disk.Path(t.Dir)), memimage.Tidy(t.Dir, nil))
			}
		}
		return nil
	})
	return err
}
