package layers

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/xattrs"
)

// Subtract turns the whole root filesystem in dir into its changes from base. It removes what base has too, and
// hides what only base has. After a failure dir is neither.
func Subtract(dir, base string) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	own, err1 := os.ReadDir(dir)
	below, err2 := os.ReadDir(base)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	onlyBelow := map[string]bool{}
	for _, entry := range below {
		onlyBelow[entry.Name()] = true
	}
	for _, entry := range own {
		if name := entry.Name(); onlyBelow[name] {
			delete(onlyBelow, name)
			if err := subtractEntry(filepath.Join(dir, name), filepath.Join(base, name)); err != nil {
				return err
			}
		}
	}
	for name := range onlyBelow {
		if err := Hide(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return os.Chtimes(dir, info.ModTime(), info.ModTime())
}

// Hide makes the whiteout that hides a lower folder's file at path. Some filesystems cannot hold one.
func Hide(path string) error { return os.NewSyscallError("mknod", unix.Mknod(path, unix.S_IFCHR, 0)) }

// subtractEntry follows no link, since both trees are a tenant's.
func subtractEntry(path, below string) error {
	own, err1 := os.Lstat(path)
	other, err2 := os.Lstat(below)
	if err := errors.Join(err1, err2); err != nil || own.Mode().Type() != other.Mode().Type() {
		return err
	}
	if own.IsDir() {
		if err := Subtract(path, below); err != nil {
			return err
		}
	}
	// An import gives each name of a data file its own copy, but a template of the first release can have them linked.
	linkedData := other.Mode().IsRegular() && other.Mode()&0o111 == 0 && other.Sys().(*syscall.Stat_t).Nlink > 1
	if !LooksAlike(own, other) || linkedData {
		return nil
	}
	same, err := hasSameContent(path, below, own.Mode().Type())
	if err != nil || !same {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, syscall.ENOTEMPTY) { // A folder that holds changes stays.
		return err
	}
	return nil
}

// LooksAlike reports whether two files differ in nothing that stat shows a guest. The time of a folder or a link is
// only that of its import, and so does not count.
func LooksAlike(a, b fs.FileInfo) bool {
	x, y := a.Sys().(*syscall.Stat_t), b.Sys().(*syscall.Stat_t)
	return x.Mode == y.Mode && x.Uid == y.Uid && x.Gid == y.Gid && (!a.Mode().IsRegular() || x.Size == y.Size && x.Mtim == y.Mtim)
}

// hasSameContent compares a link's target, or the extended attributes and the bytes of anything else.
func hasSameContent(path, below string, kind fs.FileMode) (bool, error) {
	if kind == fs.ModeSymlink {
		own, err1 := os.Readlink(path)
		other, err2 := os.Readlink(below)
		return own == other, errors.Join(err1, err2)
	}
	own, err1 := os.Open(path)
	defer func() { _ = own.Close() }()
	other, err2 := os.Open(below)
	defer func() { _ = other.Close() }()
	if err := errors.Join(err1, err2); err != nil {
		return false, err
	}
	all := func(string) bool { return true }
	if same := maps.Equal(xattrs.Records(own, all), xattrs.Records(other, all)); !same || kind.IsDir() {
		return same, nil
	}
	for mine, theirs := make([]byte, 32<<10), make([]byte, 32<<10); ; {
		n, err := own.Read(mine)
		if n == 0 {
			return errors.Is(err, io.EOF), nil // A file that cannot be read is kept, and fails where it is used.
		}
		if _, err := io.ReadFull(other, theirs[:n]); err != nil || !bytes.Equal(mine[:n], theirs[:n]) {
			return false, err
		}
	}
}

// File is a regular file of a tree.
type File struct {
	Path string
	fs.FileInfo
}

// Files lists the regular files below dir, with the largest first.
func Files(dir string) (files []File, err error) {
	err = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			files = append(files, File{path[len(dir):], info})
		}
		return err
	})
	slices.SortFunc(files, func(a, b File) int { return int(b.Size() - a.Size()) })
	return files, err
}
