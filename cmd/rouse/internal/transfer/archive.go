package transfer

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/progress"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// Archive is a tar archive that is being sent.
type Archive struct {
	writer *tar.Writer
	bar    *progress.Bar
	buffer []byte
}

// SendArchive has send read the archive that fill writes. An archive that fill fails on is cut, so it cannot pass for a whole one.
func SendArchive(fill func(*Archive) error, send func(io.Reader) error) error {
	reader, pipe := io.Pipe()
	filled := make(chan error)
	go func() {
		buffered := bufio.NewWriterSize(pipe, 256<<10)
		a := &Archive{tar.NewWriter(buffered), progress.New(""), make([]byte, 64<<10)}
		err := fill(a)
		if a.bar.End(); err == nil {
			err = errors.Join(a.writer.Close(), buffered.Flush())
		}
		pipe.CloseWithError(err)
		filled <- err
	}()
	err := send(reader)
	_ = reader.Close()
	if fillErr := <-filled; fillErr != nil && !errors.Is(fillErr, io.ErrClosedPipe) {
		return fillErr
	}
	return err
}

// AddData adds a file that is in memory.
func (a *Archive) AddData(name string, data []byte, mode fs.FileMode) error {
	err := a.writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: int64(mode), Format: tar.FormatGNU})
	if err == nil {
		_, err = a.writer.Write(data)
	}
	return err
}

// Add adds entries from under root, with names under folder.
func (a *Archive) Add(root, folder string, entries []Entry) error {
	for _, entry := range entries {
		a.bar.Expect(entry.Size)
	}
	for _, entry := range entries {
		// GNU's format takes names that are not UTF-8.
		header := &tar.Header{Name: path.Join(folder, entry.Path), Mode: int64(entry.Mode.Perm()), Typeflag: tar.TypeDir, Linkname: entry.Link, Format: tar.FormatGNU}
		if entry.Link != "" {
			header.Typeflag = tar.TypeSymlink
		}
		var err error
		if entry.Mode.IsRegular() {
			err = a.addFile(filepath.Join(root, entry.Path), header)
		} else {
			err = a.writer.WriteHeader(header)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *Archive) addFile(name string, header *tar.Header) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := a.writer.WriteHeader(header); err != nil {
		return err
	}
	copied, err := io.CopyBuffer(io.MultiWriter(a.writer, a.bar), io.LimitReader(file, header.Size), a.buffer)
	if err == nil && copied < header.Size {
		return fmt.Errorf("%s got shorter while it was being sent", name)
	}
	return err
}

// LacksArchives reports whether err means that the guest still runs an agent that takes no archives, as it does until its next boot.
func LacksArchives(err error) bool {
	refusal, ok := errors.AsType[*rouse.Error](err)
	return ok && refusal.Code == "FEATURE_UNSUPPORTED"
}
