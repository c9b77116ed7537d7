package main

import (
	"path"
	"reflect"
	"slices"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/usermem"
)

// A guest's root has no CAP_SYS_ADMIN, which keeps it from most of gVisor's code for mounts and namespaces. The agent needs
// the capability to make a service process 1, and Docker cannot do without it.

// Options of prctl, for the agent.
const (
	// mayMakeNamespacesOption gives CAP_SYS_ADMIN to the thread of the agent that calls it.
	mayMakeNamespacesOption = 0x524f5554
	// skipPidsOption stands in for Linux's /proc/sys/kernel/ns_last_pid.
	skipPidsOption = 0x524f5555
)

func serveNamespaces(call kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		switch args[0].Int() {
		case mayMakeNamespacesOption:
			return 0, nil, lendSysAdmin(t)
		case skipPidsOption:
			return 0, nil, skipPids(t, args[1].Int())
		}
		return call(t, number, args)
	}
}

func lendSysAdmin(t *kernel.Task) error {
	if t.ThreadGroup() != t.Kernel().GlobalInit() {
		return linuxerr.EPERM
	}
	// Threads share their credentials. This call gives the thread a copy of its own, which can then be changed.
	if err := t.DropBoundingCapability(linux.CAP_SYS_ADMIN); err != nil {
		return err
	}
	own, sysAdmin := t.Credentials(), auth.CapabilitySetOf(linux.CAP_SYS_ADMIN)
	own.BoundingCaps |= sysAdmin
	own.PermittedCaps |= sysAdmin
	own.EffectiveCaps |= sysAdmin
	return nil
}

func skipPids(t *kernel.Task, last int32) error {
	if !t.HasRootCapability(linux.CAP_SYS_ADMIN) || last < 1 || last >= kernel.TasksLimit {
		return linuxerr.EPERM
	}
	field := (*kernel.ThreadID)(reflect.ValueOf(t.PIDNamespace()).Elem().FieldByName("last").Addr().UnsafePointer())
	// This is the one exported way to hold the lock that guards the field.
	t.Kernel().TaskSet().ForEachThreadGroup(func(*kernel.ThreadGroup, *kernel.Task) { *field = kernel.ThreadID(last) })
	return nil
}

const dockerRefusal = "dockerd: Docker cannot run in this sandbox, whose runtime is gVisor. It needs a host with the Firecracker runtime.\n"

// refuseDocker ends a process that starts Docker's daemon, and says why. The daemon would fail with an error about iptables or mounts.
func refuseDocker(call kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		program, _ := t.CopyInString(args[0].Pointer(), linux.PATH_MAX) // The call itself reports a bad pointer.
		if path.Base(program) != "dockerd" {
			return call(t, number, args)
		}
		argv, _ := t.CopyInVector(args[1].Pointer(), linux.PATH_MAX, 64<<10)
		if slices.ContainsFunc(argv, func(arg string) bool {
			return slices.Contains([]string{"--version", "-v", "--help", "--validate"}, arg)
		}) {
			return call(t, number, args)
		}
		if stderr := t.GetFile(2); stderr != nil {
			_, _ = stderr.Write(t, usermem.BytesIOSequence([]byte(dockerRefusal)), vfs.WriteOptions{})
			stderr.DecRef(t)
		}
		t.PrepareGroupExit(linux.WaitStatusExit(1))
		return 0, kernel.CtrlDoExit, nil
	}
}
