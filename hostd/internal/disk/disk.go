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

// Path returns the image in a sandbox's folder.
func Path(dir string) string { return filepath.Join(dir, "disk.img") }

// Create makes a filesystem of the given size in a new file, with the files of the folder content if that is given.
func Create(ctx context.Context, image string, gigabytes int, content string) error {
	if err := errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, int64(gigabytes)<<30)); err != nil {
		return err
	}
	// A sparse file reads as zeros, so nothing needs to be initialised.
	args := []string{"-q", "-F", "-b", "4096", "-m", "0", "-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard"}
	if content != "" {
		args = append(args, "-d", content)
	}
	return makeImage(ctx, image, "mkfs.ext4", args...)
}

// Reflink makes a copy that shares all the image's blocks, and reports whether the filesystem could.
func Reflink(from, to string) bool {
	source, err := os.Open(from)
	if err != nil {
		return false
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return false
	}
	defer target.Close()
	return unix.IoctlFileClone(int(target.Fd()), int(source.Fd())) == nil && errors.Join(target.Sync(), durable.Sync(filepath.Dir(to))) == nil
}

// Clone copies an image. The copy shares its blocks where the filesystem can, and is sparse where it cannot.
func Clone(ctx context.Context, from, to string) error {
	return makeImage(ctx, to, "cp", "--reflink=auto", "--sparse=auto", "--", from)
}

// makeImage runs a program that writes the image named last, and syncs it.
func makeImage(ctx context.Context, image, program string, args ...string) error {
	if out, err := exec.CommandContext(ctx, program, append(args, image)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(out))
	}
	return errors.Join(durable.Sync(image), durable.Sync(filepath.Dir(image)))
}

func isSmaller(image string, gigabytes int) (bool, error) {
	info, err := os.Stat(image)
	return err == nil && info.Size() < int64(gigabytes)<<30, err
}

// Extend lengthens an image that is smaller than the given size, and leaves its filesystem for the guest to grow.
func Extend(image string, gigabytes int) error {
	if smaller, err := isSmaller(image, gigabytes); !smaller {
		return err
	}
	return errors.Join(os.Truncate(image, int64(gigabytes)<<30), durable.Sync(image))
}

// Grow extends an image that no guest kernel has written, and its filesystem.
// It works on a copy, because resize2fs does not survive being cut short.
func Grow(ctx context.Context, image string, gigabytes int) error {
	if smaller, err := isSmaller(image, gigabytes); !smaller {
		return err
	}
	grown := image + ".grown"
	defer os.Remove(grown)
	if err := Clone(ctx, image, grown); err != nil {
		return err
	}
	// resize2fs wants a checked filesystem, and says so if this check has failed.
	_ = exec.CommandContext(ctx, "e2fsck", "-f", "-p", grown).Run()
	if err := errors.Join(Extend(grown, gigabytes), makeImage(ctx, grown, "resize2fs")); err != nil {
		return err
	}
	return durable.Rename(grown, image)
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
	if err := unix.Mount(loop.Name(), dir, "ext4", unix.MS_NODEV|unix.MS_NOSUID|unix.MS_NOATIME, "noinit_itable,discard"); err != nil {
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

// AwaitRelease waits until the kernel has released an unmounted image, and then syncs the image.
func AwaitRelease(ctx context.Context, image string) error {
	file, err := lock(ctx, image)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Allocated returns the room that a file takes, which is 0 if it is missing.
func Allocated(path string) int64 {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat)
	return stat.Blocks * 512
}

// Punch frees a range of an image, which then reads as zeros.
func Punch(image string, offset, length int64) error {
	file, err := os.OpenFile(image, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length), file.Close())
}

// Free returns the bytes that are free on the filesystem that holds path.
func Free(path string) (int64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(path, &fs)
	return int64(fs.Bavail) * fs.Bsize, err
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
