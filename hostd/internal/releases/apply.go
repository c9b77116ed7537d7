package releases

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rouse-proxy/rouse/internal/durable"
)

// change is one step of a release. A put has been made if its file is no longer in the upload's folder.
type change struct {
	// Path is from the root, and starts with a slash.
	Path              string
	Removes, IsFolder bool
	// IsGuarded marks a build's change, which needs the path to be as Expected. A zero Expected means that it did not exist.
	IsGuarded bool
	Expected  stamp
}

// ErrConflict means that a build and the running app have both changed a file.
var ErrConflict = errors.New("the app has changed a file that the build also changed")

func (s *Store) isAsExpected(c change) bool {
	live, err := os.Lstat(filepath.Join(s.Root, c.Path))
	return err != nil && c.Expected == stamp{} || err == nil && stampOf(live) == c.Expected
}

func (s *Store) apply(id string, changes []change) error {
	for _, c := range changes {
		if c.IsGuarded && !c.Removes && !s.isAsExpected(c) {
			return fmt.Errorf("%w: %q. Change it in a command after the deploy, or force the deploy to replace it", ErrConflict, c.Path)
		}
	}
	moved := "" // the latest folder that was moved with all that is in it
	for n, c := range changes {
		if moved != "" && strings.HasPrefix(c.Path, moved+"/") {
			continue
		}
		live, staged, old := filepath.Join(s.Root, c.Path), s.path(id, "files", c.Path), s.path(id, "old", strconv.Itoa(n))
		var err error
		switch there, _ := os.Lstat(live); {
		case c.Removes && (there == nil || c.IsGuarded && !s.isAsExpected(c)):
		case c.Removes && there.IsDir():
			_ = syscall.Rmdir(live) // A folder stays if the app has files in it.
		case c.Removes:
			err = os.Rename(live, old)
		case there != nil && there.IsDir() && !c.IsFolder:
			err = fmt.Errorf("%q is a folder with the app's own files; move it out of the way", live)
		case there != nil && there.IsDir():
		default:
			if there != nil {
				err = os.Rename(live, old)
			}
			if err == nil {
				err = move(staged, live)
			}
			if c.IsFolder {
				moved = c.Path
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// move renames an entry, and makes the folder that it goes to if need be.
func move(from, to string) error {
	err := os.Rename(from, to)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(filepath.Dir(to), 0o755) == nil {
		return os.Rename(from, to)
	}
	return err
}

// undo takes back a release's changes, last first. A file that the app has written since the release stays as it is.
func (s *Store) undo(release applied) error {
	var changes []change
	if err := load(s.path(release.Upload, "changes"), &changes); errors.Is(err, fs.ErrNotExist) {
		s.Warn("a release could not be undone, because its record is missing")
		return nil
	} else if err != nil {
		return err
	}
	touched := map[string]bool{}
	for n, c := range slices.Backward(changes) {
		live, staged, old := filepath.Join(s.Root, c.Path), s.path(release.Upload, "files", c.Path), s.path(release.Upload, "old", strconv.Itoa(n))
		var err error
		switch there, _ := os.Lstat(live); {
		case there == nil && c.Removes && c.IsFolder:
			err = errors.Join(os.MkdirAll(live, 0o700), os.Chmod(live, c.Expected.Mode))
		case there == nil || c.Removes:
		case c.IsFolder:
			_ = syscall.Rmdir(live) // A folder stays if the app has files in it.
		case exists(staged):
		case there.IsDir() || there.ModTime().After(release.At):
			s.Warn(fmt.Sprintf("%q was not rolled back, because the app has changed it", c.Path))
		default:
			err = move(live, staged)
		}
		if err == nil && exists(old) && !exists(live) {
			err = move(old, live)
		}
		if err != nil {
			return err
		}
		touched[filepath.Dir(live)] = true
	}
	for folder := range touched {
		if err := durable.Sync(folder); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
