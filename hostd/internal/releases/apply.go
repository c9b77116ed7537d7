package releases

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// change is one step of a release. A put has been made if its file is no longer in the upload's folder.
type change struct {
	// Path is from the root, and starts with a slash.
	Path    string
	Removes bool
	// Placed is what a put leaves at the path.
	Placed stamp
	// IsGuarded marks a build's change, which needs the path to be as Expected. A zero Expected means that it did not exist.
	IsGuarded bool
	Expected  stamp
}

func (c change) putsFolder() bool { return c.Placed.Mode.IsDir() }

// ErrConflict means that a build and the running app have both changed a file.
var ErrConflict = errors.New("the app has changed a file that the build also changed")

// isAsExpected reports whether the change may be made to live, where there is the entry or nil.
func (c change) isAsExpected(live string, there fs.FileInfo) bool {
	return !c.IsGuarded || there == nil && c.Expected == stamp{} || there != nil && stampOf(live, there) == c.Expected
}

// findConflict returns ErrConflict if one of a build's puts would replace what the app has written.
func (s *Store) findConflict(changes []change) error {
	whole := "" // the latest folder that will be moved with all that is in it
	for _, c := range changes {
		if c.Removes || !c.IsGuarded && !c.putsFolder() || whole != "" && strings.HasPrefix(c.Path, whole+"/") {
			continue
		}
		live := filepath.Join(s.Root, c.Path)
		switch there, _ := os.Lstat(live); {
		case c.putsFolder() && there != nil && there.IsDir():
		case !c.isAsExpected(live, there):
			return fmt.Errorf("%w: %q. Change it in a command after the deploy, or force the deploy to replace it", ErrConflict, c.Path)
		case c.putsFolder():
			whole = c.Path
		}
	}
	return nil
}

func (s *Store) apply(id string, changes []change) error {
	if err := s.findConflict(changes); err != nil {
		return err
	}
	moved := "" // the latest folder that was moved with all that is in it
	for n, c := range changes {
		if moved != "" && strings.HasPrefix(c.Path, moved+"/") {
			continue
		}
		live, staged, old := filepath.Join(s.Root, c.Path), s.path(id, "files", c.Path), s.path(id, "old", strconv.Itoa(n))
		var err error
		switch there, _ := os.Lstat(live); {
		case c.Removes && (there == nil || !c.isAsExpected(live, there)):
		case c.Removes && there.IsDir():
			err = s.removeFolder(live, there, old)
		case c.Removes:
			err = s.move(live, old)
		case there != nil && there.IsDir() && !c.putsFolder():
			err = fmt.Errorf("%q is a folder with the app's own files; move it out of the way", live)
		case there != nil && there.IsDir():
		default:
			if there != nil {
				err = s.move(live, old)
			}
			if err == nil {
				err = s.move(staged, live)
			}
			if c.putsFolder() {
				moved = c.Path
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// removeFolder removes a folder unless the app has files in it. First it makes an empty one like it at old, for a rollback.
func (s *Store) removeFolder(live string, info fs.FileInfo, old string) error {
	if err := errors.Join(os.Mkdir(old, 0o700), takeOwner(old, info), os.Chmod(old, info.Mode())); err != nil {
		return err
	}
	if s.step(); syscall.Rmdir(live) != nil {
		return os.Remove(old)
	}
	return nil
}

// move renames an entry, and makes the folder that it goes to if need be.
func (s *Store) move(from, to string) error {
	s.step()
	err := os.Rename(from, to)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(filepath.Dir(to), 0o755) == nil {
		return os.Rename(from, to)
	}
	return err
}

func (s *Store) step() {
	if s.beforeStep != nil {
		s.beforeStep()
	}
}
