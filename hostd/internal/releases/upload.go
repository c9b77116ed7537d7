package releases

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/rouse-proxy/rouse/hostd/internal/tarball"
)

// removalPrefix starts the name of an entry that removes the path without it, as in a layer of an OCI image.
const removalPrefix = ".wh."

// upload is what the files of an upload do not say. Each path is from the root, and starts with a slash.
type upload struct {
	Removed []string
	// Folder is set once a build has had a copy of it. Copied has each path that was copied, as it was then, and Uploaded the others.
	Folder   string
	Copied   map[string]stamp
	Uploaded map[string]bool
	// Replaced has the running release's paths that were not copied, because the upload has them too.
	Replaced []string
}

// stamp tells whether a file has changed.
type stamp struct {
	Mode        fs.FileMode
	Size, MTime int64
	Link        string
}

func stampOf(path string, info fs.FileInfo) stamp {
	if info.Mode().IsRegular() { // Only a file's copy gets its time.
		return stamp{Mode: info.Mode(), Size: info.Size(), MTime: info.ModTime().UnixNano()}
	} else if info.Mode()&fs.ModeSymlink == 0 {
		return stamp{Mode: info.Mode()}
	}
	target, _ := os.Readlink(path) // A link that has gone since gets no target, and so counts as changed.
	return stamp{Mode: info.Mode(), Link: target}
}

// Upload stores a tar archive whose entries are relative to folder, in place of any upload that has not been deployed. It returns the upload's ID.
func (s *Store) Upload(folder string, archive io.Reader) (id string, files int, _ error) {
	s.staging.Lock()
	defer s.staging.Unlock()
	id = rand.Text()
	root := s.path(id, "files")
	if err := errors.Join(s.removeUnapplied(), s.makeUpload(id)); err != nil {
		return "", 0, err
	}
	var noted upload
	// A project in a private folder, such as one from mktemp, must still be open to a service that is not root.
	unpacker := tarball.Unpacker{Dir: filepath.Join(root, folder), PlainFolders: true, Before: func(path string) (bool, error) {
		name, isRemoval := strings.CutPrefix(filepath.Base(path), removalPrefix)
		if isRemoval && (name == "" || name == "." || name == "..") {
			return false, fmt.Errorf("%w: the entry %q names nothing to remove", tarball.ErrMalformed, filepath.Base(path))
		} else if isRemoval {
			noted.Removed = append(noted.Removed, filepath.Join("/", strings.TrimPrefix(filepath.Dir(path), root), name))
		}
		return !isRemoval, nil
	}}
	if err := unpacker.Unpack(archive); err != nil {
		return "", 0, errors.Join(err, os.RemoveAll(s.path(id)))
	}
	slices.Sort(noted.Removed)
	return id, unpacker.Files, save(s.path(id, "upload"), noted)
}

// makeUpload makes an upload's folders. Only root may enter the store, where a file no longer has the protection of its own folder.
func (s *Store) makeUpload(id string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(s.Dir), 0o755), os.MkdirAll(s.path(id, "old"), 0o700), os.Mkdir(s.path(id, "files"), 0o755))
}

func (s *Store) loadUpload(id string) (noted upload, err error) {
	if err = load(s.path(id, "upload"), &noted); errors.Is(err, fs.ErrNotExist) {
		err = ErrNoUpload
	}
	return noted, err
}

