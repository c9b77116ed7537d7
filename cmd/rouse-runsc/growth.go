package main

import (
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/platform"
	"gvisor.dev/gvisor/pkg/sentry/platform/systrap"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// The killer has a thread of its own, which a busy host may not run in time, and its signal does not interrupt a system call
// that is filling memory. So the hooks here make the guest take memory in steps, and wait between steps while memory is short.

// growthStep is what gVisor gives a process at one page fault.
const growthStep = 2 << 20

// readInSteps splits a large read or pread64 of a file or a device, and waits between the parts while memory is short.
func readInSteps(call kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		size, k := args[2].Value, activeKiller.Load()
		if int64(size) <= growthStep || k == nil || !readsWithoutWaiting(t, args[0].Int()) {
			return call(t, number, args)
		}
		size = min(size, uintptr(linux.MAX_RW_COUNT))
		for done := uintptr(0); ; {
			part := args
			part[1].Value, part[2].Value = args[1].Value+done, min(size-done, growthStep)
			if number == unix.SYS_PREAD64 {
				part[3].Value += done
			}
			n, control, err := call(t, number, part)
			if done += n; done == 0 {
				return 0, control, err
			} else if err != nil || n < growthStep || done == size || !k.awaitRoom(t) {
				return done, control, nil //nolint:nilerr // A read that has given bytes succeeds, and the next one meets the error.
			}
		}
	}
}

// readsWithoutWaiting is false for pipes and sockets. A second read of one could block, and they give little at a time anyway.
func readsWithoutWaiting(t *kernel.Task, fd int32) bool {
	file := t.GetFile(fd)
	if file == nil {
		return false
	}
	defer file.DecRef(t)
	stat, err := file.Stat(t, vfs.StatOptions{Mask: linux.STATX_TYPE})
	kind := stat.Mode & linux.S_IFMT
	return err == nil && (kind == linux.S_IFREG || kind == linux.S_IFCHR)
}

// awaitRoom gives the killer time to work. It returns false if the task is the one that was killed.
func (k *killer) awaitRoom(t *kernel.Task) bool {
	for began := time.Now(); t.PendingSignals()&linux.SignalSetOf(linux.SIGKILL) == 0; time.Sleep(time.Millisecond) {
		if !k.isShort() || time.Since(began) > releaseTime || k.kernel.IsPaused() || t.ThreadGroup() == k.kernel.GlobalInit() {
			return true
		}
	}
	return false
}

// holdTasksWhileShort puts awaitRoom before every return to the guest's code, and so after each page fault.
func holdTasksWhileShort() {
	plain, err := platform.Lookup("systrap")
	exit(err)
	platform.Register("systrap", holdingConstructor{plain})
}

type (
	holdingConstructor struct{ platform.Constructor }
	holdingPlatform    struct{ *systrap.Systrap }
	holdingContext     struct{ platform.Context }
)

func (c holdingConstructor) New(options platform.Options) (platform.Platform, error) {
	plain, err := c.Constructor.New(options)
	if err != nil {
		return nil, err
	}
	return holdingPlatform{plain.(*systrap.Systrap)}, nil
}

func (p holdingPlatform) NewContext(ctx context.Context) platform.Context {
	return holdingContext{p.Systrap.NewContext(ctx)}
}

func (c holdingContext) Switch(ctx context.Context, memory platform.MemoryManager, registers *arch.Context64, cpu int32) (*linux.SignalInfo, hostarch.AccessType, error) {
	if runningKernel.Load() == nil {
		runningKernel.Store(kernel.KernelFromContext(ctx))
	}
	if k := activeKiller.Load(); k != nil && k.isShort() {
		k.awaitRoom(kernel.TaskFromContext(ctx))
	}
	return c.Context.Switch(ctx, memory, registers, cpu)
}

// populateOnUse drops MAP_POPULATE from a large mapping, whose pages then come as they are touched.
func populateOnUse(call kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		if args[1].Value > growthStep && args[3].Value&linux.MAP_ANONYMOUS != 0 {
			args[3].Value &^= linux.MAP_POPULATE
		}
		return call(t, number, args)
	}
}
