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
	// Exact keeps owners, times, special permissions and extended attributes. Without it the files are the caller's, and are new.
	Exact bool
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
	archive := tar.NewReader(bufio.NewReaderSize(from, 256<<10))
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

func (u *Unpacker) pathOf(name string) (string, error) {
	if relative := strings.TrimLeft(name, "/"); relative != "" && !filepath.IsLocal(relative) {
		return "", fmt.Errorf("%w: the entry %.200q is outside its folder", ErrMalformed, name)
	}
	return filepath.Join(u.Dir, name), nil
}

func (u *Unpacker) makeFolder(path string) (err error) {
	if !u.folders[path] {
		if err = os.Mkdir(path, 0o755); err != nil {
			err = os.MkdirAll(path, 0o755)
		}
		u.folders[path] = err == nil
	}
	return err
}

func (u *Unpacker) write(header *tar.Header, content io.Reader) (err error) {
	path := header.Name
	if header.Typeflag == tar.TypeDir {
		return u.makeFolder(path)
	} else if err := u.makeFolder(filepath.Dir(path)); err != nil {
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
	default:
		return fmt.Errorf("%w: the entry %.200q is not a file, a folder, a link or a named pipe", ErrMalformed, path)
	}
	if u.Files++; err != nil || !u.Exact {
		return err
	}
	return describe(header)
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
