// Package layers describes a root filesystem that is stored as changes to another, in the format of Linux's overlayfs.
package layers

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// MaxDepth is the most folders in a stack. Each makes a search for a missing file slower, and Merge names them all in 256 bytes.
const MaxDepth = 8

// Stack is the folders of a root filesystem, with the topmost first. The last is whole, and the others hold changes.
type Stack []string

// Merge returns a path at which this process and its children can read the stack as one folder, until release is called.
// The mount is attached nowhere, so a crash cannot leave it behind.
func (s Stack) Merge() (path string, release func(), err error) {
	if len(s) == 1 {
		return s[0], func() {}, nil
	}
	var lower []string
	for _, dir := range s {
		folder, err := os.Open(dir)
		if err != nil {
			return "", nil, err
		}
		defer folder.Close()
		lower = append(lower, fmt.Sprint("/proc/self/fd/", folder.Fd()))
	}
	config, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return "", nil, fmt.Errorf("open overlayfs: %w", err)
	}
	defer unix.Close(config)
	err = errors.Join(unix.FsconfigSetString(config, "source", "overlay"), unix.FsconfigSetString(config, "lowerdir", strings.Join(lower, ":")), unix.FsconfigCreate(config))
	var mount int
	if err == nil {
		mount, err = unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	}
	if err != nil {
		return "", nil, fmt.Errorf("mount the template's layers: %w", err)
	}
	return fmt.Sprintf("/proc/%d/fd/%d/", os.Getpid(), mount), func() { _ = unix.Close(mount) }, nil
}
