// Package firecracker runs each sandbox as a Firecracker microVM, under the jailer.
package firecracker

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/rouse-proxy/rouse/hostd/internal/cell"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Config names the files that the runtime needs, by absolute paths.
type Config struct {
	Firecracker, Jailer string
	// Kernel is an uncompressed guest kernel. If there is a folder of that name
	// plus ".modules", the guest loads its modules in the order of their names.
	Kernel string
}

// Runtime starts microVMs.
type Runtime struct {
	*cell.Block
	config         Config
	version        string
	hasUserfaultfd bool
	// returnsMemory means that Firecracker has free page reporting, and takes diff snapshots without tracking dirty pages.
	returnsMemory bool
	// imaging keeps two creates from making the same template's disk at once.
	imaging sync.Mutex
}

var _ machine.Runtime = (*Runtime)(nil)

// CheckKVM reports whether /dev/kvm can be opened. Only a boot shows that it works.
func CheckKVM() error {
	kvm, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("the Firecracker runtime needs KVM; turn on virtualisation, or use --runtime gvisor: %w", err)
	}
	return kvm.Close()
}

// Check reports what would keep microVMs from starting, and returns the version that their snapshots are tied to.
func Check(ctx context.Context, config Config) (string, error) {
	if err := CheckKVM(); err != nil {
		return "", err
	}
	if err := template.RequireStatic(config.Firecracker); err != nil {
		return "", fmt.Errorf("the jailer needs a static firecracker, as in its releases: %w", err)
	}
	kernel, err := elf.Open(config.Kernel)
	if err != nil {
		return "", fmt.Errorf("the guest kernel must be an uncompressed vmlinux; `rouse kernel` prepares one: %w", err)
	}
	_ = kernel.Close()
	out, err := exec.CommandContext(ctx, config.Firecracker, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("%s --version: %w", config.Firecracker, err)
	}
	version, _, _ := strings.Cut(string(out), "\n")
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	return version + " on " + string(regexp.MustCompile(`(?m)^model name\s*: (.*)$|\z`).FindSubmatch(cpuinfo)[1]), nil
}

// New returns a runtime that keeps its machines in block, which it closes with itself.
func New(ctx context.Context, config Config, block *cell.Block) (*Runtime, error) {
	version, err := Check(ctx, config)
	if err != nil {
		return nil, err
	}
	var major, minor int
	_, _ = fmt.Sscanf(version, "Firecracker v%d.%d", &major, &minor) // A build with another name counts as old.
	return &Runtime{Block: block, config: config, version: version, hasUserfaultfd: CheckUserfaultfd() == nil, returnsMemory: major > 1 || major == 1 && minor >= 14}, nil
}

// Name implements machine.Runtime.
func (r *Runtime) Name() string { return "firecracker" }

// Version implements machine.Runtime.
func (r *Runtime) Version() string { return r.version }

// Traits implements machine.Runtime.
func (r *Runtime) Traits() machine.Traits {
	return machine.Traits{RestoresFasterThanItBoots: true, LoadsOnDemand: r.hasUserfaultfd, KeepsFreedBlocks: true}
}

// Create implements machine.Runtime. The disk is a copy of one made once for each template and size.
func (r *Runtime) Create(ctx context.Context, guest machine.Guest) error {
	pristine := filepath.Join(filepath.Dir(guest.Rootfs[0]), fmt.Sprintf("ext4-%dg.img", guest.DiskGB))
	if err := r.image(ctx, guest, pristine); err != nil {
		return err
	}
	return disk.Clone(ctx, pristine, disk.Path(guest.Dir))
}

func (r *Runtime) image(ctx context.Context, guest machine.Guest, path string) error {
	r.imaging.Lock()
	defer r.imaging.Unlock()
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	rootfs, release, err := guest.Rootfs.Merge()
	if err != nil {
		return err
	}
	defer release()
	if err := disk.Create(ctx, path+".partial", guest.DiskGB, rootfs); err != nil {
		return errors.Join(err, os.Remove(path+".partial"))
	}
	return durable.Rename(path+".partial", path)
}

// Start implements machine.Runtime.
func (r *Runtime) Start(ctx context.Context, guest machine.Guest, image machine.Image, cleared func() error) (machine.Machine, error) {
	j := r.jail(guest)
	// The VMM runs no guest code until it is told to, so it can start while cleared does the caller's bookkeeping.
	clearance := make(chan error, 1)
	go func() { clearance <- cleared() }()
	vm, err := j.start(ctx, image.IsBoot())
	if err = cmp.Or(<-clearance, err); err == nil {
		err = j.RestoreLookups(image)
	}
	if err != nil {
		err = fmt.Errorf("%w: %w", machine.ErrNeverRan, err)
	} else if image.IsBoot() {
		err = vm.boot(ctx)
	} else {
		err = vm.restore(ctx, image)
	}
	if err == nil {
		return vm, nil
	}
	if vm != nil {
		vm.Detach()
	}
	j.Disconnect()
	return nil, err
}

// Attach implements machine.Runtime.
func (r *Runtime) Attach(ctx context.Context, guest machine.Guest) (machine.Machine, error) {
	vm, err := r.jail(guest).attach()
	if vm == nil {
		return nil, err
	}
	state, err := vm.api.state(ctx)
	if err != nil || state == stateNotStarted {
		vm.Detach()
		return nil, err
	}
	vm.paused.Store(state == statePaused)
	return vm, nil
}

// Release implements machine.Runtime.
func (r *Runtime) Release(ctx context.Context, guest machine.Guest) error {
	j := r.jail(guest)
	if err := j.Release(ctx, nil, jailMount); err != nil {
		return err
	}
	return os.RemoveAll(j.exchange())
}
