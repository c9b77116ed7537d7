package transition

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Copier takes the copies of a sandbox that snapshots and forks are made from.
type Copier struct{ Driver *Driver }

// Capture copies the sandbox into a new folder, and leaves it in its state. A running
// guest is frozen meanwhile, with its connections open. purpose is the detail of the event.
func (c Copier) Capture(t *instance.Turn, dir, purpose string) (library.Source, error) {
	return c.capture(t, dir, purpose, memimage.Seal)
}

// CaptureForForks is Capture for copies that start at once. Their memory image would be of no use after a power cut, so it is neither synced nor checksummed.
func (c Copier) CaptureForForks(t *instance.Turn, dir, purpose string) (library.Source, error) {
	return c.capture(t, dir, purpose, memimage.List)
}

// CaptureUnnoticed is Capture that leaves no event and does not count as activity. So a daily backup keeps no sandbox from its TTL.
func (c Copier) CaptureUnnoticed(t *instance.Turn, dir string) (library.Source, error) {
	return c.copy(t, dir, memimage.Seal)
}

// sealer lists the files of a new memory image.
type sealer func(dir, own string) (manifest.Image, error)

func (c Copier) capture(t *instance.Turn, dir, purpose string, seal sealer) (library.Source, error) {
	taken, err := c.copy(t, dir, seal)
	if err == nil {
		t.Activity.Note("a snapshot or a fork")
		t.Note(sandbox.EventSnapshot, purpose)
	}
	return taken, err
}

func (c Copier) copy(t *instance.Turn, dir string, seal sealer) (library.Source, error) {
	d := c.Driver
	if err := d.Replicas.FetchAll(t); err != nil {
		return library.Source{}, err
	}
	defer d.Pacer.Urgent()()
	own := library.Source{Dir: t.Dir, Manifest: t.Manifest()}
	state, r := own.Manifest.Record.State, t.Run()
	if state == sandbox.Creating {
		return library.Source{}, sandbox.Errorf(sandbox.CodeNotRunning, "the sandbox is still being created")
	}
	taken := library.Source{Dir: dir, Manifest: own.Manifest, Fresh: r != nil}
	err := durable.MkdirAll(dir, 0o700)
	if err == nil && r != nil {
		err = writeImage(t, dir, func() { taken.Manifest.Connections = t.Relays.KeptEnds() })
	}
	if err == nil {
		var steps errgroup.Group
		if r != nil {
			steps.Go(func() (err error) { taken.Manifest.Image, err = seal(dir, t.Dir); return err })
		}
		steps.Go(func() error {
			return t.Call(t.Life, func(ctx context.Context) error { return own.CopyTo(ctx, dir, d.Budget) })
		})
		err = steps.Wait()
	}
	if state == sandbox.Running && t.Life.Err() == nil {
		if resumeErr := thaw(t); resumeErr != nil {
			err = d.fail(t, fmt.Errorf("it did not resume after a snapshot: %w", orCrash(t, errors.Join(err, resumeErr))))
		}
	}
	if err != nil {
		_ = os.RemoveAll(dir) // The next start removes what is left.
		return library.Source{}, sandbox.Errorf(sandbox.CodeSnapshotFailed, "the sandbox could not be copied: %v", err)
	}
	return taken, nil
}
