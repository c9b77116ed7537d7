package agent

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/durable"
)

const (
	maxWatchedFolders = 16_384
	watchMask         = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVE | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR
)

// watcher reports the changes under one folder.
type watcher struct {
	inotify    *os.File
	root       string
	recursive  bool
	folders    map[int32]string
	caller     account
	withCauses bool
	// uploading is set between the two halves of the move that ends an upload.
	uploading bool
}

// openWatcher starts to watch the folder that a request names. Closing its inotify ends it.
func openWatcher(r *http.Request) (*watcher, error) {
	caller, err := callerOf(r)
	if err != nil {
		return nil, err
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, sandbox.Errorf(sandbox.CodeQuota, "the guest's kernel allows no more watches: %v", err)
	}
	wt := &watcher{inotify: os.NewFile(uintptr(fd), "inotify"), root: pathOf(r), recursive: r.URL.Query().Get("recursive") == "true", folders: map[int32]string{}, caller: caller}
	wt.withCauses = r.URL.Query().Get("details") == "true"
	if err := caller.useFiles(func() error { return wt.add(wt.root, func(sandbox.FileChange) {}) }); err != nil {
		_ = wt.inotify.Close()
		return nil, err
	}
	return wt, nil
}

// follow passes on each change, until the folder has gone or the watcher is closed.
func (wt *watcher) follow(send func(sandbox.FileChange)) {
	_ = wt.caller.useFiles(func() error { // The same call has worked in openWatcher.
		wt.run(func(change sandbox.FileChange) {
			change.PathBase64 = sandbox.ExactName(change.Path)
			send(change)
		})
		return nil
	})
}

// watch streams a line of JSON for each change, until the folder or the caller has gone.
func (a *agent) watch(w http.ResponseWriter, r *http.Request) error {
	wt, err := openWatcher(r)
	if err != nil {
		return err
	}
	defer wt.inotify.Close()
	a.stream(w, r, func(conn net.Conn) {
		go func() {
			_, _ = io.Copy(io.Discard, conn) // Returns when the caller has gone.
			_ = wt.inotify.Close()
		}()
		encoder := json.NewEncoder(conn)
		wt.follow(func(change sandbox.FileChange) { _ = encoder.Encode(change) })
	})
	return nil
}

// add watches a folder and, for a recursive watch, the folders under it. A recursive watch passes the existing entries to
// found, because they may have been made before the watch began.
func (wt *watcher) add(folder string, found func(sandbox.FileChange)) error {
	if len(wt.folders) >= maxWatchedFolders {
		return sandbox.Invalid("path", "%q has more than the limit of %d folders for one watch", wt.root, maxWatchedFolders)
	}
	err := onDescriptor(wt.inotify, func(fd int) error {
		id, err := unix.InotifyAddWatch(fd, folder, watchMask)
		if err == nil {
			wt.folders[int32(id)] = folder
		}
		return err
	})
	if errors.Is(err, unix.ENOSPC) {
		return sandbox.Invalid("path", "%q has more folders than the guest's kernel will watch", wt.root)
	} else if err != nil && folder == wt.root {
		return fileError(folder, err)
	}
	var entries []fs.DirEntry
	if wt.recursive {
		entries, _ = os.ReadDir(folder) // If the folder has gone, its parent's watch reports that.
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		found(sandbox.FileChange{Type: "create", Path: path, IsDir: entry.IsDir()})
		if entry.IsDir() && path != "/proc" && path != "/sys" && path != "/dev" {
			if err := wt.add(path, found); err != nil {
				return err
			}
		}
	}
	return nil
}

// forget stops watching a folder that has moved, and those under it.
func (wt *watcher) forget(folder string) {
	for id, path := range wt.folders {
		if strings.HasPrefix(path+"/", folder+"/") {
			delete(wt.folders, id)
			_ = onDescriptor(wt.inotify, func(fd int) error { _, err := unix.InotifyRmWatch(fd, uint32(id)); return err })
		}
	}
}

func (wt *watcher) run(send func(sandbox.FileChange)) {
	report := func(change sandbox.FileChange) {
		// An upload is written under a temporary name, which is hidden so that the file appears in one step.
		if !strings.HasPrefix(filepath.Base(change.Path), durable.PartialPrefix) {
			send(change)
		}
	}
	send(sandbox.FileChange{Type: "ready", Path: wt.root, IsDir: true})
	buf := make([]byte, 64<<10)
	for len(wt.folders) > 0 {
		n, err := wt.inotify.Read(buf)
		if err != nil {
			return
		}
		// A struct inotify_event is a watch, a mask, a cookie and the length of the padded name that follows.
		for rest := buf[:n]; len(rest) >= unix.SizeofInotifyEvent; {
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
			wt.handle(int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:]), string(name), report)
			rest = rest[end:]
		}
	}
}

func (wt *watcher) handle(id int32, mask uint32, name string, report func(sandbox.FileChange)) {
	overflow := sandbox.FileChange{Type: "overflow", Path: wt.root, IsDir: true}
	folder, watched := wt.folders[id]
	var cause string
	if wt.withCauses && mask&unix.IN_MOVE != 0 {
		if cause = sandbox.ChangedByMove; wt.uploading && mask&unix.IN_MOVED_TO != 0 {
			cause = sandbox.ChangedByUpload
		}
		wt.uploading = mask&unix.IN_MOVED_FROM != 0 && strings.HasPrefix(name, durable.PartialPrefix)
	}
	change := func(kind string) {
		report(sandbox.FileChange{Type: kind, Path: filepath.Join(folder, name), IsDir: mask&unix.IN_ISDIR != 0 || name == "", Cause: cause})
	}
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		report(overflow)
	case !watched:
	case mask&unix.IN_IGNORED != 0:
		delete(wt.folders, id)
	case name == "":
		if folder == wt.root && mask&(unix.IN_DELETE_SELF|unix.IN_MOVE_SELF) != 0 {
			change("remove")
			clear(wt.folders)
		}
	case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		change("create")
		if mask&unix.IN_ISDIR != 0 && wt.recursive && wt.add(filepath.Join(folder, name), report) != nil {
			report(overflow)
		}
	case mask&(unix.IN_DELETE|unix.IN_MOVED_FROM) != 0:
		if change("remove"); mask&unix.IN_ISDIR != 0 && mask&unix.IN_MOVED_FROM != 0 {
			wt.forget(filepath.Join(folder, name))
		}
	case mask&unix.IN_MODIFY != 0:
		change("write")
	case mask&unix.IN_ATTRIB != 0:
		change("chmod")
	}
}
