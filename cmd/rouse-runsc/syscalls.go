package main

import (
	"bytes"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/marshal/primitive"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

// hookSyscalls wraps a few of the guest's system calls. A memory image does not hold the system call table, so the hooks
// also apply to guests of earlier releases.
func hookSyscalls() {
	hooks := map[string]func(kernel.SyscallFn) kernel.SyscallFn{
		"execve": refuseDocker,
		"prctl":  func(call kernel.SyscallFn) kernel.SyscallFn { return watchMemory(serveNamespaces(call)) },
		"read":   readInSteps, "pread64": readInSteps, "mmap": populateOnUse,
		"link": linkSockets, "linkat": linkSockets,
		"clone": limitProcesses, "clone3": limitProcesses, "fork": limitProcesses, "vfork": limitProcesses,
		"accept": showGuestLink, "accept4": showGuestLink, "getpeername": showGuestLink, "getsockname": showGuestLink,
	}
	for _, table := range kernel.SyscallTables() {
		for number, call := range table.Table {
			if hook := hooks[call.Name]; hook != nil {
				call.Fn = hook(call.Fn)
				table.Table[number] = call
			}
		}
		table.Init()
	}
}

// runningKernel is nil until the guest has run. gVisor hands out its Kernel only to hooks.
var runningKernel atomic.Pointer[kernel.Kernel]

// maxProcesses keeps a guest under the host's limit on its cgroup's tasks, at which the sentry would crash. RLIMIT_NPROC
// cannot do this: it counts each user separately, and would stop the agent too.
const maxProcesses = 2000

func limitProcesses(call kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		all := t.Kernel().TaskSet().Root
		if all.NumTasks() >= maxProcesses && t.ThreadGroup() != t.Kernel().GlobalInit() && !startsThread(t, number, args) && len(all.ThreadGroups()) >= maxProcesses {
			return 0, nil, linuxerr.EAGAIN
		}
		return call(t, number, args)
	}
}

func startsThread(t *kernel.Task, number uintptr, args arch.SyscallArguments) bool {
	var flags uint64
	switch number {
	case unix.SYS_CLONE:
		flags = args[0].Uint64()
	case unix.SYS_CLONE3:
		_, _ = primitive.CopyUint64In(t, args[0].Pointer(), &flags) // A bad pointer starts nothing.
	}
	return flags&unix.CLONE_THREAD != 0
}

// A connection on loopback survives a restore, so that is how the agent connects a visitor to an app. It uses
// 127.82.0.1 and 127.82.0.2 for the two ends, and apps are shown the guest link's 192.0.0.1 and 192.0.0.2 in their place.
// Agents in hibernated guests rely on these addresses, so they never change.
var standInPrefix, guestLinkPrefix = []byte{127, 82, 0}, []byte{192, 0, 0}

// showGuestLink wraps a call whose second and third arguments return a socket address and its length.
func showGuestLink(call kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		var room uint32
		if args[1].Pointer() != 0 {
			_, _ = primitive.CopyUint32In(t, args[2].Pointer(), &room) // The call itself reports a bad pointer.
		}
		result, control, err := call(t, number, args)
		if address := make([]byte, min(room, unix.SizeofSockaddrInet6)); err == nil && room > 0 {
			_, _ = t.CopyInBytes(args[1].Pointer(), address) // The call has just written it.
			if at := standInAt(address); at > 0 {
				_, _ = t.CopyOutBytes(args[1].Pointer()+hostarch.Addr(at), guestLinkPrefix)
			}
		}
		return result, control, err
	}
}

// standInAt returns the offset of 127.82.0.1 or 127.82.0.2 in a socket address, or 0.
func standInAt(address []byte) (at int) {
	const v4At, v6At = 4, 8
	mappedPrefix := []byte{10: 0xff, 11: 0xff}
	switch {
	case len(address) >= v4At && hostarch.ByteOrder.Uint16(address) == unix.AF_INET:
		at = v4At
	case len(address) >= v6At && hostarch.ByteOrder.Uint16(address) == unix.AF_INET6 && bytes.HasPrefix(address[v6At:], mappedPrefix):
		at = v6At + len(mappedPrefix)
	default:
		return 0
	}
	if ip := address[at:]; len(ip) < 4 || !bytes.HasPrefix(ip, standInPrefix) || ip[3] != 1 && ip[3] != 2 {
		return 0
	}
	return at
}
