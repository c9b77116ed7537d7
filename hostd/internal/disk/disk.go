// Package disk gives a sandbox a sparse ext4 image, whose size is its quota.
package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/durable"
)

// Check reports a missing prerequisite.
func Check() error {
	if _, err := exec.LookPath("mkfs.ext4"); err != nil {
		return errors.New("mkfs.ext4 is not on PATH; install the e2fsprogs package")
	}
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("sandbox disks need loop devices; run `modprobe loop`, or use a privileged container: %w", err)
	}
	return control.Close()
}

// Create makes an empty filesystem of the given size in a new file.
func Create(ctx context.Context, image string, gigabytes int) error {
	if err := errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, int64(gigabytes)<<30)); err != nil {
		return err
	}
	// A sparse file reads as zeros, so nothing needs to be initialised.
	mkfs := exec.CommandContext(ctx, "mkfs.ext4", "-q", "-F", "-m", "0", "-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard", image)
	if out, err := mkfs.CombinedOutput(); err != nil {
		return fmt.Errorf("mkfs.ext4: %w: %s", err, bytes.TrimSpace(out))
	}
	return errors.Join(durable.Sync(image), durable.Sync(filepath.Dir(image)))
}

// Mount mounts image on dir. Only an image that no guest kernel has written may be mounted.
func Mount(ctx context.Context, image, dir string) error {
	file, err := lock(ctx, image)
	if err != nil {
		return err
	}
	defer file.Close()
	loop, err := attachLoop(file)
	if err != nil {
		return err
	}
	defer loop.Close()
	// noinit_itable keeps the kernel from filling the sparse image with zeros,
	// and discard gives the space of deleted files back to the host.
	if err := unix.Mount(loop.Name(), dir, "ext4", unix.MS_NODEV|unix.MS_NOATIME, "noinit_itable,discard"); err != nil {
		return fmt.Errorf("mount %s: %w", image, err)
	}
	return nil
}

// Detach unmounts whatever is on path, and removes path. The removal also ends
// the copies of the mount in other mount namespaces.
func Detach(path string) error {
	err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("unmount %s: %w", path, err)
	}
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// Settle waits until the kernel has let go of a detached image, and syncs it.
func Settle(ctx context.Context, image string) error {
	file, err := lock(ctx, image)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Sync flushes the filesystem that is mounted on dir.
func Sync(dir string) error {
	root, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(root.Fd())), root.Close())
}

// lock opens image exclusively. A loop device keeps the open file, and with it
// the lock, for as long as the filesystem is alive in any namespace. Mounting
// the image a second time before then would corrupt it.
func lock(ctx context.Context, image string) (*os.File, error) {
	file, err := os.OpenFile(image, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	for {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || ctx.Err() != nil {
			_ = file.Close()
			return nil, fmt.Errorf("%s is still in use: %w", image, err)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

const loopControl = "/dev/loop-control"

// attachLoop returns a loop device that frees itself when its last user closes it.
func attachLoop(file *os.File) (*os.File, error) {
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	// A free device is not reserved, so another caller can take it first.
	for range 1000 {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, fmt.Errorf("find a free loop device: %w", err)
		}
		loop, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
		if err == nil {
			if err = unix.IoctlLoopConfigure(int(loop.Fd()), &config); err == nil {
				return loop, nil
			}
			_ = loop.Close()
		}
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) {
			return nil, fmt.Errorf("set up a loop device: %w", err)
		}
		time.Sleep(time.Millisecond)
	}
	return nil, errors.New("every free loop device was taken by another program first")
}
