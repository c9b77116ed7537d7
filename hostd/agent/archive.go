package agent

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"slices"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/tarball"
)

// The agent packs and unpacks a guest's files, because the host may not read a filesystem that a guest's kernel wrote.

// answerWithArchive answers with the tar archive that fill adds to.
func answerWithArchive(w http.ResponseWriter, fill func(*tarball.Packer) error) error {
	packer := tarball.NewPacker(w)
	if fill(packer) != nil || packer.Close() != nil {
		panic(http.ErrAbortHandler) // A cut archive must not look whole.
	}
	return nil
}

// packFolder answers with a folder's files or, with no path, with all the guest's files, for a template.
func packFolder(w http.ResponseWriter, r *http.Request) error {
	path, leftOut := pathOf(r), []string{"/proc", "/sys", "/dev", "/lost+found", agentapi.ReleasesDir}
	if info, err := os.Stat(path); err != nil {
		return fileError(path, err)
	} else if !info.IsDir() {
		return sandbox.Invalid("path", "%q is not a folder", path)
	}
	return answerWithArchive(w, func(packer *tarball.Packer) error {
		packer.Attributes = !r.URL.Query().Has("path")
		packer.Skip = func(file string) bool { return file != path && slices.Contains(leftOut, file) }
		return packer.Add(path, ".")
	})
}

func archiveError(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok && !errors.Is(err, tarball.ErrMalformed) {
		return fileError(failed.Path, err)
	} else if failed, ok := errors.AsType[*os.LinkError](err); ok {
		return fileError(failed.New, err)
	}
	return sandbox.Errorf(sandbox.CodeInvalid, "%v", err)
}

func packVolumes(w http.ResponseWriter, r *http.Request) error {
	return answerWithArchive(w, func(packer *tarball.Packer) error {
		packer.Attributes = true
		for _, volume := range r.URL.Query()["path"] {
			if _, err := os.Stat(volume); errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err := packer.Add(volume, volume[1:]); err != nil {
				return err
			}
		}
		return nil
	})
}

// restoreVolumes unpacks what packVolumes has made. A volume that is in the archive takes the place of what the template has there.
func restoreVolumes(_ http.ResponseWriter, r *http.Request) error {
	volumes := r.URL.Query()["path"]
	unpacker := tarball.Unpacker{Dir: "/", Exact: true, Before: func(path string) (bool, error) {
		if slices.Contains(volumes, path) {
			return true, os.RemoveAll(path)
		}
		return true, nil
	}}
	if err := unpacker.Unpack(r.Body); err != nil {
		return archiveError(err)
	}
	return nil
}
