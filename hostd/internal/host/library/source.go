package library

import (
	"context"

	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/host/budget"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Source is a folder that new sandboxes are copied from: a snapshot, a boot snapshot, or the capture behind a fork.
//
// Every copy has its own link to the files of the memory image, and its own
// disk, which shares blocks where the filesystem can. So the filesystem counts
// the references, and a crash cannot make it miscount.
type Source struct {
	Dir      string
	Manifest manifest.Manifest
	// Fresh means that this daemon has just checksummed the image, so a copy need not read all of it again.
	Fresh bool
	// Disposable means that the source is used for only one copy, so its disk is moved and not copied.
	Disposable bool
}

// CopyTo gives dir the disk and the memory image of the source. It refuses a copy that would fill the host's disk.
func (s Source) CopyTo(ctx context.Context, dir string, room *budget.Budget) error {
	if err := s.copyDisk(ctx, dir, room); err != nil || s.Manifest.Image == nil {
		return err
	}
	return memimage.Link(s.Dir, dir, s.Manifest.Image)
}

func (s Source) copyDisk(ctx context.Context, dir string, room *budget.Budget) error {
	from, to := disk.Path(s.Dir), disk.Path(dir)
	if s.Disposable {
		return durable.Rename(from, to)
	}
	if disk.Reflink(from, to) {
		return nil
	}
	end, err := room.BeginCopy(dir, instance.StoredBytes(s.Dir, nil))
	defer end()
	if err != nil {
		return err
	}
	return disk.Clone(ctx, from, to)
}
