package tarball

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022) // as the agent has
	os.Exit(m.Run())
}

func must(t rapid.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// list describes each entry in dir: its mode and its content or target, and if exact its owner, time and number of names.
func list(t rapid.TB, dir string, exact bool) map[string]string {
	t.Helper()
	entries := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, err := os.ReadFile(path)
			must(t, err)
			content = string(data)
		}
		if stat := info.Sys().(*syscall.Stat_t); exact {
			content += fmt.Sprint(" ", stat.Uid, stat.Gid, stat.Nlink, info.ModTime().UnixNano())
		}
		entries[path[len(dir)+1:]] = strings.TrimSpace(info.Mode().String() + " " + content)
		return nil
	}))
	return entries
}

func wantEntries(t rapid.TB, got, want map[string]string) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
}

func pack(t rapid.TB, dir string, skip ...string) *bytes.Buffer {
	t.Helper()
	var data bytes.Buffer
	packer := NewPacker(&data)
	packer.Attributes, packer.Skip = true, func(path string) bool { return slices.Contains(skip, filepath.Base(path)) }
	must(t, packer.Add(dir, "."), packer.Close())
	return &data
}

var oddNames = []string{"a", "A", " b ", "-rf", "new\nline", `back\slash`, "..a", "é", "\xff\xfe", ".wh.a", strings.Repeat("n", 255)}

// fillRandomly makes files, folders, links and pipes in dir, with no permissions but those in modes.
func fillRandomly(t *rapid.T, dir string, modes uint32) {
	folders, files := []string{dir}, []string{}
	for range rapid.IntRange(0, 12).Draw(t, "entries") {
		path := filepath.Join(rapid.SampledFrom(folders).Draw(t, "parent"), rapid.SampledFrom(oddNames).Draw(t, "name"))
		if _, err := os.Lstat(path); err == nil {
			continue
		}
		mode, changed := rapid.Uint32Range(0, 0o7777).Draw(t, "mode")&modes, time.Unix(0, rapid.Int64Range(0, 2e18).Draw(t, "time"))
		switch kind := rapid.SampledFrom([]string{"file", "folder", "link", "second name", "pipe"}).Draw(t, "kind"); {
		case kind == "folder":
			folders = append(folders, path)
			must(t, os.Mkdir(path, 0o700), unix.Chmod(path, mode|0o700))
		case kind == "link":
			must(t, os.Symlink(rapid.SampledFrom(append(oddNames, "../..", "/no/such/file")).Draw(t, "target"), path))
		case kind == "pipe":
			must(t, unix.Mkfifo(path, 0o640))
		case kind == "second name" && len(files) > 0:
			must(t, os.Link(rapid.SampledFrom(files).Draw(t, "first name"), path))
		default:
			files = append(files, path)
			size := rapid.SampledFrom([]int{0, 1, 511, 512, 513}).Draw(t, "size")
			must(t, os.WriteFile(path, bytes.Repeat([]byte{byte('a' + len(files))}, size), 0o600), os.Chtimes(path, changed, changed))
			if os.Geteuid() == 0 {
				must(t, os.Chown(path, 1<<22, len(files)))
			}
			must(t, unix.Chmod(path, mode|0o400))
		}
	}
}

func TestTreeComesBackAsItWasPacked(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		from, err := os.MkdirTemp(parent, "")
		must(t, err)
		unpacker := Unpacker{Dir: from + "-copy", Exact: rapid.Bool().Draw(t, "exact")}
		fillRandomly(t, from, map[bool]uint32{true: 0o7777, false: 0o777}[unpacker.Exact])
		archive := pack(t, from).Bytes()
		for range 2 { // The second time, every entry is there already.
			must(t, unpacker.Unpack(bytes.NewReader(archive)))
			wantEntries(t, list(t, unpacker.Dir, unpacker.Exact), list(t, from, unpacker.Exact))
		}
	})
}

func TestPackerFollowsItsRootAndLeavesOutSocketsAndSkippedPaths(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	must(t, os.MkdirAll(from+"/real/proc/1", 0o755), os.WriteFile(from+"/real/a", []byte("1"), 0o644), os.WriteFile(from+"/real/secret", nil, 0o644),
		unix.Mknod(from+"/real/socket", unix.S_IFSOCK|0o600, 0), os.Symlink("real", from+"/link"))
	must(t, (&Unpacker{Dir: to}).Unpack(pack(t, from+"/link", "proc", "secret")))
	wantEntries(t, list(t, to, false), map[string]string{"a": "-rw-r--r-- 1"})
}

func TestExactCopyKeepsAttributes(t *testing.T) {
	from, to, value := t.TempDir(), t.TempDir(), make([]byte, 8)
	must(t, os.WriteFile(from+"/a", nil, 0o644))
	if err := unix.Setxattr(from+"/a", "user.note", []byte("a\x00b"), 0); err != nil {
		t.Skip("the filesystem has no attributes:", err)
	}
	must(t, (&Unpacker{Dir: to, Exact: true}).Unpack(pack(t, from)))
	if size, err := unix.Getxattr(to+"/a", "user.note", value); err != nil || string(value[:size]) != "a\x00b" {
		t.Errorf("got %q, %v", value, err)
	}
}

// Docker's data has such a device for each file that a layer removes.
func TestExactCopyKeepsDevices(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	if err := unix.Mknod(from+"/whiteout", unix.S_IFCHR, 0); err != nil {
		t.Skip("cannot make a device:", err)
	}
	must(t, (&Unpacker{Dir: to, Exact: true}).Unpack(pack(t, from)))
	wantEntries(t, list(t, to, true), list(t, from, true))
}

// onDevice is a file with two names and the inode 1.
type onDevice struct {
	fs.FileInfo
	device uint64
}

func (f onDevice) Sys() any { return &syscall.Stat_t{Dev: f.device, Ino: 1, Nlink: 2} }

func TestFilesOfTwoFilesystemsAreNotTakenForOne(t *testing.T) {
	from, to, data := t.TempDir(), t.TempDir(), new(bytes.Buffer)
	packer := NewPacker(data)
	for device, name := range []string{"a", "b"} {
		must(t, os.WriteFile(from+"/"+name, []byte(name), 0o644))
		info, err := os.Stat(from + "/" + name)
		must(t, err, packer.addOne(from+"/"+name, name, onDevice{info, uint64(device)}))
	}
	must(t, packer.Close(), (&Unpacker{Dir: to}).Unpack(data))
	wantEntries(t, list(t, to, false), list(t, from, false))
}
