package tarball

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/xattrs"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// ErrMalformed marks an archive that is not a whole tar archive, or has an entry that cannot be unpacked.
var ErrMalformed = errors.New("the body must be a whole tar archive, not compressed")

// Unpacker writes the entries of archives into a folder. It replaces files, merges folders, and syncs only the files that it replaces.
type Unpacker struct {
	Dir string
	// Exact keeps owners, times, special permissions, extended attributes and devices. Without it the files are the caller's, and are new.
	Exact bool
	// PlainFolders gives each new folder the mode 0755 in place of its own.
	PlainFolders bool
	// Before, if set, sees the path of each entry first, and returns false to leave the entry out.
	Before func(path string) (bool, error)

	// Files and Bytes count what has been written.
	Files int
	Bytes int64

	buffer []byte
	// folders has those that are known to exist.
	folders map[string]bool
}

// Unpack reads an archive to its end.
func (u *Unpacker) Unpack(from io.Reader) error {
	u.buffer, u.folders = make([]byte, 256<<10), map[string]bool{}
	archive := tar.NewReader(unended{bufio.NewReaderSize(from, 256<<10)})
	var folders []*tar.Header
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("%w: %w", ErrMalformed, err)
		} else if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		wanted := true
		if header.Name, err = u.pathOf(header.Name); err == nil && u.Before != nil {
			wanted, err = u.Before(header.Name)
		}
		if err == nil && wanted {
			err = u.write(header, archive)
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("%w: %w", ErrMalformed, err)
		} else if err != nil {
			return err
		} else if wanted && u.Exact && header.Typeflag == tar.TypeDir {
			folders = append(folders, header)
		}
	}
	for _, header := range slices.Backward(folders) { // Filling a folder changes its time.
		if err := describe(header); err != nil {
			return err
		}
	}
	return nil
}

// unended makes the end of a stream an error. Package tar stops reading at the mark that ends an archive, but does not insist on
// the mark, and so would take an archive that is cut between two entries for a whole one.
type unended struct{ io.Reader }

func (r unended) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	} else if n > 0 {
		return n, nil
	}
	return 0, io.ErrUnexpectedEOF
}

func (u *Unpacker) pathOf(name string) (string, error) {
	if relative := strings.TrimLeft(name, "/"); relative != "" && !filepath.IsLocal(relative) {
		return "", fmt.Errorf("%w: the entry %.200q is outside its folder", ErrMalformed, name)
	}
	return filepath.Join(u.Dir, name), nil
}

// makeFolder makes a folder with a mode, and any missing parents. A folder that exists stays as it is.
func (u *Unpacker) makeFolder(path string, mode fs.FileMode) error {
	if u.folders[path] {
		return nil
	}
	err := os.Mkdir(path, mode)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(filepath.Dir(path), 0o755) == nil {
		err = os.Mkdir(path, mode)
	}
	if err != nil {
		err = os.MkdirAll(path, mode) // It accepts a folder that exists, or a link to one.
	} else if mode&0o022 != 0 { // The umask has taken these bits.
		err = os.Chmod(path, mode)
	}
	u.folders[path] = err == nil
	return err
}

func (u *Unpacker) write(header *tar.Header, content io.Reader) (err error) {
	path := header.Name
	switch isFolder, isTop := header.Typeflag == tar.TypeDir, path == filepath.Clean(u.Dir); {
	case isFolder && (isTop || u.PlainFolders):
		return u.makeFolder(path, 0o755)
	case isTop:
		return fmt.Errorf("%w: an entry that is not a folder has no name", ErrMalformed)
	case isFolder:
		return u.makeFolder(path, fs.FileMode(header.Mode).Perm()|0o700)
	}
	if err := u.makeFolder(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		err = u.writeFile(path, content, fs.FileMode(header.Mode).Perm())
	case tar.TypeSymlink:
		err = replace(path, func() error { return os.Symlink(header.Linkname, path) })
	case tar.TypeLink:
		var first string
		if first, err = u.pathOf(header.Linkname); err == nil && first != path {
			err = replace(path, func() error { return os.Link(first, path) })
		}
		u.Files++
		return err
	case tar.TypeFifo:
		err = replace(path, func() error { return os.NewSyscallError("mkfifo", unix.Mkfifo(path, uint32(header.Mode&0o777))) })
	case tar.TypeChar, tar.TypeBlock:
		if u.Exact {
			err = replace(path, func() error { return makeDevice(header) })
			break
		}
		fallthrough
	default:
		return fmt.Errorf("%w: the entry %.200q is not a file, a folder, a link or a named pipe", ErrMalformed, path)
	}
	if u.Files++; err != nil || !u.Exact {
		return err
	}
	return describe(header)
}

