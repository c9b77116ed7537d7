package agent

import (
	"archive/tar"
	"bufio"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"syscall"

	"github.com/rouse-proxy/rouse/hostd/internal/xattrs"
)

// archiveRoot answers with the guest's files as a tar archive, for a template. The agent makes it because the host may not
// read a filesystem that a guest's kernel wrote. Nothing else should be running.
func archiveRoot(w http.ResponseWriter, _ *http.Request) error {
	buffered := bufio.NewWriterSize(w, 256<<10)
	a := archiver{tar.NewWriter(buffered), map[uint64]string{}}
	err := filepath.Walk("/", func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
			return err
		case path == "/proc" || path == "/sys" || path == "/dev" || path == "/lost+found":
			return filepath.SkipDir
		case path == "/" || info.Mode()&fs.ModeSocket != 0:
			return nil
		}
		return a.add(path, info)
	})
	if err != nil || a.Close() != nil || buffered.Flush() != nil {
		panic(http.ErrAbortHandler) // A cut archive must not look whole.
	}
	return nil
}

type archiver struct {
	*tar.Writer
	// linked has the first name of each file with several, by inode.
	linked map[uint64]string
}

func (a archiver) add(path string, info fs.FileInfo) error {
	var target string
	if info.Mode()&fs.ModeSymlink != 0 {
		target, _ = os.Readlink(path) // The link has just been listed.
	}
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name = path[1:]
	if stat := info.Sys().(*syscall.Stat_t); info.Mode().IsRegular() && stat.Nlink > 1 {
		if first, seen := a.linked[stat.Ino]; seen {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
		} else {
			a.linked[stat.Ino] = header.Name
		}
	}
	if header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeDir {
		return a.WriteHeader(header)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	header.PAXRecords = xattrs.Records(file, func(string) bool { return true })
	if err = a.WriteHeader(header); err == nil {
		_, err = io.CopyN(a, file, header.Size)
	}
	return err
}
