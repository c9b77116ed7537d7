package template

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/rouse-proxy/rouse/hostd/internal/xattrs"
)

const (
	// MaxBytes bounds an archive, and the files in it. The smallest disk has to hold them.
	MaxBytes   = 8 << 30
	maxEntries = 600_000

	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// unpacker applies tar layers to a root folder. os.Root is what keeps every write inside it.
type unpacker struct {
	root *os.Root
	// plain keeps only regular files, for an archive that a library reads by path afterwards.
	plain bool
	tally
	// copied is the bytes that link has copied.
	copied int64
	// keptAttributes is set once a file has an extended attribute.
	keptAttributes bool
	dropped        omissions
}

// tally is what the entries of an archive, or of all an image's layers, add up to.
type tally struct {
	bytes   int64
	entries int
}

// errOverLimit starts the error for an archive that is whole, and too large.
var errOverLimit = errors.New("is over the limit")

func (t *tally) count(header *tar.Header) error {
	if t.entries++; t.entries > maxEntries {
		return fmt.Errorf("%w of %d files and folders", errOverLimit, maxEntries)
	} else if header.Size > MaxBytes-t.bytes {
		return fmt.Errorf("%w of %d GiB", errOverLimit, MaxBytes>>30)
	}
	t.bytes += header.Size
	return nil
}

// countAll reads an archive to its last entry, and passes each name to found.
func (t *tally) countAll(archive io.Reader, found func(name string)) error {
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = t.count(header)
		}
		if err != nil {
			return err
		}
		found(header.Name)
	}
}

func (u *unpacker) apply(layer io.Reader) error {
	archive := tar.NewReader(layer)
	fresh := map[string]bool{}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// A layer's digest is checked at its very end.
			_, err = io.Copy(io.Discard, io.LimitReader(layer, 1<<20))
			return err
		} else if err != nil {
			return err
		}
		if err := u.count(header); err != nil {
			return err
		}
		if err := u.entry(header, archive, fresh); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
}

// entry applies one entry. fresh holds the paths that this layer has written, which its own whiteouts spare.
func (u *unpacker) entry(header *tar.Header, content io.Reader, fresh map[string]bool) error {
	if strings.HasPrefix(path.Clean(header.Name)+"/", "../") {
		return errors.New("the path leads out of the archive")
	}
	name, err := u.locate(header.Name)
	if err != nil {
		return err
	}
	dir, base := path.Dir(name), path.Base(name)
	if base == opaqueWhiteout {
		return u.removeOlder(dir, fresh)
	}
	if hidden, ok := strings.CutPrefix(base, whiteoutPrefix); ok {
		if strings.Trim(hidden, ".") == "" {
			return nil
		}
		return u.hide(path.Join(dir, hidden), fresh)
	}
	// Devices and pipes are left out: a guest makes its own.
	kind := header.Typeflag
	if kind != tar.TypeReg && kind != tar.TypeGNUSparse && (u.plain || kind != tar.TypeDir && kind != tar.TypeSymlink && kind != tar.TypeLink) {
		if kind == tar.TypeChar || kind == tar.TypeBlock || kind == tar.TypeFifo {
			u.dropped.add("devices and pipes", "/"+name)
		}
		return nil
	}
	for p := name; p != "." && !fresh[p]; p = path.Dir(p) {
		fresh[p] = true
	}
	if err := u.root.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if old, err := u.root.Lstat(name); err == nil && (!old.IsDir() || kind != tar.TypeDir) {
		if err := u.root.RemoveAll(name); err != nil {
			return err
		}
	}
	return u.create(name, header, content)
}

func (u *unpacker) create(name string, header *tar.Header, content io.Reader) (err error) {
	switch header.Typeflag {
	case tar.TypeLink:
		target, err := u.locate(header.Linkname)
		if err != nil {
			return err
		}
		return u.link(target, name)
	case tar.TypeSymlink:
		return errors.Join(u.root.Symlink(header.Linkname, name), u.root.Lchown(name, header.Uid, header.Gid), u.setAttributes(name, header))
	case tar.TypeDir:
		err = u.root.MkdirAll(name, 0o755)
	default:
		var file *os.File
		if file, err = u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_, err = io.Copy(file, content)
			err = errors.Join(err, file.Close())
		}
	}
	if err != nil {
		return err
	}
	// The owner goes first, because a change of owner clears the set-ID bits.
	return errors.Join(u.root.Lchown(name, header.Uid, header.Gid), u.root.Chmod(name, header.FileInfo().Mode()),
		u.setAttributes(name, header), u.root.Chtimes(name, header.ModTime, header.ModTime))
}

// link unpacks a hard link. For a data file it makes a copy instead of a link. Under gVisor a write to one name of a
// template's file can end up in another, and is gone from the first after a sleep. Programs stay linked: they are replaced
// and not written to, and some have hundreds of names. So do files whose copies would take the template over its limit.
func (u *unpacker) link(target, name string) error {
	info, err := u.root.Lstat(target)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 != 0 || u.bytes+u.copied+info.Size() > MaxBytes {
		return u.root.Link(target, name)
	}
	original, err := u.root.Open(target)
	if err != nil {
		return err
	}
	defer original.Close()
	header, err := tar.FileInfoHeader(info, "")
	if err != nil {
		return err
	}
	u.copied, header.PAXRecords = u.copied+max(info.Size(), 1), xattrs.Records(original, isKept)
	return u.create(name, header, original)
}

// locate returns where a name leads for a guest: links among its folders are followed with the root as /.
func (u *unpacker) locate(name string) (string, error) {
	const maxLinks = 40
	rest, at := strings.Split(path.Clean("/"+name), "/"), "/"
	for links := 0; len(rest) > 1; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		target, err := u.root.Readlink(path.Join(".", next))
		if err != nil {
			at = next
			continue
		}
		if links++; links > maxLinks {
			return "", errors.New("its path has a loop of links")
		}
		if rest = append(strings.Split(target, "/"), rest...); path.IsAbs(target) {
			at = "/"
		}
	}
	return path.Join(".", at, rest[0]), nil
}

// removeOlder empties a folder of all that earlier layers put there.
func (u *unpacker) removeOlder(dir string, fresh map[string]bool) error {
	entries, err := fs.ReadDir(u.root.FS(), dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = errors.Join(err, u.hide(path.Join(dir, entry.Name()), fresh))
	}
	return err
}

// hide removes what earlier layers put at a name. It keeps what this layer has written there, since a whiteout means
// the same before and after the layer's own entries.
func (u *unpacker) hide(name string, fresh map[string]bool) error {
	if !fresh[name] {
		return u.root.RemoveAll(name)
	} else if info, err := u.root.Lstat(name); err == nil && info.IsDir() {
		return u.removeOlder(name, fresh)
	}
	return nil
}
