// Package gvisor runs sandboxes under gVisor, which needs no KVM.
package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/cgroup"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
)

const (
	// maxTasks bounds the host threads and processes behind one guest.
	maxTasks = 4096
	// startBoost is how long a new machine keeps its boosted CPU limit, so that the wake is not throttled.
	startBoost = 500 * time.Millisecond
)

// Runtime starts guests with rouse-runsc.
type Runtime struct {
	launchers *launchers
	runDir    string
	version   string
}

var _ machine.Runtime = (*Runtime)(nil)

// New returns a runtime that keeps its mounts and sockets under runDir.
func New(ctx context.Context, runsc, runDir string) (*Runtime, error) {
	if err := errors.Join(cgroup.Check(), disk.Check()); err != nil {
		return nil, err
	}
	// runsc exits and leaves the sandbox an orphan. Adopting it means that it
	// is reaped even where the first process of the system reaps nothing.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	r := &Runtime{runDir: runDir}
	version, err := exec.CommandContext(ctx, runsc, "link-sidecars", r.sidecars()).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s is not a working rouse-runsc; `make build` makes one: %w: %.200s", runsc, err, version)
	}
	r.version = strings.TrimSpace(string(version))
	prefix := "rouse-" + filepath.Base(runDir) + "-"
	if err := r.removeSpareGroups(ctx, prefix); err != nil {
		return nil, err
	}
	r.launchers = newLaunchers(runsc, r.sidecars(), prefix)
	return r, nil
}

// removeSpareGroups removes the cgroups of a killed daemon's launchers.
func (r *Runtime) removeSpareGroups(ctx context.Context, prefix string) error {
	ids, err := r.Holding()
	if err != nil {
		return err
	}
	inUse := map[cgroup.Group]bool{}
	for _, id := range ids {
		inUse[r.place(machine.Guest{ID: id}).group] = true
	}
	for _, group := range cgroup.WithPrefix(prefix) {
		if !inUse[group] {
			err = errors.Join(err, group.Destroy(ctx))
		}
	}
	return err
}

func (r *Runtime) sidecars() string { return filepath.Join(r.runDir, "gvisor-bin") }

// Name implements machine.Runtime.
func (r *Runtime) Name() string { return "gvisor" }

// Version implements machine.Runtime.
func (r *Runtime) Version() string { return r.version }

// Close implements machine.Runtime.
func (r *Runtime) Close() error {
	r.launchers.close()
	return os.RemoveAll(r.sidecars())
}

// Create implements machine.Runtime.
func (r *Runtime) Create(ctx context.Context, guest machine.Guest) error {
	return disk.Create(ctx, r.place(guest).image(), guest.DiskGB)
}

// Start implements machine.Runtime.
func (r *Runtime) Start(ctx context.Context, guest machine.Guest, image string, cleared func() error) (machine.Machine, error) {
	p := r.place(guest)
	l, err := r.launchers.take()
	if err == nil {
		defer l.discard()
		err = p.prepare(ctx, l, cleared)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", machine.ErrNeverRan, err)
	}
	args := []string{"run"}
	if image != "" {
		args = []string{"restore", "--background", "--image-path", image}
	}
	if err := p.runsc(ctx, l, append(args, "--detach", "--bundle", p.dir, "--pid-file", p.path(pidFile))...); err != nil {
		return nil, err
	}
	m, err := p.attach(startBoost, image == "" && p.bootConfig() != "")
	if m == nil && err == nil {
		err = fmt.Errorf("the sandbox ended as it started: %s", p.logTail())
	}
	return m, err
}

// prepare gets everything ready for l to start the machine in l's cgroup.
func (p *place) prepare(ctx context.Context, l *launcher, cleared func() error) error {
	if err := os.Mkdir(p.dir, 0o700); err != nil {
		return err
	}
	if err := os.Symlink(l.group.Name(), p.path(groupLink)); err != nil {
		return err
	}
	p.group, l.group = l.group, cgroup.Group{}
	var steps errgroup.Group
	steps.Go(cleared)
	steps.Go(func() error { return p.mountRoot(ctx) })
	steps.Go(func() error {
		return errors.Join(p.makeNetwork(), p.writeSpec(), p.group.LimitMemory(p.guest.MemoryMB), p.group.LimitCPU(p.boostedCPU()))
	})
	return steps.Wait()
}

// mountRoot lays the sandbox's disk over its template with the host's
// overlayfs. gVisor's own overlay would lose unsaved files in a crash.
func (p place) mountRoot(ctx context.Context) error {
	if err := errors.Join(os.Mkdir(p.path(diskMount), 0o700), os.Mkdir(p.path(rootMount), 0o700)); err != nil {
		return err
	}
	if err := disk.Mount(ctx, p.image(), p.path(diskMount)); err != nil {
		return err
	}
	upper, work := p.path(diskMount, "upper"), p.path(diskMount, "work")
	if os.Mkdir(upper, 0o700) == nil {
		// It becomes the guest's /, whatever our umask.
		if err := os.Chmod(upper, 0o755); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(work, 0o700); err != nil {
		return err
	}
	// The link keeps commas and colons in the data folder's path out of the options.
	if err := os.Symlink(p.guest.Rootfs, p.path("template")); err != nil {
		return err
	}
	// Fixing the features keeps the disk's format the same on every kernel. With
	// redirect_dir a guest can rename a folder that came from the template.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,index=off,metacopy=off,redirect_dir=on",
		p.path("template"), upper, work)
	if err := unix.Mount("overlay", p.path(rootMount), "overlay", unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount the overlay: %w", err)
	}
	return nil
}

// makeNetwork makes two namespaces, because runsc takes over every link in the one that it is given.
func (p place) makeNetwork() error {
	gateway, err := network.Create(p.path(gatewayNet))
	if err != nil {
		return err
	}
	defer gateway.Close()
	guest, err := network.Create(p.path(guestNet))
	if err != nil {
		return err
	}
	defer guest.Close()
	return network.Join(gateway, guest)
}

// Attach implements machine.Runtime.
func (r *Runtime) Attach(_ context.Context, guest machine.Guest) (machine.Machine, error) {
	return r.place(guest).attach(0, false)
}

// Holding implements machine.Runtime.
func (r *Runtime) Holding() ([]uuid.UUID, error) {
	entries, err := os.ReadDir(r.runDir)
	var ids []uuid.UUID
	for _, entry := range entries {
		if id, err := uuid.Parse(entry.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Release implements machine.Runtime. It goes by the cgroup and not by `runsc
// delete`, which knows nothing of a start that was cut short.
func (r *Runtime) Release(ctx context.Context, guest machine.Guest) error {
	p := r.place(guest)
	adopted := append(p.group.Pids(), p.recordedPids()...)
	if err := p.group.Destroy(ctx); err != nil {
		return err
	}
	reap(adopted)
	for _, mount := range []string{rootMount, diskMount, guestNet, gatewayNet} {
		if err := disk.Detach(p.path(mount)); err != nil {
			return err
		}
	}
	if err := disk.Settle(ctx, p.image()); err != nil {
		return err
	}
	return os.RemoveAll(p.dir)
}
