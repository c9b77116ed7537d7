package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// Namespace is an open network namespace.
type Namespace struct{ file *os.File }

// newNamespace makes a namespace that ends with its handle, unless it is kept.
func newNamespace() (n *Namespace, err error) {
	err = withNamespaceRestored(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		n, err = openNamespace(threadNamespace)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("create a network namespace: %w", err)
	}
	return n, nil
}

// keepAt makes the namespace live, across restarts of this process, until path is unmounted.
func (n *Namespace) keepAt(path string) error {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	return unix.Mount(fmt.Sprintf("/proc/self/fd/%d", n.file.Fd()), path, "", unix.MS_BIND, "")
}

func openNamespace(path string) (*Namespace, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &Namespace{file}, nil
}

// Close closes the handle. Later dials fail.
func (n *Namespace) Close() error { return n.file.Close() }

// inside runs fn on a thread that is in the namespace.
func (n *Namespace) inside(fn func() error) error {
	raw, err := n.file.SyscallConn()
	if err != nil {
		return err
	}
	return withNamespaceRestored(func() error {
		if err := control(raw, func(fd int) error { return unix.Setns(fd, unix.CLONE_NEWNET) }); err != nil {
			return err
		}
		return fn()
	})
}

// control holds the descriptor open for the length of fn, so its number cannot come to mean another file.
func control(raw syscall.RawConn, fn func(fd int) error) error {
	var inner error
	err := raw.Control(func(fd uintptr) { inner = fn(int(fd)) })
	return errors.Join(err, inner)
}

// withNamespaceRestored runs fn, which moves its thread to another network namespace, and then returns the
// thread to its original namespace.
func withNamespaceRestored(fn func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := unix.Open(threadNamespace, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(home)
	err = fn()
	if err := unix.Setns(home, unix.CLONE_NEWNET); err != nil {
		// The thread is stuck in a tenant's namespace, where any goroutine could now open its sockets.
		panic(fmt.Sprintf("cannot return to the host's network namespace: %v", err))
	}
	return err
}

// dial connects to a port of the guest. If from is zero, the kernel picks it.
func (n *Namespace) dial(ctx context.Context, from netip.AddrPort, port int) (*net.TCPConn, error) {
	// A socket stays in the namespace where it was made. Swapping the dialer's
	// socket for one made inside keeps the thread there for one system call,
	// and not for the whole connect.
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return n.inside(func() error {
			socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				return err
			}
			defer unix.Close(socket)
			return control(raw, func(fd int) error { return unix.Dup3(socket, fd, unix.O_CLOEXEC) })
		})
	}}
	return dialer.DialTCP(ctx, "tcp4", from, netip.AddrPortFrom(netip.MustParseAddr(GuestIP), uint16(port)))
}