// ForBuild returns a folder that has what folder will have once the upload is deployed. A build must see it in folder's place.
// folder must be a clean path from the root.
func (s *Store) ForBuild(id, folder string) (string, error) {
	s.staging.Lock()
	defer s.staging.Unlock()
	noted, err := s.loadUpload(id)
	staged := s.path(id, "files", folder)
	switch {
	case err != nil:
		return "", err
	case exists(s.path(id, "changes")):
		return "", ErrNoUpload
	case noted.Folder == folder:
		return staged, nil
	case noted.Folder != "":
		return "", fmt.Errorf("%w: the upload has been built in %s", ErrBadFolder, noted.Folder)
	case strings.HasPrefix(s.Dir, strings.TrimSuffix(filepath.Join(s.Root, folder), "/")+"/"):
		return "", fmt.Errorf("%w: it cannot be built in %s", ErrBadFolder, folder)
	}
	noted.Folder, noted.Copied, noted.Uploaded = folder, map[string]stamp{}, map[string]bool{}
	if err := os.MkdirAll(staged, 0o755); err != nil {
		return "", err
	}
	err = walk(staged, folder, func(path string, info fs.FileInfo) error { noted.Uploaded[path] = true; return nil })
	// The command needs a folder to start in, and to mount the copy on.
	if err = errors.Join(err, os.MkdirAll(filepath.Join(s.Root, folder), 0o755)); err == nil {
		err = walk(filepath.Join(s.Root, folder), folder, func(path string, info fs.FileInfo) error { return s.copyForBuild(id, &noted, path, info) })
	}
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(s.path(id)))
	}
	for _, path := range slices.Backward(noted.Removed) { // A removed folder stays only if the app has files in it.
		if noted.Copied[path].Mode.IsDir() && !noted.Uploaded[path] && syscall.Rmdir(s.path(id, "files", path)) == nil {
			delete(noted.Copied, path)
		}
	}
	return staged, save(s.path(id, "upload"), noted)
}

// ErrBadFolder means that a build cannot run in the folder that it names.
var ErrBadFolder = errors.New("a build needs the app's own folder")

// walk visits all that is in dir, parents first, with paths that have name in dir's place. It passes over what the app removes meanwhile.
func walk(dir, name string, visit func(path string, info fs.FileInfo) error) error {
	return filepath.Walk(dir+"/", func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			err = visit(filepath.Join(name, strings.TrimPrefix(path, dir)), info)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// copyForBuild copies one of the running release's entries, unless the upload replaces or removes it.
func (s *Store) copyForBuild(id string, noted *upload, path string, info fs.FileInfo) (err error) {
	from, to := filepath.Join(s.Root, path), s.path(id, "files", path)
	_, isRemoved := slices.BinarySearch(noted.Removed, path)
	switch staged, _ := os.Lstat(to); {
	case info.IsDir() && staged != nil && !staged.IsDir():
		noted.Replaced = append(noted.Replaced, path)
		return filepath.SkipDir
	case info.IsDir():
		err = os.MkdirAll(to, 0o700)
	case staged != nil && staged.IsDir() && leadsToFolder(from): // The upload's files go behind the link.
		return nil
	case staged != nil:
		noted.Replaced = append(noted.Replaced, path)
		return nil
	case isRemoved:
		return nil
	case info.Mode().IsRegular():
		err = copyFile(from, to, info.Size())
	case info.Mode()&fs.ModeSymlink != 0:
		var target string
		if target, err = os.Readlink(from); err == nil {
			err = os.Symlink(target, to)
		}
	default:
		return nil
	}
	if err != nil {
		return err
	}
	if noted.Copied[path], err = stampOf(from, info), takeOwner(to, info); info.Mode()&fs.ModeSymlink == 0 {
		err = errors.Join(err, os.Chmod(to, info.Mode()), os.Chtimes(to, info.ModTime(), info.ModTime()))
	}
	return err
}

// copyFile gives the copy the size that the file had when it was listed. If the app writes meanwhile, the copy then still does not look like the build's work.
func copyFile(from, to string, size int64) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.CopyN(copied, source, size); errors.Is(err, io.EOF) {
		err = copied.Truncate(size)
	}
	return errors.Join(err, copied.Close())
}

func takeOwner(path string, of fs.FileInfo) error {
	if owner := of.Sys().(*syscall.Stat_t); int(owner.Uid) != os.Geteuid() || int(owner.Gid) != os.Getegid() {
		return os.Lchown(path, int(owner.Uid), int(owner.Gid))
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
