// Package releases keeps the files of a guest's deploys.
//
// A release is a set of changes: files to put and paths to remove. So it never touches what the app has written. It is uploaded and
// built beside the running one, and applied with renames while the service is stopped. What it replaces is kept for a rollback.
//
// The host says which releases the guest is to have, at every boot and whenever that changes. Each step here can be repeated,
// so a switch that a crash has cut short is simply undone.
package releases

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/internal/durable"
)

// format is the version of the files that this package writes. They are gobs, because a path need not be UTF-8.
const format = 1

// Store is the releases of one guest. Its folder has the file "applied", and a folder for each upload, with:
//
//	files/   the new files, at their paths from the root
//	upload   the uploaded paths to remove, and what a build started from
//	changes  the plan
//	old/N    what change N has replaced or removed
//	undone/N what change N had put, once a rollback has taken it away
type Store struct {
	// Root is the folder that releases change, and Dir is the store's own.
	Root, Dir string
	// Warn is told of a file that a rollback has left as it is.
	Warn func(string)

	// settling guards the file "applied", and staging the uploads that it does not list.
	settling, staging sync.Mutex
	// beforeStep, if set, is called before each step of a switch or a rollback, so that a test can cut it short.
	beforeStep func()
}

// applied is a release whose changes have been made, or may have been.
type applied struct {
	Upload string
	At     time.Time
	// IsPartial is set until all the changes have been made.
	IsPartial bool
}

// ErrNoUpload means that an upload does not exist, or that a later one has replaced it.
var ErrNoUpload = errors.New("the upload does not exist; only the latest one can be built or deployed")

func (s *Store) path(upload string, names ...string) string {
	return filepath.Join(s.Dir, upload, filepath.Join(names...))
}

func save(path string, value any) error {
	var data bytes.Buffer
	encoder := gob.NewEncoder(&data)
	if err := errors.Join(encoder.Encode(format), encoder.Encode(value)); err != nil {
		return err
	}
	_, err := durable.Write(path, &data, 0o600, nil)
	return err
}

func load(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	decoder, version := gob.NewDecoder(bytes.NewReader(data)), 0
	if err = decoder.Decode(&version); err == nil && version != format {
		return fmt.Errorf("%s has format %d, and this agent reads %d", path, version, format)
	}
	return errors.Join(err, decoder.Decode(into))
}

func (s *Store) loadApplied() (all []applied, _ error) {
	if err := load(s.path("applied"), &all); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return all, nil
}

// Settle undoes the releases that are later than those in wanted, applies those that are new, and forgets the earlier ones.
// A release that cannot be applied gives an error, and is undone by the next Settle. It cannot be tried again.
func (s *Store) Settle(wanted []string) error {
	s.settling.Lock()
	defer s.settling.Unlock()
	have, err := s.loadApplied()
	if err != nil {
		return err
	}
	isUnwanted := func(release applied) bool { return !slices.Contains(wanted, release.Upload) }
	for len(have) > 0 && (isUnwanted(have[len(have)-1]) || have[len(have)-1].IsPartial) {
		last := have[len(have)-1]
		have = have[:len(have)-1]
		if err := s.undo(last); err != nil {
			return err
		} else if err := s.forget(have, last); err != nil {
			return err
		}
	}
	for len(have) > 0 && isUnwanted(have[0]) {
		first := have[0]
		if have = have[1:]; s.forget(have, first) != nil {
			break // It is forgotten next time.
		}
	}
	// Only the last can be new. An earlier one that is not listed has lost its folder, and its files stay as they are.
	if len(wanted) == 0 || len(have) > 0 && have[len(have)-1].Upload == wanted[len(wanted)-1] {
		return nil
	}
	next := applied{Upload: wanted[len(wanted)-1], At: time.Now(), IsPartial: true}
	var changes []change
	if err := load(s.path(next.Upload, "changes"), &changes); errors.Is(err, fs.ErrNotExist) {
		return ErrNoUpload
	} else if err != nil {
		return err
	}
	if err := save(s.path("applied"), append(have, next)); err != nil {
		return err
	} else if err := s.apply(next.Upload, changes); err != nil {
		return err
	}
	next.IsPartial = false
	return save(s.path("applied"), append(have, next))
}

// forget lists only the releases in rest, and makes gone unusable. The next upload removes its folder, which can take long.
func (s *Store) forget(rest []applied, gone applied) error {
	if err := save(s.path("applied"), rest); err != nil {
		return err
	}
	_, _ = os.Remove(s.path(gone.Upload, "upload")), os.Remove(s.path(gone.Upload, "changes"))
	return nil
}

// removeUnapplied removes the uploads that were never deployed or have been forgotten. The caller holds s.staging.
func (s *Store) removeUnapplied() error {
	s.settling.Lock()
	have, err := s.loadApplied()
	entries, _ := os.ReadDir(s.Dir) // There is no folder before the first upload.
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		return err != nil || !entry.IsDir() || slices.ContainsFunc(have, func(release applied) bool { return release.Upload == entry.Name() })
	})
	for _, entry := range entries {
		_ = os.Remove(s.path(entry.Name(), "changes")) // From here on no Settle applies it.
	}
	s.settling.Unlock()
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(s.path(entry.Name())))
	}
	return err
}
