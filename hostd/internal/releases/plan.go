package releases

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Plan works out what an upload changes. With isEmpty it makes an upload with no files first. With force, the build's
// files also replace those that the app has changed since the build began.
func (s *Store) Plan(id string, isEmpty, force bool) error {
	s.staging.Lock()
	defer s.staging.Unlock()
	if isEmpty {
		return errors.Join(s.makeUpload(id), save(s.path(id, "changes"), []change{}))
	}
	noted, err := s.loadUpload(id)
	if err != nil || exists(s.path(id, "changes")) {
		return err
	}
	p := planner{store: s, id: id, upload: noted, force: force}
	if changes, err := p.changes(); err != nil {
		return err
	} else if err := save(s.path(id, "changes"), changes); err != nil {
		return err
	}
	for _, path := range p.unchanged {
		_ = os.Remove(s.path(id, "files", path)) // It only takes room.
	}
	return nil
}

// planner compares the files of an upload with the running release's.
type planner struct {
	store *Store
	id    string
	upload
	force bool

	puts      []change
	unchanged []string
	// removals starts with each path that the upload or the build may have removed, and loses those that are found again.
	removals map[string]change
	// newFolder is the latest folder that the running release lacks. Nothing in it needs a comparison.
	newFolder string
}

// changes returns the removals, with each folder after what is in it, and then the puts, with each folder before what is in it.
func (p *planner) changes() ([]change, error) {
	p.removals = map[string]change{}
	for path, was := range p.Copied {
		p.removals[path] = change{Path: path, Removes: true, IsGuarded: !p.force, Expected: was}
	}
	for _, path := range slices.Concat(p.Removed, p.Replaced) {
		p.removals[path] = change{Path: path, Removes: true}
	}
	err := walk(p.store.path(p.id, "files"), "/", p.visit)
	removals := slices.SortedFunc(maps.Values(p.removals), func(a, b change) int { return strings.Compare(b.Path, a.Path) })
	return append(removals, p.puts...), err
}

func (p *planner) visit(path string, info fs.FileInfo) error {
	livePath, stagedPath := filepath.Join(p.store.Root, path), p.store.path(p.id, "files", path)
	copied, wasCopied := p.Copied[path]
	_, isRemoved := slices.BinarySearch(p.Removed, path)
	isUploaded := p.Folder == "" || !strings.HasPrefix(path, p.Folder+"/") || p.Uploaded[path]
	// Only the upload says outright that a path is to be replaced, whatever the app has done to it.
	isBuilt := !isUploaded && !isRemoved
	put := change{Path: path, Placed: stampOf(stagedPath, info), IsGuarded: isBuilt && !p.force, Expected: copied}
	_, takesItsPlace := p.removals[path]
	delete(p.removals, path)
	if p.newFolder != "" && strings.HasPrefix(path, p.newFolder+"/") {
		p.puts = append(p.puts, put)
		return nil
	}
	switch live, _ := os.Lstat(livePath); {
	case info.IsDir():
		// The app's folder may be a link to one elsewhere. If the folder was copied and has gone, the app has removed it.
		if copied.Mode.IsDir() || live != nil && (live.IsDir() || !takesItsPlace && leadsToFolder(livePath)) {
			return nil
		}
		p.newFolder = path
	case isBuilt && wasCopied && (copied == put.Placed || live != nil && areEqual(stagedPath, livePath, info, live)):
		p.unchanged = append(p.unchanged, path)
		return nil
	case live != nil && live.IsDir():
		p.removals[path] = change{Path: path, Removes: true, IsGuarded: put.IsGuarded, Expected: copied}
	case isUploaded && live != nil && live.Mode().IsRegular() && info.Mode().IsRegular():
		if err := takeOwner(stagedPath, live); err != nil {
			return err
		}
	}
	p.puts = append(p.puts, put)
	return nil
}

func leadsToFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// areEqual reports whether a build has made an entry again just as it was, as one that installs packages does with most.
func areEqual(aPath, bPath string, a, b fs.FileInfo) bool {
	if a.Mode() != b.Mode() || a.Size() != b.Size() {
		return false
	}
	aContent, aErr := digest(aPath, a)
	bContent, bErr := digest(bPath, b)
	return aErr == nil && bErr == nil && bytes.Equal(aContent, bContent)
}

func digest(path string, info fs.FileInfo) ([]byte, error) {
	if !info.Mode().IsRegular() {
		target, err := os.Readlink(path)
		return []byte(target), err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return sum.Sum(nil), err
}