func makeDevice(header *tar.Header) error {
	kind := uint32(unix.S_IFCHR)
	if header.Typeflag == tar.TypeBlock {
		kind = unix.S_IFBLK
	}
	if err := unix.Mknod(header.Name, kind, int(unix.Mkdev(uint32(header.Devmajor), uint32(header.Devminor)))); err != nil {
		return &fs.PathError{Op: "mknod", Path: header.Name, Err: err}
	}
	return nil
}

// replace makes an entry, in place of a file or a link that has its path.
func replace(path string, create func() error) error {
	err := create()
	if errors.Is(err, fs.ErrExist) && syscall.Unlink(path) == nil {
		return create()
	}
	return err
}

// writeFile makes a new file with few system calls, since each is slow under gVisor. It replaces a file that exists in one step.
func (u *Unpacker) writeFile(path string, content io.Reader, mode fs.FileMode) error {
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, uint32(mode))
	if errors.Is(err, fs.ErrExist) {
		size, err := ReplaceFile(path, content, &mode)
		u.Bytes += size
		return err
	} else if err != nil {
		return &fs.PathError{Op: "create", Path: path, Err: err}
	}
	size, err := io.CopyBuffer(descriptor(fd), struct{ io.Reader }{content}, u.buffer)
	if u.Bytes += size; err == nil && mode&0o022 != 0 { // The umask has taken these bits.
		err = syscall.Fchmod(fd, uint32(mode))
	}
	if err = errors.Join(err, syscall.Close(fd)); err != nil {
		_ = os.Remove(path) // Half a file must not look whole.
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

type descriptor int

func (fd descriptor) Write(data []byte) (written int, _ error) {
	for written < len(data) {
		n, err := syscall.Write(int(fd), data[written:])
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return written, err
		}
		written += max(n, 0)
	}
	return written, nil
}

// ReplaceFile writes a file in one step, and syncs it. As with a shell's redirection, the file behind a link is
// written, and keeps its owner. If mode is nil it also keeps its permissions, and a new file gets 0644.
func ReplaceFile(path string, content io.Reader, mode *fs.FileMode) (int64, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	permissions := fs.FileMode(0o644)
	var keepOwner func(*os.File) error
	if old, err := os.Stat(path); err == nil && !old.Mode().IsRegular() {
		return 0, &fs.PathError{Op: "replace", Path: path, Err: ErrNotRegular}
	} else if err == nil {
		owner := old.Sys().(*syscall.Stat_t)
		permissions, keepOwner = old.Mode(), func(file *os.File) error { return file.Chown(int(owner.Uid), int(owner.Gid)) }
	}
	if mode != nil {
		permissions = *mode
	}
	if err := durable.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return 0, err
	}
	return durable.Write(path, content, permissions, keepOwner)
}

// ErrNotRegular means that a file cannot be written, because something else has its path.
var ErrNotRegular = errors.New("it is not a regular file")

// describe gives an entry that has been made its owner, permissions, attributes and time.
func describe(header *tar.Header) error {
	path, changed := header.Name, unix.NsecToTimespec(header.ModTime.UnixNano())
	err := os.Lchown(path, header.Uid, header.Gid)
	if header.Typeflag != tar.TypeSymlink { // A change of owner clears the set-ID bits, so this comes second.
		err = errors.Join(err, unix.Chmod(path, uint32(header.Mode&0o7777)))
	}
	for record, value := range header.PAXRecords {
		if name, isAttribute := strings.CutPrefix(record, xattrs.RecordPrefix); isAttribute {
			_ = unix.Lsetxattr(path, name, []byte(value), 0) // A runtime may not take every kind.
		}
	}
	return errors.Join(err, unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{changed, changed}, unix.AT_SYMLINK_NOFOLLOW))
}
