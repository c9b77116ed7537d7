package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/mountpoint"
)

// stagingDir is the folder of a prepared machine's empty root on which the guest's root is first mounted.
const stagingDir = "/landing"

// gofer is the process that opens a sandbox's files for the sentry. It is shut
// in a root of its own, and opens nothing there until the guest starts.
type gofer struct{ namespace, root *os.File }

// openGofer opens the gofer's mount namespace and root. It first waits until the gofer has entered that root,
// because runsc does not wait for it.
func openGofer(ctx context.Context, pid int) (*gofer, error) {
	proc := fmt.Sprint("/proc/", pid)
	for ; unix.Access(proc+"/root"+stagingDir, unix.F_OK) != nil; time.Sleep(time.Millisecond) {
		if _, err := os.Stat(proc + "/root/"); err != nil || ctx.Err() != nil {
			return nil, fmt.Errorf("wait for the gofer: %w", errors.Join(context.Cause(ctx), err))
		}
	}
	namespace, err1 := os.Open(proc + "/ns/mnt")
	root, err2 := os.Open(proc + "/root")
	return &gofer{namespace, root}, errors.Join(err1, err2)
}

func (g *gofer) close() {
	if g != nil {
		_, _ = g.namespace.Close(), g.root.Close()
	}
}

// replaceRoot replaces the gofer's empty root with the mount at root, and binds agent into it. The gofer ends up as if
// runsc had started it on that root.
func (g *gofer) replaceRoot(root, agent string) error {
	const detached = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC
	rootTree, err := unix.OpenTree(unix.AT_FDCWD, root, detached)
	if err != nil {
		return fmt.Errorf("open the guest's root: %w", err)
	}
	defer unix.Close(rootTree)
	agentTree, err := unix.OpenTree(unix.AT_FDCWD, agent, detached)
	if err != nil {
		return fmt.Errorf("open the agent: %w", err)
	}
	defer unix.Close(agentTree)

	attach := func(tree int, at string) error {
		if err := unix.MoveMount(tree, "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return err
		}
		return unix.Mount("", at, "", unix.MS_PRIVATE, "")
	}
	steps := []func() error{
		func() error { return unix.Unshare(unix.CLONE_FS) },
		func() error { return unix.Setns(int(g.namespace.Fd()), unix.CLONE_NEWNS) },
		g.root.Chdir,
		// From here on no link in the guest's files can lead out of them.
		func() error { return unix.Chroot(".") },
		func() error { return attach(rootTree, stagingDir) },
		func() error { return unix.Chdir(stagingDir) },
		// pivot_root moves every process that has the same root, and so moves the gofer too.
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error {
			return errors.Join(mountpoint.Make(path.Dir(agentPath)), mountpoint.Make("/proc"), mountpoint.Make("/sys"))
		},
		func() error {
			_ = unix.Mknod(agentPath, unix.S_IFREG|0o644, 0) // The mount point already exists after the first boot.
			return attach(agentTree, agentPath)
		},
		func() error {
			return unix.Mount("", agentPath, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "")
		},
	}
	return onOwnThread(func() error {
		for i, step := range steps {
			if err := step(); err != nil {
				return fmt.Errorf("give the gofer its root, step %d: %w", i+1, err)
			}
		}
		return nil
	})
}

// onOwnThread runs fn on a thread that ends with it.
func onOwnThread(fn func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// Go never ends the main thread. While this goroutine keeps it locked, the nested call gets another thread.
			defer runtime.UnlockOSThread()
			done <- onOwnThread(fn)
			return
		}
		done <- fn()
	}()
	return <-done
}
