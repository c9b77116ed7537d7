// Package compaction does the work on memory images that can wait. It compacts them into shared packs, removes the
// packs that nothing uses, and reads old images to find damage. One goroutine does all of it, and gives way to wakes and sleeps.
package compaction

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
	"github.com/rouse-proxy/rouse/internal/chunks"
	"github.com/rouse-proxy/rouse/internal/retry"
)

const (
	// scrubPeriod is the time between two readings of all images.
	scrubPeriod = 7 * 24 * time.Hour
	// retryDelay follows a compaction that failed, as on a full disk.
	retryDelay = 10 * time.Minute
)

// Compactor looks after the images of one host.
type Compactor struct {
	Registry *instance.Registry
	Driver   *transition.Driver
	// Delay is how long an image stays as it was written. A sandbox that wakes sooner costs no compaction.
	Delay time.Duration
	// UploadsWholeFiles reports whether replicas are being made in the first release's format, which needs an image as it was written.
	UploadsWholeFiles func() bool

	pool memimage.Pool
	// due has the images that are waiting for their time.
	due map[uuid.UUID]time.Time
}

// Run works until the host shuts down.
func (c *Compactor) Run() {
	c.pool, c.due = memimage.PoolIn(c.Registry.Dir), map[uuid.UUID]time.Time{}
	c.collect(c.pool.Families()...)
	for scrubAt := c.nextScrub(); c.Registry.Life.Err() == nil; {
		next := scrubAt
		for id, at := range c.due {
			if instance.Passed(at) {
				delete(c.due, id)
				c.Registry.Untidy.Add(id)
			} else if at.Before(next) {
				next = at
			}
		}
		if instance.Passed(scrubAt) {
			c.Scrub()
			if scrubAt = time.Now().Add(scrubPeriod); c.Registry.Life.Err() == nil {
				_ = os.Chtimes(c.scrubMark(), time.Now(), time.Now()) // After a failure the next daemon scrubs early.
			}
		}
		// The pause lets changes collect, and the request behind them finish.
		waiting, cancel := context.WithDeadline(c.Registry.Life, next)
		id, ok := c.Registry.Untidy.Await(waiting)
		if cancel(); ok && retry.Pause(c.Registry.Life, gather) {
			c.Registry.Untidy.Add(id)
			c.tendAll()
		}
	}
}

// scrubMark is a file whose time is that of the last scrub, so that restarts of the daemon do not put off the next.
func (c *Compactor) scrubMark() string { return filepath.Join(c.Registry.Dir, "scrubbed") }

func (c *Compactor) nextScrub() time.Time {
	if mark, err := os.Stat(c.scrubMark()); err == nil {
		return mark.ModTime().Add(scrubPeriod)
	}
	_ = os.WriteFile(c.scrubMark(), nil, 0o600) // The next daemon tries again.
	return time.Now().Add(scrubPeriod)
}

// gather is the pause before a round of work.
const gather = 200 * time.Millisecond

func (c *Compactor) tendAll() {
	var unknown bool
	for id, ok := c.Registry.Untidy.Take(); ok && c.Registry.Life.Err() == nil; id, ok = c.Registry.Untidy.Take() {
		var err error
		delete(c.due, id)
		if i, _ := c.Registry.Find(id); i != nil {
			err = c.tendSandbox(i)
			c.collect(i.Manifest().FamilyID())
		} else if snapshot, found := c.Driver.Library.Snapshots.Stored(id); found {
			err = c.tendSnapshot(id, snapshot)
			c.collect(snapshot.Source.FamilyID())
		} else {
			unknown = true
		}
		if err != nil && c.Registry.Life.Err() == nil {
			c.Registry.Log.Warn("could not compact a memory image; it stays as it is", "id", id, "error", err)
			c.due[id] = time.Now().Add(retryDelay)
		}
	}
	if unknown {
		c.collect(c.pool.Families()...) // Nothing says which family a sandbox or snapshot that is gone was of.
	}
}

func (c *Compactor) collect(families ...uuid.UUID) {
	for _, family := range families {
		if err := c.pool.Collect(family); err != nil {
			c.Registry.Log.Warn("could not remove unused packs", "error", err)
		}
	}
}

// isDue reports whether an image that was made at some time is to be compacted now. If that is too early, it notes the time.
func (c *Compactor) isDue(id uuid.UUID, image manifest.Image, made time.Time, durability sandbox.Durability) bool {
	if image == nil || image.Index() == manifest.PacksIndex || durability == sandbox.Replicating && c.UploadsWholeFiles() {
		return false
	}
	if at := made.Add(c.Delay); !instance.Passed(at) {
		c.due[id] = at
		return false
	}
	return true
}

