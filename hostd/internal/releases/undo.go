package releases

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/internal/durable"
)

// undo takes back a release's changes, last first. A file that the app has written since the release stays as it is.
func (s *Store) undo(release applied) error {
	var changes []change
	if err := load(s.path(release.Upload, "changes"), &changes); errors.Is(err, fs.ErrNotExist) {
		s.Warn("a release could not be undone, because its record is missing")
		return nil
	} else if err != nil {
		return err
	} else if err := os.MkdirAll(s.path(release.Upload, "undone"), 0o700); err != nil {
		return err
	}
	touched := map[string]bool{}
	for n, c := range slices.Backward(changes) {
		err := s.takeAway(release, n, c)
		if err == nil {
			err = s.putBack(s.path(release.Upload, "old", strconv.Itoa(n)), filepath.Join(s.Root, c.Path))
		}
		if errors.Is(err, errChanged) {
			s.Warn(fmt.Sprintf("%q was not rolled back, because %v", c.Path, err))
		} else if err != nil {
			return err
		}
		touched[filepath.Join(s.Root, filepath.Dir(c.Path))] = true
	}
	for folder := range touched {
		if !leadsToFolder(folder) { // The release had made it.
			continue
		} else if err := durable.Sync(folder); err != nil {
			return err
		}
	}
	return nil
}

var errChanged = errors.New("the app has changed it")

// takeAway removes what change n has put. It leaves undone/N, so that a second try does not remove what the first has put back.
func (s *Store) takeAway(release applied, n int, c change) error {
	live, undone := filepath.Join(s.Root, c.Path), s.path(release.Upload, "undone", strconv.Itoa(n))
	if c.Removes || exists(s.path(release.Upload, "files", c.Path)) || exists(undone) {
		return nil
	}
	switch there, _ := os.Lstat(live); {
	case there == nil:
	case c.putsFolder() && there.IsDir():
		s.step()
		_ = syscall.Rmdir(live) // A folder stays if the app has files in it.
	case hasChanged(c.Placed, stampOf(live, there), release.At):
		return errChanged
	default:
		return s.move(live, undone)
	}
	s.step()
	return os.WriteFile(undone, nil, 0o600)
}

// hasChanged reports whether the app has written an entry since it was placed at a time. Neither other permissions nor another
// time before then count, since a start script may set the former, and a runtime need not keep the latter exactly.
func hasChanged(placed, now stamp, at time.Time) bool {
	return now.Mode.Type() != placed.Mode.Type() || now.Size != placed.Size || now.Link != placed.Link || now.MTime != placed.MTime && now.MTime > at.UnixNano()
}

// putBack moves what a change has replaced or removed, if anything, back to its path.
func (s *Store) putBack(old, live string) error {
	was, _ := os.Lstat(old)
	switch there, _ := os.Lstat(live); {
	case was == nil || there != nil && there.IsDir() && was.IsDir():
		return nil
	case there != nil:
		return errChanged
	}
	err := s.move(old, live)
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ELOOP) {
		return errChanged // The app has put a file or a link in place of a folder above it.
	}
	return err
}
