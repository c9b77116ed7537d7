package main

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

var (
	fileRoot string
	// These are by slot, and guarded by mu.
	openFiles   = map[string]int{}
	mappedFiles = map[string][]byte{}
)

// fileOperation makes one system call on the paths a and b or on the descriptor in a slot, and answers with its outcome.
func fileOperation(w http.ResponseWriter, r *http.Request) {
	mu.Lock()
	defer mu.Unlock()
	query := r.URL.Query()
	a, b, slot, n, text := filepath.Join(fileRoot, query.Get("a")), filepath.Join(fileRoot, query.Get("b")), query.Get("slot"), number(r, "n"), []byte(query.Get("text"))
	fd, isOpen := openFiles[slot]
	if !isOpen {
		fd = -1
	}
	var err error
	switch query.Get("op") {
	case "open":
		release(slot)
		if fd, err = unix.Open(a, n|unix.O_NONBLOCK, 0o644); err == nil { // It never waits for the other end of a FIFO.
			openFiles[slot] = fd
		}
	case "close":
		release(slot)
	case "write":
		_, err = unix.Write(fd, text)
	case "truncate":
		err = unix.Ftruncate(fd, int64(n))
	case "map":
		err = writeMapped(slot, fd, text)
	case "mkdir":
		err = unix.Mkdir(a, 0o755)
	case "remove":
		err = os.Remove(a)
	case "link":
		err = unix.Link(a, b)
	case "rename":
		err = unix.Rename(a, b)
	case "symlink":
		err = unix.Symlink(filepath.Base(b), a)
	case "mkfifo":
		err = unix.Mkfifo(a, 0o644)
	case "socket":
		socket, _ := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		err = errors.Join(unix.Bind(socket, &unix.SockaddrUnix{Name: a}), unix.Close(socket))
	case "chmod":
		err = unix.Chmod(a, uint32(n))
	case "dump":
		fmt.Fprint(w, dump(n == 1))
	}
	if err != nil {
		fmt.Fprint(w, "failed")
	}
}

func release(slot string) {
	if fd, ok := openFiles[slot]; ok {
		_, _ = unix.Close(fd), unix.Munmap(mappedFiles[slot])
		delete(openFiles, slot)
		delete(mappedFiles, slot)
	}
}

// writeMapped writes the start of a file through a shared mapping, which it keeps.
func writeMapped(slot string, fd int, text []byte) (err error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size < int64(len(text)) {
		return unix.EINVAL
	}
	if mappedFiles[slot] == nil {
		if mappedFiles[slot], err = unix.Mmap(fd, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
			return err
		}
	}
	copy(mappedFiles[slot], text)
	return nil
}

// dump describes every file and every slot. Unless exact is set, an inode is given by its first name.
func dump(exact bool) string {
	var out strings.Builder
	firstNames := map[uint64]string{}
	line := func(name string, stat *unix.Stat_t, read func() ([]byte, error)) {
		if firstNames[stat.Ino] == "" {
			firstNames[stat.Ino] = name
		}
		fmt.Fprintf(&out, "%s: mode %o, inode %s", name, stat.Mode, firstNames[stat.Ino])
		if exact {
			fmt.Fprintf(&out, " %d on %d", stat.Ino, stat.Dev)
		}
		if kind := stat.Mode & unix.S_IFMT; kind == unix.S_IFREG || kind == unix.S_IFLNK {
			content, err := read()
			// The count of links is left out: asleep or not, gVisor does not lower it when a rename replaces a name.
			fmt.Fprintf(&out, ", %d bytes, %.40q %08x %v", stat.Size, content, crc32.ChecksumIEEE(content), err != nil)
		}
		fmt.Fprintln(&out)
	}
	var stat unix.Stat_t
	_ = filepath.WalkDir(fileRoot, func(path string, entry fs.DirEntry, err error) error {
		if err = errors.Join(err, unix.Lstat(path, &stat)); err != nil {
			fmt.Fprintln(&out, err)
			return nil
		}
		line("."+strings.TrimPrefix(path, fileRoot), &stat, func() ([]byte, error) {
			if entry.Type() != fs.ModeSymlink {
				return os.ReadFile(path)
			}
			target, err := os.Readlink(path)
			return []byte(target), err
		})
		return nil
	})
	for _, slot := range slices.Sorted(maps.Keys(openFiles)) {
		if err := unix.Fstat(openFiles[slot], &stat); err != nil {
			fmt.Fprintln(&out, slot, err)
			continue
		}
		line("slot "+slot, &stat, func() ([]byte, error) {
			content := make([]byte, stat.Size)
			n, err := syscall.Pread(openFiles[slot], content, 0)
			return content[:max(n, 0)], err
		})
	}
	return out.String()
}
