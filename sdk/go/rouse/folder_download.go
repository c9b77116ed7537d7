package rouse

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
)

// DownloadFolder copies what is in a folder of the sandbox into a local folder, which it makes if need be. It replaces
// files, merges folders, and keeps links as links. Whatever names and links the guest sends, it writes nowhere else.
func (s *Sandbox) DownloadFolder(ctx context.Context, folder, local string, options FolderOptions) error {
	c, err := newFolderCopy(options)
	if err != nil {
		return err
	}
	body, err := s.Pack(ctx, folder)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := os.MkdirAll(local, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(local)
	if err != nil {
		return err
	}
	defer root.Close()

	d := download{c, s, folder, root}
	for archive := tar.NewReader(bufio.NewReaderSize(body, 256<<10)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", folder, err)
		} else if err := d.write(ctx, header, archive); err != nil {
			return fmt.Errorf("%s: %w", path.Join(folder, header.Name), err)
		}
	}
}

// download writes the entries of a folder's archive under root.
type download struct {
	folderCopy
	sandbox *Sandbox
	folder  string
	root    *os.Root
}

func (d download) write(ctx context.Context, header *tar.Header, content io.Reader) error {
	name, mode := path.Clean(header.Name), fs.FileMode(header.Mode).Perm()
	if d.excludes.Match(name, header.Typeflag == tar.TypeDir) {
		return nil
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return d.root.MkdirAll(name, mode|0o700)
	case tar.TypeReg:
		return d.writeFile(name, mode, content)
	case tar.TypeSymlink:
		return d.place(name, func(at string) error { return d.root.Symlink(header.Linkname, at) })
	case tar.TypeLink:
		if !d.excludes.Match(path.Clean(header.Linkname), false) {
			return d.place(name, func(at string) error { return d.root.Link(header.Linkname, at) })
		}
		// The archive had the bytes under a name that was left out.
		file, err := d.sandbox.Open(ctx, path.Join(d.folder, name))
		if err != nil {
			return err
		}
		defer file.Close()
		return d.writeFile(name, mode, file)
	}
	d.onSpecial(path.Join(d.folder, name))
	return nil
}

func (d download) writeFile(name string, mode fs.FileMode, content io.Reader) error {
	return d.place(name, func(at string) error {
		file, err := d.root.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, io.TeeReader(content, d.progress))
		return errors.Join(err, file.Close())
	})
}

// place has write make an entry at another name, so that it replaces what is at name only once it is complete.
func (d download) place(name string, write func(at string) error) error {
	partial := path.Join(path.Dir(name), ".rouse-"+rand.Text())
	err := write(partial)
	if err == nil {
		err = d.root.Rename(partial, name)
	}
	_ = d.root.Remove(partial) // It also stays after a rename between two links to one file.
	return err
}
