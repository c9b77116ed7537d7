package firecracker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"

	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/cell"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// kernelArgs end the VMM when the guest reboots or panics, and leave out the
// serial port, whose output a guest could make endless.
const kernelArgs = "reboot=k panic=1 pci=off quiet 8250.nr_uarts=0 i8042.noaux i8042.nomux i8042.dumbkbd"

// maxVCPUs is Firecracker's limit.
const maxVCPUs = 32

// microVM is a running VMM.
type microVM struct {
	*cell.Process
	jail   jail
	api    api
	paused atomic.Bool
}

func (j jail) attach() (*microVM, error) {
	process, err := j.Attach()
	if process == nil {
		return nil, err
	}
	return &microVM{Process: process, jail: j, api: newAPI(j.inside(socketFile))}, nil
}

func (vm *microVM) boot(ctx context.Context) error {
	guest := vm.Guest
	// The kernel passes the parameters that it does not know to the agent, as variables.
	args := fmt.Sprintf("%s %s=%s %s=%d", kernelArgs, agentapi.SecretEnv, guest.Secret, agentapi.DiskEnv, guest.DiskGB)
	for _, step := range []struct {
		path string
		body any
	}{
		{"/machine-config", models.MachineConfiguration{VcpuCount: new(min(int64(math.Ceil(guest.CPU)), maxVCPUs)), MemSizeMib: new(int64(guest.MemoryMB))}},
		{"/boot-source", models.BootSource{KernelImagePath: new(kernelFile), InitrdPath: initrdFile, BootArgs: args}},
		// Only a Writeback drive passes the guest's flushes on to the host's disk.
		{"/drives/root", models.Drive{
			DriveID: new("root"), PathOnHost: new(diskFile), IsRootDevice: new(false), IsReadOnly: new(false), CacheType: new(models.DriveCacheTypeWriteback),
		}},
		{"/network-interfaces/eth0", models.NetworkInterface{IfaceID: new("eth0"), HostDevName: new(network.GuestDevice), GuestMac: network.GuestMAC.String()}},
		{"/actions", models.InstanceActionInfo{ActionType: new(models.InstanceActionInfoActionTypeInstanceStart)}},
	} {
		if err := vm.api.put(ctx, step.path, step.body); err != nil {
			return err
		}
	}
	return nil
}

func (vm *microVM) clearExchange(prefix string) error {
	return errors.Join(os.RemoveAll(filepath.Join(vm.jail.exchange(), prefix+stateFile)), os.RemoveAll(filepath.Join(vm.jail.exchange(), prefix+memoryFile)))
}

func (vm *microVM) Configured() bool { return false }

func (vm *microVM) Paused() bool { return vm.paused.Load() }

func (vm *microVM) Pause(ctx context.Context) error {
	// The VM is marked as paused first, because a call that timed out may still take effect, and then needs a resume.
	vm.paused.Store(true)
	return vm.api.call(ctx, http.MethodPatch, "/vm", models.VM{State: new(models.VMStatePaused)}, nil)
}

func (vm *microVM) Resume(ctx context.Context) error {
	if !vm.Paused() {
		return nil
	}
	err := vm.api.call(ctx, http.MethodPatch, "/vm", models.VM{State: new(models.VMStateResumed)}, nil)
	vm.paused.Store(err != nil)
	return errors.Join(err, vm.jail.limit())
}

func (vm *microVM) Snapshot(ctx context.Context, image string) error {
	err := vm.MakeRoomForSnapshot()
	if err == nil {
		err = vm.api.put(ctx, "/snapshot/create", models.SnapshotCreateParams{
			SnapshotType: models.SnapshotCreateParamsSnapshotTypeFull,
			SnapshotPath: new(path.Join(exchangeDir, capturePrefix+stateFile)), MemFilePath: new(path.Join(exchangeDir, capturePrefix+memoryFile)),
		})
	}
	for _, name := range []string{stateFile, memoryFile} {
		if err == nil {
			err = collect(filepath.Join(vm.jail.exchange(), capturePrefix+name), filepath.Join(image, name))
		}
	}
	if err == nil {
		err = vm.SaveLookups(image)
	}
	return errors.Join(err, vm.clearExchange(capturePrefix))
}

// collect moves a file that the VMM has written out of its reach. The file becomes read-only to every VMM,
// since several may restore from it.
func collect(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	// A VMM that its guest has taken over could have left a link or a pipe.
	file, err := os.OpenFile(to, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return errors.Join(fmt.Errorf("%s is not a regular file", filepath.Base(to)), err)
	}
	return errors.Join(file.Chown(0, 0), file.Chmod(0o444))
}

func (vm *microVM) Ping(ctx context.Context) error {
	_, err := vm.api.state(ctx)
	return err
}

func (vm *microVM) ImageSize() int64 { return int64(vm.Guest.MemoryMB) << 20 }

func (vm *microVM) Sync() error { return durable.Sync(vm.Disk()) }
