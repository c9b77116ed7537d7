package agent

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/tarball"
)

// pathOf returns the file that a request names. A relative path starts at /.
func pathOf(r *http.Request) string { return pathIn(r, "path") }

func pathIn(r *http.Request, parameter string) string {
	path := r.URL.Query().Get(parameter)
	if sandbox.InHome(path) {
		path = homeOf(r.URL.Query().Get("user")) + path[1:]
	}
	return filepath.Join("/", path)
}

func readFile(w http.ResponseWriter, r *http.Request) error {
	path := pathOf(r)
	// Without O_NONBLOCK, opening a FIFO would hang.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return fileError(path, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return fileError(path, err)
	}
	if !info.Mode().IsRegular() {
		return sandbox.Invalid("path", "%q is not a regular file", path)
	}
	// No length is sent: a file can grow meanwhile, and those in /proc report none.
	if _, err := io.Copy(w, file); err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}

func writeFile(w http.ResponseWriter, r *http.Request) error {
	asked := pathOf(r)
	if strings.HasSuffix(r.URL.Query().Get("path"), "/") {
		return fileError(asked, tarball.ErrNotRegular)
	}
	var mode *fs.FileMode
	if given, err := strconv.ParseUint(r.URL.Query().Get("mode"), 8, 9); err == nil {
		mode = new(fs.FileMode(given))
	}
	size, err := tarball.ReplaceFile(asked, r.Body, mode)
	if err == nil {
		err = setAttributes(asked, r.URL.Query()["attribute"])
	}
	if err != nil {
		return fileError(asked, err)
	}
	return json.NewEncoder(w).Encode(sandbox.WrittenFile{Path: asked, PathBase64: sandbox.ExactName(asked), Bytes: size})
}

func fileError(path string, err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, tarball.ErrNotRegular):
		return sandbox.Invalid("path", "%q is not a regular file", path)
	case !ok:
		return sandbox.Errorf(sandbox.CodeBadGateway, "%q: %v", path, err)
	case errno == syscall.ENOENT:
		return sandbox.Errorf(sandbox.CodeFileNotFound, "%q does not exist in the sandbox", path)
	case errno == syscall.EEXIST || errno == syscall.ENOTEMPTY:
		return sandbox.Errorf(sandbox.CodeFileExists, "%q exists already", path)
	case errno == syscall.ENOSPC || errno == syscall.EDQUOT:
		return sandbox.Errorf(sandbox.CodeDiskFull, "the sandbox's disk is full; %q was not changed", path)
	}
	return sandbox.Invalid("path", "%q cannot be used: %v", path, errno)
}
