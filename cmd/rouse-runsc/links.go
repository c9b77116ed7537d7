package main

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/fspath"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// linkSockets lets a Unix socket be hard-linked, which is how supervisord puts its socket in place. gVisor keeps a socket's
// file in memory, and refuses to link such a file. So the new name becomes a second file for the same socket.
func linkSockets(call kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		result, control, err := call(t, number, args)
		if !linuxerr.Equals(linuxerr.EOPNOTSUPP, err) {
			return result, control, err
		}
		fromDir, from, toDir, to := int32(linux.AT_FDCWD), args[0], int32(linux.AT_FDCWD), args[1]
		if number == unix.SYS_LINKAT {
			fromDir, from, toDir, to = args[0].Int(), args[1], args[2].Int(), args[3]
		}
		if withPath(t, fromDir, from.Pointer(), func(source *vfs.PathOperation) error {
			return withPath(t, toDir, to.Pointer(), func(target *vfs.PathOperation) error { return copySocketFile(t, source, target) })
		}) == nil {
			return 0, nil, nil
		}
		return result, control, err
	}
}

func copySocketFile(t *kernel.Task, source, target *vfs.PathOperation) error {
	files := t.Kernel().VFS()
	endpoint, err := files.BoundEndpointAt(t, t.Credentials(), source, &vfs.BoundEndpointOptions{})
	if err != nil {
		return err
	}
	stat, err := files.StatAt(t, t.Credentials(), source, &vfs.StatOptions{Mask: linux.STATX_BASIC_STATS})
	if err == nil {
		err = files.MknodAt(t, t.Credentials(), target, &vfs.MknodOptions{Mode: linux.FileMode(stat.Mode), Endpoint: endpoint})
	}
	if err == nil {
		owner := linux.Statx{Mask: linux.STATX_UID | linux.STATX_GID, UID: stat.UID, GID: stat.GID}
		_ = files.SetStatAt(t, t.Credentials(), target, &vfs.SetStatOptions{Stat: owner}) // Only root can give a file away.
	}
	return err
}

// withPath calls use with the path that a system call's arguments name.
func withPath(t *kernel.Task, dir int32, address hostarch.Addr, use func(*vfs.PathOperation) error) error {
	text, err := t.CopyInString(address, linux.PATH_MAX)
	if err != nil {
		return err
	}
	root, workingDir := t.FSContext().RootDirectory(), t.FSContext().WorkingDirectory()
	defer root.DecRef(t)
	defer workingDir.DecRef(t)
	path := vfs.PathOperation{Root: root, Start: workingDir, Path: fspath.Parse(text)}
	if path.Path.Absolute {
		path.Start = root
	} else if dir != linux.AT_FDCWD {
		file := t.GetFile(dir)
		if file == nil {
			return linuxerr.EBADF
		}
		defer file.DecRef(t)
		path.Start = file.VirtualDentry()
	}
	return use(&path)
}
