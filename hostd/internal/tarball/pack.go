// Package tarball packs and unpacks a guest's files as tar archives. Only the agent uses it, with the rights of its caller, so it
// need not guard against an archive that reaches outside its folder through a link.
package tarball

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/hostd/internal/xattrs"
)

// Packer writes an archive.
type Packer struct {
	// Skip, if set, returns true for a path to leave out, with all that is in it.
	Skip func(path string) bool
	// Attributes includes the files' extended attributes.
	Attributes bool

	buffer  *bufio.Writer
	archive *tar.Writer
	// linked has the first name of each file with several, by inode.
	linked map[inode]string
}

type inode struct{ device, number uint64 }

// NewPacker returns a Packer, which the caller must close.
func NewPacker(to io.Writer) *Packer {
	buffer := bufio.NewWriterSize(to, 256<<10)
	return &Packer{buffer: buffer, archive: tar.NewWriter(buffer), linked: map[inode]string{}}
}

// Close ends the archive.
func (p *Packer) Close() error { return errors.Join(p.archive.Close(), p.buffer.Flush()) }

// Add adds a file or a whole folder under a name. It follows root if that is a link, and leaves out sockets.
func (p *Packer) Add(root, name string) error {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	return filepath.Walk(root, func(file string, info fs.FileInfo, err error) error {
		switch skipped := p.Skip != nil && p.Skip(file); {
		case skipped && info != nil && info.IsDir():
			return filepath.SkipDir
		case skipped || err == nil && info.Mode()&fs.ModeSocket != 0:
			return nil
		case err != nil:
			return err
		}
		relative, _ := filepath.Rel(root, file) // file is under root.
		return p.addOne(file, path.Join(name, relative), info)
	})
}

func (p *Packer) addOne(file, name string, info fs.FileInfo) error {
	var target string
	if info.Mode()&fs.ModeSymlink != 0 {
		target, _ = os.Readlink(file) // The link has just been listed.
	}
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	// Without PAX, times would be rounded to seconds.
	header.Name, header.Format, header.AccessTime, header.ChangeTime = name, tar.FormatPAX, time.Time{}, time.Time{}
	if stat := info.Sys().(*syscall.Stat_t); info.Mode().IsRegular() && stat.Nlink > 1 {
		id := inode{stat.Dev, stat.Ino}
		if first, seen := p.linked[id]; seen {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
		} else {
			p.linked[id] = header.Name
		}
	}
	if header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeDir {
		return p.archive.WriteHeader(header)
	}
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	if p.Attributes {
		header.PAXRecords = xattrs.Records(content, func(string) bool { return true })
	}
	if err = p.archive.WriteHeader(header); err == nil {
		_, err = io.CopyN(p.archive, content, header.Size)
	}
	return err
}
