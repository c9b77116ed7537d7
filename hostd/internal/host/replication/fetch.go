package replication

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/chunks"
	"github.com/rouse-proxy/rouse/internal/durable"
	"github.com/rouse-proxy/rouse/internal/pager"
)

// Fetcher brings back what only object storage has of a sandbox.
type Fetcher struct{ *Replicator }

func (r Fetcher) chunks() replica.Chunks { return replica.Chunks{Store: r.storage} }

// fetchContent writes a replica's files into a new folder, unsynced, and returns the sandbox's memory image as the folder has it. If
// lazily is set and the image is large, it stays in object storage, from where a pager can load it.
func (r Fetcher) fetchContent(ctx context.Context, bundle replica.Bundle, dir string, image manifest.Image, lazily bool) (manifest.Image, error) {
	if !bundle.IsChunked() {
		return image, r.storage.Download(ctx, bundle, dir)
	}
	index, err := r.chunks().ReadIndex(ctx, bundle)
	if err != nil {
		return nil, err
	}
	memory, rest := index.Only(memimage.IsInImage), index.Only(func(name string) bool { return !memimage.IsInImage(name) })
	if image == nil {
		return nil, r.chunks().Extract(ctx, bundle, rest, dir)
	}
	if lazily && memimage.IsLarge(image) && r.driver.Runtime.Traits().LoadsOnDemand && r.pagerCanFetch(ctx, memory) {
		image, err = memimage.WithIndex(dir, image, manifest.RemoteIndex, memory)
		return image, errors.Join(err, r.chunks().Extract(ctx, bundle, rest, dir))
	}
	return image, r.chunks().Extract(ctx, bundle, index, dir)
}

// pagerCanFetch tries one request as a pager makes it. A bucket's policy may refuse signed URLs, and a pager knows no private authority.
func (r Fetcher) pagerCanFetch(ctx context.Context, memory *chunks.Index) bool {
	urls, _, _ := r.chunks().Sign(ctx, &chunks.Index{Packs: memory.Packs[:min(len(memory.Packs), 1)]}) // A failure gives no URL.
	for _, url := range urls {
		return pager.Try(ctx, url) == nil
	}
	return false
}

// Locate returns the memory image in a sandbox's folder, with the way to any packs that are in object storage.
func (r Fetcher) Locate(ctx context.Context, dir string, image manifest.Image) (memimage.Stored, error) {
	stored := memimage.In(dir, image)
	if stored.Index != manifest.RemoteIndex {
		return stored, nil
	} else if r.storage == nil {
		return stored, noStorage()
	}
	index, err := stored.ReadIndex()
	if err == nil {
		stored.URLs, stored.Key, err = r.chunks().Sign(ctx, index)
	}
	return stored, err
}

// FetchAll makes sure that the host has the sandbox's disk and all of its memory image.
func (r Fetcher) FetchAll(t *instance.Turn) error {
	if err := r.Unarchive(t); err != nil || t.Manifest().Image.Index() != manifest.RemoteIndex {
		return err
	}
	m := t.Manifest()
	stored, err := r.Locate(t.Life, t.Dir, m.Image)
	if err == nil {
		err = stored.Unpack()
	}
	if errors.Is(err, chunks.ErrDamaged) {
		r.driver.DropDamagedImage(t, err)
		return nil
	} else if err = cmp.Or(err, durable.SyncTree(manifest.ImageDir(t.Dir))); err != nil {
		return storageError("the memory image could not be fetched", err)
	}
	m.Image = m.Image.Files()
	if err := t.Commit(m); err != nil {
		return err
	}
	return memimage.Tidy(t.Dir, m.Image)
}

// Unarchive gives an archived sandbox its disk back. Its memory image may stay in object storage.
func (r Fetcher) Unarchive(t *instance.Turn) error {
	m := t.Manifest()
	if !m.Record.Archived {
		return nil
	} else if r.storage == nil {
		return noStorage()
	}
	dir := filepath.Join(r.incomingFolder(), "archived-"+t.ID.String())
	defer os.RemoveAll(dir)
	fetch := func(from *replica.Replica, image manifest.Image) error {
		unpin, err := r.download(m, dir, func() (err error) {
			m.Image, err = r.fetchContent(t.Life, from.Bundle, dir, image, true)
			return err
		})
		if err == nil {
			unpin()
		}
		return err
	}
	from, err := r.storage.LastReplica(t.Life, t.ID)
	var damage error
	if image := m.Image; err == nil {
		// The bucket has the only copy, so damage to the memory must not cost the disk.
		if err = fetch(from, image); errors.Is(err, replica.ErrDamaged) && image != nil {
			damage, err = replica.ErrDamaged, fetch(from, nil)
		}
	}
	if sandbox.Is(err, sandbox.CodeHostFull) {
		r.roomWanted.Store(&roomWanted{m.Record.Meter.StoredBytes >> 20, time.Now().Add(roomWantedFor)})
	}
	if err != nil {
		// Another host may have taken the sandbox, and replaced or removed the replica.
		if latest, _ := r.storage.Latest(t.Life, t.ID); fencing && latest.Generation > m.Record.Generation && (latest.Deleted || latest.Host != r.registry.HostID) {
			return r.giveUp(t, latest)
		}
		return storageError("the archived sandbox could not be fetched", err)
	}
	err = errors.Join(memimage.Tidy(t.Dir, nil), durable.Rename(disk.Path(dir), disk.Path(t.Dir)))
	if err == nil && m.Image != nil {
		err = durable.Rename(manifest.ImageDir(dir), manifest.ImageDir(t.Dir))
	}
	if err != nil {
		return sandbox.Errorf(sandbox.CodeFailed, "the archived sandbox could not be put in place: %v", err)
	}
	if m.Record.Archived = false; damage != nil {
		m.Image = t.Manifest().Image // It is dropped next. Until then its files are missing, which a restore would notice.
	}
	if err = t.Commit(m); err == nil && damage != nil {
		r.driver.DropDamagedImage(t, damage)
	}
	return err
}
