// Package local lets the commands find a `rouse up` on this machine.
package local

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/rundir"
	"github.com/rouse-proxy/rouse/internal/secret"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

const fileName = "client.json"

// Server is the address of an API, and a key for it.
type Server struct {
	URL string `json:"url"`
	Key string `json:"key"`
}

// Publish leaves the server's details in its run folder, for root and for the user who called sudo. The
// file stays locked until unpublish is called. Clients ignore an unlocked file, so after a crash its key is
// not sent to whoever takes the port.
func Publish(runDir string, server Server) (unpublish func(), _ error) {
	path := filepath.Join(runDir, fileName)
	_ = os.Remove(path) // If the old file stays, the next line fails.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	unpublish = func() { _, _ = os.Remove(path), file.Close() } // Clients ignore the file once it is unlocked.
	err = errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_EX), json.NewEncoder(file).Encode(server))
	if user, unset := strconv.Atoi(os.Getenv("SUDO_UID")); unset == nil && err == nil {
		err = file.Chown(user, -1)
	}
	if err != nil {
		unpublish()
	}
	return unpublish, err
}

// Find returns the server in ROUSE_URL and ROUSE_API_KEY. A `rouse up` on this machine supplies what they leave out.
func Find() (Server, error) {
	given := Server{strings.TrimRight(secret.Clean(os.Getenv("ROUSE_URL")), "/"), secret.Clean(os.Getenv("ROUSE_API_KEY"))}
	running, hidden := published()
	if given.URL == "" && len(running) == 1 {
		given.URL = running[0].URL
	}
	wanted := strings.Replace(strings.ToLower(cmp.Or(given.URL, rouse.DefaultURL)), "//localhost:", "//127.0.0.1:", 1)
	switch at := slices.IndexFunc(running, func(s Server) bool { return s.URL == wanted }); {
	case at >= 0:
		return Server{wanted, cmp.Or(given.Key, running[at].Key)}, nil
	case given.URL == "" && len(running) > 1:
		return Server{}, fmt.Errorf("%d Rouses run on this machine; choose one, as in ROUSE_URL=%s", len(running), running[0].URL)
	case given.Key != "":
		return Server{cmp.Or(given.URL, rouse.DefaultURL), given.Key}, nil
	case hidden:
		return Server{}, errors.New("the Rouse on this machine is another user's; set ROUSE_API_KEY, or use sudo")
	case given.URL != "":
		return Server{}, fmt.Errorf("set ROUSE_API_KEY to a key for %s", given.URL)
	}
	return Server{}, errors.New("no Rouse runs on this machine; start one with `sudo rouse up`, or set ROUSE_URL and ROUSE_API_KEY")
}

// published lists the servers that run on this machine, and reports whether there is also one that this user may not see.
func published() (running []Server, hidden bool) {
	paths, _ := filepath.Glob(filepath.Join(rundir.Base, "*", fileName))
	for _, path := range paths {
		file, err := os.Open(path)
		if hidden = hidden || errors.Is(err, os.ErrPermission); err != nil {
			continue
		}
		var server Server
		if unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) == unix.EWOULDBLOCK && json.NewDecoder(file).Decode(&server) == nil {
			running = append(running, server)
		}
		_ = file.Close()
	}
	return running, hidden
}
