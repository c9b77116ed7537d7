// Package gvisor runs sandboxes under gVisor, which needs no KVM.
package gvisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/cell"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/spare"
)

// startBoost is how long a new machine keeps its boosted CPU limit, so that the wake is not throttled.
const startBoost = 500 * time.Millisecond

// overshootMB is how far past memory_mb a machine may grow in the moment before rouse-runsc kills its largest process. At
// the cgroup's limit the host's kernel would kill the whole machine.
const overshootMB = 64

// Runtime starts guests with rouse-runsc.
type Runtime struct {
	*cell.Block
	runsc, version string
	prepared       *spare.Shelf[size, preparedMachine]
	launchers      spare.Keeper[launcher]
}

var _ machine.Runtime = (*Runtime)(nil)

// New returns a runtime that keeps its machines in block, which it closes with itself.
func New(ctx context.Context, runsc string, block *cell.Block) (*Runtime, error) {
	r := &Runtime{Block: block, runsc: runsc}
	version, err := exec.CommandContext(ctx, runsc, "link-sidecars", r.sidecars()).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s is not a working rouse-runsc; `make build` makes one: %w: %.200s", runsc, err, version)
	}
	r.version = strings.TrimSpace(string(version))
	r.prepared = spare.NewShelf(preparedSizes, min(runtime.GOMAXPROCS(0), mostPrepared), r.prepareMachine, (*preparedMachine).discard)
	r.launchers = spare.Keep(func() (*launcher, error) { return r.startLauncher() }, (*launcher).discard)
	return r, nil
}

func (r *Runtime) sidecars() string { return r.Path("gvisor-bin") }

// Name implements machine.Runtime.
func (r *Runtime) Name() string { return "gvisor" }

// Version implements machine.Runtime.
func (r *Runtime) Version() string { return r.version }

// Traits implements machine.Runtime.
func (r *Runtime) Traits() machine.Traits {
	return machine.Traits{GrowsUnderAnImage: true, LoadsOnDemand: true}
}

// Close implements machine.Runtime.
func (r *Runtime) Close() error {
	r.prepared.Close()
	r.launchers.Close()
	return errors.Join(os.RemoveAll(r.sidecars()), r.Block.Close())
}

// Create implements machine.Runtime.
func (r *Runtime) Create(ctx context.Context, guest machine.Guest) error {
	return disk.Create(ctx, disk.Path(guest.Dir), guest.DiskGB, "")
}

// Start implements machine.Runtime.
func (r *Runtime) Start(ctx context.Context, guest machine.Guest, image machine.Image, cleared func() error) (machine.Machine, error) {
	if !image.IsBoot() {
		go disk.Prefetch(disk.Path(guest.Dir))
	}
	// This may be slow, so it comes before cleared: a crash before cleared has run leaves the memory image valid.
	p, err := r.takePrepared(ctx, guest)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", machine.ErrNeverRan, err)
	}
	defer p.closeStartResources()
	connected := make(chan struct{})
	clearance := begin(func() error {
		if err := cleared(); err != nil {
			return err
		}
		<-connected
		return p.RestoreLookups(image)
	})
	var steps errgroup.Group
	steps.Go(func() error { return p.takeRoot(ctx, image.IsBoot()) })
	prepare := func(also error) error {
		err := p.Connect()
		close(connected)
		return errors.Join(also, err, p.Group.LimitCPU(p.boostedCPU()), steps.Wait())
	}
	switch {
	case image.IsBoot():
		err = p.runOnceCleared(ctx, prepare(p.writeBoot()), clearance, "start")
	case image.Paged != nil:
		dir, pagerErr := p.startPager(image)
		err = p.runOnceCleared(ctx, prepare(pagerErr), clearance, restoreArgs(dir)...)
	default:
		err = p.restoreWhileClearing(ctx, prepare(nil), clearance, image)
	}
	var m *sentry
	if err == nil {
		m, err = p.attach(boostFor(image), image.IsBoot())
	}
	if m == nil {
		p.Disconnect()
		return nil, cmp.Or(err, p.PagerFailure(), fmt.Errorf("the sandbox ended as it started: %s", p.logTail()))
	}
	return m, nil
}

func (p *preparedMachine) takeRoot(ctx context.Context, boot bool) error {
	if err := p.mountRoot(ctx); err != nil {
		return err
	}
	if boot {
		p.prefetch()
	}
	return p.gofer.replaceRoot(p.Path(rootMount), p.Guest.Agent)
}

// mountRoot lays the sandbox's disk over its template with the host's
// overlayfs. gVisor's own overlay would lose unsaved files in a crash.
func (p place) mountRoot(ctx context.Context) error {
	if err := errors.Join(os.Mkdir(p.Path(diskMount), 0o700), os.Mkdir(p.Path(rootMount), 0o700), disk.Grow(ctx, p.Disk(), p.Guest.DiskGB)); err != nil {
		return err
	}
	if err := disk.Mount(ctx, p.Disk(), p.Path(diskMount)); err != nil {
		return err
	}
	upper, work := p.Path(diskMount, "upper"), p.Path(diskMount, "work")
	if os.Mkdir(upper, 0o700) == nil {
		// This folder becomes the guest's /, so its mode must not depend on our umask.
		if err := os.Chmod(upper, 0o755); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(work, 0o700); err != nil {
		return err
	}
	// The links keep commas and colons in the data folder's path out of the options.
	var lower []string
	for depth, dir := range p.Guest.Rootfs {
		lower = append(lower, p.Path(fmt.Sprint("layer", depth)))
		if err := os.Symlink(dir, lower[depth]); err != nil {
			return err
		}
	}
	// Fixing the features keeps the disk's format the same on every kernel. With
	// redirect_dir a guest can rename a folder that came from the template. Without
	// xino a folder would get a new inode number at each mount, and `rm -r` or `find` would abort after a wake.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,index=off,metacopy=off,redirect_dir=on,xino=on", strings.Join(lower, ":"), upper, work)
	if err := unix.Mount("overlay", p.Path(rootMount), "overlay", unix.MS_NODEV|unix.MS_NOSUID, options); err != nil {
		return fmt.Errorf("mount the overlay: %w", err)
	}
	return nil
}

// Attach implements machine.Runtime.
func (r *Runtime) Attach(ctx context.Context, guest machine.Guest) (machine.Machine, error) {
	p := r.place(guest)
	if err := p.endCheckpointer(ctx); err != nil {
		return nil, err
	}
	if p.state().Status == "created" {
		return nil, nil // This prepared machine was assigned to the guest and never started.
	}
	m, err := p.attach(0, false)
	if m == nil {
		return nil, err
	}
	if err := m.repairPauseMarker(ctx); err != nil {
		m.Detach()
		return nil, err
	}
	return m, nil
}

// Release implements machine.Runtime. It finds the processes through the cgroup and does not use `runsc delete`, which
// knows nothing of a start that was cut short.
func (r *Runtime) Release(ctx context.Context, guest machine.Guest) error {
	p := r.place(guest)
	if err := p.endCheckpointer(ctx); err != nil {
		return err
	}
	return p.Release(ctx, []int{p.goferPid()}, rootMount, diskMount)
}
