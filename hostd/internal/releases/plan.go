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
	p := planner{store: s, id: id, upload: noted, force: force, missing: maps.Clone(noted.Copied)}
	if err := walk(s.path(id, "files"), "/", p.visit); err != nil {
		return err
	}
	if err := save(s.path(id, "changes"), append(p.removals(), p.puts...)); err != nil {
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
	// missing has the copied paths that have not been found again, and so were removed by the build.
	missing map[string]stamp
	// newFolder is the latest folder that the running release lacks. Nothing in it needs a comparison.
	newFolder string
}

func (p *planner) visit(path string, info fs.FileInfo) error {
	put := change{Path: path, IsFolder: info.IsDir()}
	if p.newFolder != "" && strings.HasPrefix(path, p.newFolder+"/") {
		p.puts = append(p.puts, put)
		return nil
	}
	livePath, stagedPath := filepath.Join(p.store.Root, path), p.store.path(p.id, "files", path)
	live, _ := os.Lstat(livePath)
	copied, wasCopied := p.Copied[path]
	if wasCopied && copied.Mode.IsDir() == info.IsDir() {
		delete(p.missing, path)
	}
	_, isRemoved := slices.BinarySearch(p.Removed, path)
	isBuilt := p.Folder != "" && strings.HasPrefix(path, p.Folder+"/") && !p.Uploaded[path]
	switch {
	case info.IsDir():
		// The app's folder may be a link to one elsewhere.
		if target, err := os.Stat(livePath); err == nil && target.IsDir() && (live.IsDir() || !isRemoved && !wasCopied) {
			return nil
		} else if !wasCopied || !copied.Mode.IsDir() { // Otherwise the app has removed the folder since it was copied.
			p.newFolder = path
		} else {
			return nil
		}
	case !isBuilt && live != nil && live.Mode().IsRegular() && info.Mode().IsRegular():
		if err := takeOwner(stagedPath, live); err != nil {
			return err
		}
	case isBuilt && wasCopied && (info.Mode().IsRegular() && copied == stampOf(info) || live != nil && areEqual(stagedPath, livePath, info, live)):
		p.unchanged = append(p.unchanged, path)
		return nil
	case isBuilt && !p.force && !copied.Mode.IsDir():
		put.IsGuarded, put.Expected = true, copied
	}
	p.puts = append(p.puts, put)
	return nil
}

// removals lists what the upload and the build have removed, with each folder after what is in it.
func (p *planner) removals() (all []change) {
	for _, path := range p.Removed {
		all = append(all, change{Path: path, Removes: true})
	}
	for path, was := range p.missing {
		if _, listed := slices.BinarySearch(p.Removed, path); !listed {
			all = append(all, change{Path: path, Removes: true, IsGuarded: !p.force, Expected: was})
		}
	}
	for i := range all {
		if live, err := os.Lstat(filepath.Join(p.store.Root, all[i].Path)); err == nil && live.IsDir() {
			all[i].IsFolder, all[i].Expected = true, stampOf(live)
		}
	}
	slices.SortFunc(all, func(a, b change) int { return strings.Compare(b.Path, a.Path) })
	return all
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
