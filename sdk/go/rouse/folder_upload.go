package rouse

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// FolderOptions changes the copy of a folder. Every field is optional.
type FolderOptions struct {
	// Exclude has the patterns of what to leave out, as ParseExcludes describes them.
	Exclude []string
	// Progress is given each file's bytes as they are copied.
	Progress io.Writer
	// OnSpecial is told the path of what is left out because it is not a file, a folder or a link.
	OnSpecial func(path string)
}

// folderCopy is FolderOptions, ready for use.
type folderCopy struct {
	excludes  Excludes
	progress  io.Writer
	onSpecial func(path string)
}

func newFolderCopy(options FolderOptions) (c folderCopy, err error) {
	c.progress, c.onSpecial = options.Progress, options.OnSpecial
	if c.progress == nil {
		c.progress = io.Discard
	}
	if c.onSpecial == nil {
		c.onSpecial = func(string) {}
	}
	c.excludes, err = ParseExcludes(options.Exclude)
	return c, err
}

// UploadFolder copies what is in a local folder into a folder of the sandbox. It replaces files, merges folders, and
// keeps links as links. A failed upload is not tried again.
func (s *Sandbox) UploadFolder(ctx context.Context, local, folder string, options FolderOptions) (Unpacked, error) {
	c, err := newFolderCopy(options)
	if err != nil {
		return Unpacked{}, err
	}
	if local, err = filepath.EvalSymlinks(local); err != nil {
		return Unpacked{}, err
	} else if info, err := os.Stat(local); err == nil && !info.IsDir() {
		return Unpacked{}, fmt.Errorf("%s is not a folder", local)
	}
	reader, pipe := io.Pipe()
	packed := make(chan error)
	go func() {
		err := c.pack(pipe, local)
		pipe.CloseWithError(err) // An error cuts the upload, so that it cannot pass for a whole one.
		packed <- err
	}()
	unpacked, err := s.Unpack(ctx, folder, reader)
	_ = reader.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return unpacked, packErr
	}
	return unpacked, err
}

func (c folderCopy) pack(to io.Writer, local string) error {
	buffered := bufio.NewWriterSize(to, 256<<10)
	archive := tar.NewWriter(buffered)
	err := filepath.WalkDir(local, func(file string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		relative, _ := filepath.Rel(local, file) // file is under local, so this cannot fail.
		if name := filepath.ToSlash(relative); !c.excludes.Match(name, found.IsDir()) {
			return c.add(archive, file, name)
		} else if found.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(archive.Close(), buffered.Flush())
}

func (c folderCopy) add(archive *tar.Writer, file, name string) error {
	info, err := os.Lstat(file)
	if err != nil {
		return err
	}
	// GNU's format takes names that are not UTF-8.
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), Format: tar.FormatGNU}
	switch info.Mode().Type() {
	case 0:
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(file); err != nil {
			return err
		}
	default:
		c.onSpecial(file)
		return nil
	}
	if err := archive.WriteHeader(header); err != nil || header.Size == 0 {
		return err
	}
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	if _, err = io.CopyN(archive, io.TeeReader(content, c.progress), header.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s got shorter while it was being sent", file)
	}
	return err
}
