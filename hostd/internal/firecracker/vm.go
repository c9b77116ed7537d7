package firecracker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/cell"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// kernelArgs end the VMM when the guest reboots or panics, and leave out the
// serial port, whose output a guest could make endless.
const kernelArgs = "reboot=k panic=1 pci=off quiet 8250.nr_uarts=0 i8042.noaux i8042.nomux i8042.dumbkbd"

// maxVCPUs is Firecracker's limit.
const maxVCPUs = 32

func vCPUs(guest machine.Guest) int { return min(int(math.Ceil(guest.CPU)), maxVCPUs) }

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
	type step struct {
		path string
		body any
	}
	steps := []step{
		{"/machine-config", models.MachineConfiguration{VcpuCount: new(int64(vCPUs(guest))), MemSizeMib: new(int64(guest.MemoryMB))}},
		{"/boot-source", models.BootSource{KernelImagePath: new(kernelFile), InitrdPath: initrdFile, BootArgs: args}},
		// Only a Writeback drive passes the guest's flushes on to the host's disk.
		{"/drives/root", models.Drive{
			DriveID: new("root"), PathOnHost: new(diskFile), IsRootDevice: new(false), IsReadOnly: new(false), CacheType: new(models.DriveCacheTypeWriteback),
		}},
		{"/network-interfaces/eth0", models.NetworkInterface{IfaceID: new("eth0"), HostDevName: new(network.GuestDevice), GuestMac: network.GuestMAC.String()}},
	}
	if vm.jail.runtime.returnsMemory {
		// The balloon is never inflated. It is there so that the guest reports its free pages, which the VMM then gives back to the host.
		steps = append(steps, step{"/balloon", map[string]any{"amount_mib": 0, "deflate_on_oom": true, "free_page_reporting": true}})
	}
	for _, step := range append(steps, step{"/actions", models.InstanceActionInfo{ActionType: new(models.InstanceActionInfoActionTypeInstanceStart)}}) {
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

// Throttle uses the VMM's own token buckets, each of which holds one second's worth. A bucket of size 0 is no limit.
func (vm *microVM) Throttle(ctx context.Context, rates sandbox.Rates) error {
	bucket := func(size int64) *models.TokenBucket {
		return &models.TokenBucket{Size: &size, RefillTime: new(int64(1000))}
	}
	link := &models.RateLimiter{Bandwidth: bucket(rates.NetworkMBPerSecond << 20)}
	drive := &models.RateLimiter{Bandwidth: bucket(rates.DiskMBPerSecond << 20), Ops: bucket(rates.DiskIOPS)}
	return errors.Join(
		vm.api.call(ctx, http.MethodPatch, "/drives/root", models.PartialDrive{DriveID: new("root"), RateLimiter: drive}, nil),
		vm.api.call(ctx, http.MethodPatch, "/network-interfaces/eth0", models.PartialNetworkInterface{IfaceID: new("eth0"), RxRateLimiter: link, TxRateLimiter: link}, nil),
	)
}

func (vm *microVM) Ping(ctx context.Context) error {
	_ = vm.Group.LimitCPU(vm.Guest.CPU) // A service manager may have turned the controller off. The group is gone only with the VMM.
	_, err := vm.api.state(ctx)
	return err
}

func (vm *microVM) Sync() error { return durable.Sync(vm.Disk()) }
