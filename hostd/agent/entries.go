package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// maxAttributeBytes bounds the list of one file's attribute names, and each value. ext4 keeps them all in one block of this size.
const maxAttributeBytes = 4 << 10

// describer makes the entries of one call. It remembers owners' names, because each lookup reads a file.
type describer struct{ users, groups map[uint32]string }

func newDescriber() describer { return describer{map[uint32]string{}, map[uint32]string{}} }

// describe returns the entry for a file. For a symbolic link it describes the link itself, unless
// follow is set and the target exists.
func (d describer) describe(path string, follow bool) (sandbox.FileEntry, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return sandbox.FileEntry{}, err
	}
	entry := sandbox.FileEntry{Name: filepath.Base(path)}
	if info.Mode()&fs.ModeSymlink != 0 {
		entry.Link, _ = os.Readlink(path) // The link may just have been removed.
		if target, err := os.Stat(path); err == nil {
			entry.Target, _ = filepath.EvalSymlinks(path)
			if entry.TargetIsDir = target.IsDir(); follow {
				info = target
			}
		}
	}
	stat := info.Sys().(*syscall.Stat_t)
	entry.NameBase64, entry.LinkBase64 = sandbox.ExactName(entry.Name), sandbox.ExactName(entry.Link)
	entry.IsDir, entry.Size, entry.MTime = info.IsDir(), info.Size(), info.ModTime().Unix()
	entry.Mode, entry.Owner, entry.Group = fmt.Sprintf("%04o", stat.Mode&0o7777), d.userName(stat.Uid), d.groupName(stat.Gid)
	return entry, nil
}

func (d describer) userName(id uint32) string {
	if d.users[id] == "" {
		d.users[id] = strconv.Itoa(int(id))
		if found, err := user.LookupId(d.users[id]); err == nil {
			d.users[id] = found.Username
		}
	}
	return d.users[id]
}

func (d describer) groupName(id uint32) string {
	if d.groups[id] == "" {
		d.groups[id] = strconv.Itoa(int(id))
		if found, err := user.LookupGroupId(d.groups[id]); err == nil {
			d.groups[id] = found.Name
		}
	}
	return d.groups[id]
}

// attributesOf returns the extended attributes that users have given a file, or nil if it has none that can be read.
func attributesOf(path string) *map[string]string {
	buf, attributes := make([]byte, maxAttributeBytes), map[string]string{}
	size, _ := unix.Listxattr(path, buf)
	for name := range strings.SplitSeq(string(buf[:max(size, 0)]), "\x00") {
		if !strings.HasPrefix(name, "user.") {
			continue
		}
		if size, err := unix.Getxattr(path, name, buf); err == nil {
			attributes[name] = string(buf[:size])
		}
	}
	if len(attributes) == 0 {
		return nil
	}
	return &attributes
}

// setAttributes gives a file extended attributes, each as NAME=VALUE.
func setAttributes(path string, pairs []string) (err error) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		err = errors.Join(err, unix.Setxattr(path, name, []byte(value), 0))
	}
	return err
}
