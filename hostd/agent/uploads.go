package agent

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/releases"
	"github.com/rouse-proxy/rouse/hostd/internal/tarball"
)

// uploads serves the calls that bring many files at once.
type uploads struct {
	releases *releases.Store
	sync     func()
}

func (u uploads) unpackInFolder(w http.ResponseWriter, r *http.Request) error {
	unpacker := tarball.Unpacker{Dir: pathOf(r)}
	if err := os.MkdirAll(unpacker.Dir, 0o755); err != nil {
		return fileError(unpacker.Dir, err)
	} else if err := unpacker.Unpack(r.Body); err != nil {
		return archiveError(err)
	}
	u.sync()
	return json.NewEncoder(w).Encode(sandbox.Unpacked{Files: unpacker.Files, Bytes: unpacker.Bytes})
}

func (u uploads) uploadRelease(w http.ResponseWriter, r *http.Request) error {
	id, files, err := u.releases.Upload(pathOf(r), r.Body)
	if err != nil {
		return archiveError(err)
	}
	u.sync()
	return json.NewEncoder(w).Encode(sandbox.Upload{ID: id, Files: files})
}

func (u uploads) planRelease(_ http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	if err := u.releases.Plan(r.PathValue("upload"), query.Get("empty") == "true", query.Get("force") == "true"); err != nil {
		return releaseError(err)
	}
	u.sync()
	return nil
}

func releaseError(err error) error {
	if errors.Is(err, releases.ErrNoUpload) || errors.Is(err, releases.ErrBadFolder) || errors.Is(err, releases.ErrConflict) {
		return sandbox.Errorf(sandbox.CodeInvalid, "%v", err)
	}
	return archiveError(err)
}

// startOver is like start, but the program and its descendants see another folder in place of the one that they start in.
func (c *children) startOver(folder, path string, argv []string, attr *syscall.ProcAttr) (pid int, exit <-chan int, err error) {
	err = withNamespaceRights(func() error {
		err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS)
		if err == nil {
			err = errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), unix.Mount(folder, attr.Dir, "", unix.MS_BIND, ""), dropNamespaceRights())
		}
		if err == nil {
			pid, exit, err = c.start(path, argv, attr)
		}
		return err
	})
	return pid, exit, err
}