func (c *Compactor) tendSandbox(i *instance.Instance) error {
	m := i.Manifest()
	switch {
	case !manifest.AtRest(m.Record.State):
		return nil
	case !m.Record.Archived && c.isDue(i.ID, m.Image, m.Record.Since, m.Record.Durability):
		return c.withImage(i, m, func(yield func() error) error {
			return c.compact(i.Dir, m, yield, func(compacted *memimage.Compacted) error {
				return c.ifUnchanged(i, m, func(t *instance.Turn) error { return install(t, compacted) })
			})
		})
	case memimage.IsTidy(i.Dir, localImage(m)):
		return nil
	}
	return c.ifUnchanged(i, m, func(t *instance.Turn) error { return memimage.Tidy(t.Dir, localImage(m)) })
}

// localImage returns the image that a sandbox's folder has to hold.
func localImage(m manifest.Manifest) manifest.Image {
	if m.Record.Archived {
		return nil
	}
	return m.Image
}

func install(t *instance.Turn, compacted *memimage.Compacted) (err error) {
	m := t.Manifest()
	if m.Image, err = compacted.Install(); err != nil {
		return err
	}
	if err := t.WriteAhead(m); err != nil {
		return err // The manifest on disk may list either form, so both stay.
	}
	t.Set(m, instance.NoSave)
	return memimage.Tidy(t.Dir, m.Image)
}

func (c *Compactor) tendSnapshot(id uuid.UUID, stored manifest.Snapshot) error {
	snapshots := c.Driver.Library.Snapshots
	// An upload keeps the snapshot's lock for long, and its end queues the snapshot again.
	if stored.Snapshot.Durability == sandbox.Replicating {
		return nil
	}
	dir := snapshots.Folder(stored.Snapshot.ID)
	if !c.isDue(id, stored.Source.Image, stored.Snapshot.CreatedAt, stored.Snapshot.Durability) {
		if memimage.IsTidy(dir, stored.Source.Image) {
			return nil
		}
		return snapshots.ReplaceImage(id, func() (manifest.Image, error) { return stored.Source.Image, nil })
	}
	yield := func() error { return c.Driver.Pacer.Yield(c.Registry.Life) }
	err := c.compact(dir, stored.Source, yield, func(compacted *memimage.Compacted) error { return snapshots.ReplaceImage(id, compacted.Install) })
	if _, found := snapshots.Get(id); !found {
		return nil
	}
	return err
}

// compact writes the packs of the image in dir, and passes them to install.
func (c *Compactor) compact(dir string, m manifest.Manifest, yield func() error, install func(*memimage.Compacted) error) error {
	stored, err := c.Driver.Replicas.Locate(c.Registry.Life, dir, m.Image)
	if err = cmp.Or(err, yield()); err != nil {
		return err
	}
	inputs, done, err := stored.Inputs()
	if err != nil {
		return err
	}
	// Freeing a large file is slow. With the files still open, that happens here and not while install has the sandbox's turn.
	defer done()
	compacted, err := c.pool.Compact(stored, inputs, m.FamilyID(), yield)
	if err != nil {
		return err
	}
	return install(compacted)
}

// withImage runs work that reads a sandbox's image without its turn. It ends the work if the sandbox wakes, and drops the image if it is damaged.
func (c *Compactor) withImage(i *instance.Instance, m manifest.Manifest, work func(yield func() error) error) error {
	err := work(func() error {
		if err := c.Driver.Pacer.Yield(c.Registry.Life); err != nil || hasImageOf(i, m) {
			return err
		}
		return context.Canceled
	})
	if err == nil {
		return nil
	}
	// A transition that is under way may have removed the image, so only the turn can tell whether the failure counts.
	return c.ifUnchanged(i, m, func(t *instance.Turn) error {
		if !errors.Is(err, chunks.ErrDamaged) {
			return err
		}
		c.Driver.DropDamagedImage(t, err)
		return nil
	})
}

// hasImageOf reports whether a sandbox is still at rest, with the image that it had in m.
func hasImageOf(i *instance.Instance, m manifest.Manifest) bool {
	now := i.Manifest()
	return manifest.AtRest(now.Record.State) && now.Record.Since.Equal(m.Record.Since) && now.Record.Archived == m.Record.Archived && maps.Equal(now.Image, m.Image)
}

func (c *Compactor) ifUnchanged(i *instance.Instance, m manifest.Manifest, change func(*instance.Turn) error) (err error) {
	_, _ = i.InTurn(c.Registry.Life, func(t *instance.Turn) error { // A sandbox that is gone needs nothing.
		if hasImageOf(i, m) {
			err = change(t)
		}
		return nil
	})
	return err
}

// Scrub reads every sandbox's compacted image. Damage that it finds costs the sandbox its memory now, and not a request later.
func (c *Compactor) Scrub() {
	for _, i := range c.Registry.All() {
		if m := i.Manifest(); m.Image.Index() == manifest.PacksIndex && m.Record.State == sandbox.Hibernated {
			if err := c.withImage(i, m, memimage.In(i.Dir, m.Image).Verify); err != nil {
				i.Log.Warn("could not read the memory image", "error", err)
			}
		}
	}
}
