// Package rundir gives a data folder one owner and a place for what must not
// outlive a reboot: sockets, mounts and namespaces.
//
// That place is under /run, because socket paths are limited to 107 bytes, and
// so that the data folder holds only plain files that can be copied.
package rundir

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/durable"
)

// Base holds every run folder.
const Base = "/run/rouse"

// Dir is a locked data folder.
type Dir struct {
	// Data is the absolute path of the data folder.
	Data string
	// Run is its folder under /run. The link Data/run points there.
	Run string

	lock *os.File
}

// Open makes the data folder if it is missing and locks it until Close or the end of the process.
func Open(path string) (_ *Dir, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if err := durable.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = lock.Close()
		}
	}()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, fmt.Errorf("another Rouse is using %s; stop it, or choose another folder with --dir: %w", path, err)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(lock.Fd()), &stat); err != nil {
		return nil, err
	}
	// The run folder's name comes from the data folder's inode and not its path. So a renamed folder finds its machines
	// again, and a copy never takes over the original's machines.
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%d", stat.Dev, stat.Ino))
	dir := &Dir{Data: path, Run: filepath.Join(Base, hex.EncodeToString(sum[:5])), lock: lock}
	if err := errors.Join(os.MkdirAll(Base, 0o755), os.MkdirAll(dir.Run, 0o755)); err != nil {
		return nil, err
	}
	// The link is a convenience for people, and a full disk must not stop a start.
	_ = os.Remove(dir.link())
	_ = os.Symlink(dir.Run, dir.link())
	return dir, nil
}

func (d *Dir) link() string { return filepath.Join(d.Data, "run") }

// Close unlocks the data folder, and removes the run folder if nothing is left in it.
func (d *Dir) Close() error {
	if os.Remove(d.Run) == nil {
		_ = os.Remove(d.link())
	}
	return d.lock.Close()
}
