package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// source is a folder that new sandboxes are copied from: a seed, a snapshot, or the capture behind a fork.
//
// Every copy has its own link to the files of the memory image, and its own
// disk, which shares blocks where the filesystem can. So the filesystem counts
// the references, and a crash cannot make it miscount.
type source struct {
	dir string
	man manifest.Manifest
	// fresh means that this daemon has just sealed the image, so a copy need not read all of it again.
	fresh bool
	// disposable means that it serves one copy, which takes its disk.
	disposable bool
}

// copyDisk refuses a copy that would fill the host's disk, under every other sandbox.
func (h *Host) copyDisk(ctx context.Context, s source, to string) error {
	from := s.dir
	if s.disposable {
		return durable.Rename(disk.Path(from), disk.Path(to))
	}
	if disk.Reflink(disk.Path(from), disk.Path(to)) {
		return nil
	}
	size := storedBytes(from, nil)
	defer h.copyingBytes.Add(-size)
	if err := checkSpace(to, h.copyingBytes.Add(size)); err != nil {
		return err
	}
	return disk.Clone(ctx, disk.Path(from), disk.Path(to))
}

// copy gives dir the disk and image of a source.
func (h *Host) copy(ctx context.Context, s source, dir string) error {
	if err := h.copyDisk(ctx, s, dir); err != nil || s.man.Image == nil {
		return err
	}
	err := os.Mkdir(manifest.ImageDir(dir), 0o700)
	for name := range s.man.Image {
		// A restore never changes an image, so the copies share its files and their cached pages.
		// One that is missing is found out at the restore, which then boots from the disk.
		if linkErr := os.Link(filepath.Join(manifest.ImageDir(s.dir), name), filepath.Join(manifest.ImageDir(dir), name)); !errors.Is(linkErr, os.ErrNotExist) {
			err = errors.Join(err, linkErr)
		}
	}
	return errors.Join(err, durable.Sync(manifest.ImageDir(dir)))
}

// checkCopy refuses a disk size that a copy of the source could not start with.
func (h *Host) checkCopy(from manifest.Manifest, hasMemory bool, diskGB int) error {
	if diskGB != from.Record.DiskGB && hasMemory && !h.Runtime.Traits().GrowsUnderAnImage {
		return sandbox.Errorf(sandbox.CodeCannotResize, "on this runtime the disk cannot grow in a copy that keeps its memory; stop the sandbox first")
	}
	return nil
}

// capture copies the sandbox into a new folder, and leaves it in its state. A
// running guest is frozen meanwhile, with its connections open. It runs in a turn.
func (b *box) capture(ctx context.Context, dir, purpose string) (source, error) {
	own := source{dir: b.dir, man: b.manifest()}
	state, r := own.man.Record.State, b.current()
	if state == sandbox.Creating {
		return source{}, sandbox.Errorf(sandbox.CodeNotRunning, "the sandbox is still being created")
	}
	taken := source{dir: dir, man: own.man, fresh: r != nil}
	err := durable.MkdirAll(dir, 0o700)
	if err == nil && r != nil {
		err = b.writeImage(ctx, r, dir)
	}
	if err == nil {
		var steps errgroup.Group
		if r != nil {
			steps.Go(func() (err error) { taken.man.Image, err = manifest.SealImage(dir); return err })
		}
		steps.Go(func() error {
			return b.call(ctx, func(ctx context.Context) error { return b.host.copy(ctx, own, dir) })
		})
		err = steps.Wait()
	}
	if state == sandbox.Running && ctx.Err() == nil {
		if resumeErr := b.call(ctx, r.Resume); resumeErr != nil {
			err = b.fail(fmt.Errorf("it did not resume after a snapshot: %w", errors.Join(err, resumeErr)))
		}
	}
	if err != nil {
		_ = os.RemoveAll(dir) // The next start removes what is left.
		return source{}, sandbox.Errorf(sandbox.CodeSnapshotFailed, "the sandbox could not be copied: %v", err)
	}
	b.touch("a snapshot or a fork")
	if r == nil {
		_ = b.save(own.man) // Recovery counts on a sleeper's version being saved. Without it, only an event could be lost.
	}
	b.publishAs(b.manifest(), sandbox.EventSnapshot, purpose)
	return taken, nil
}
