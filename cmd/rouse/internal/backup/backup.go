// Package backup saves the data folder of a running `rouse up` in one file, and makes a data folder from such a file.
package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/internal/durable"
	"github.com/rouse-proxy/rouse/internal/rundir"
	"github.com/rouse-proxy/rouse/internal/sparsetar"
)

// A backup has headerFile first, and then the entries of a data folder. In place of Redis's own files it has redisFile.
const (
	format                         = 1
	headerFile, redisFile, hostDir = "backup.json", "restored-redis.json", "host"
)

type header struct {
	Format    int       `json:"format"`
	CreatedAt time.Time `json:"created_at"`
}

const (
	socketDir, socketName = "backup", "socket"
	// failureTrailer says why the answer is not a whole backup.
	failureTrailer = "Rouse-Failure"
)

// Save writes a backup of the Rouse that serves dir, and returns its size. After a failure the file is as it was.
func Save(ctx context.Context, dir, file string) (int64, error) {
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return 0, fmt.Errorf("%s is not a regular file; name the file to write", file)
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		run, err := os.Readlink(filepath.Join(dir, "run"))
		if err != nil {
			return nil, err
		}
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(run, socketDir, socketName))
	}}
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://rouse/", nil) // The URL is well formed.
	resp, err := transport.RoundTrip(req)
	if errors.Is(err, os.ErrPermission) {
		return 0, fmt.Errorf("only root can back up %s; use sudo", dir)
	} else if err != nil {
		return 0, fmt.Errorf("no `rouse up` of this release serves %s; start it, or name its folder with --dir. A folder that is not in use can be copied with `cp -a`", dir)
	}
	defer resp.Body.Close()
	return durable.Write(file, resp.Body, 0o600, func(*os.File) error {
		if failure := resp.Trailer.Get(failureTrailer); failure != "" {
			return errors.New(failure)
		}
		return nil
	})
}

// Restore makes a data folder from a backup, and returns when that was begun. It replaces nothing.
func Restore(ctx context.Context, path, file string) (_ time.Time, err error) {
	var h header
	in, err := os.Open(file)
	if err != nil {
		return h.CreatedAt, err
	}
	defer in.Close()
	whole, err := sparsetar.Peek(in, headerFile, &h)
	switch {
	case err != nil:
		return h.CreatedAt, fmt.Errorf("%s is not from `rouse backup`: %w", file, err)
	case h.Format != format:
		return h.CreatedAt, fmt.Errorf("%s has format %d, and this release reads %d; upgrade Rouse", file, h.Format, format)
	case os.Geteuid() != 0:
		return h.CreatedAt, errors.New("only root can restore the owners of templates' files; use sudo")
	}
	dir, err := rundir.Open(path)
	if err != nil {
		return h.CreatedAt, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	if err := unpack(ctx, whole, dir.Data); err != nil {
		return h.CreatedAt, fmt.Errorf("%s was not restored: %w", file, err)
	}
	return h.CreatedAt, nil
}

// unpack puts the host's folder in place last, so that a restore which was cut short can be repeated.
func unpack(ctx context.Context, backup io.Reader, dir string) error {
	for _, name := range []string{hostDir, "redis"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("%s has a Rouse's data already; move it away, or choose another folder with --dir", dir)
		}
	}
	work := filepath.Join(dir, "restoring")
	defer os.RemoveAll(work)
	if err := cmp.Or(os.RemoveAll(work), os.Mkdir(work, 0o700), sparsetar.Extract(ctx, backup, work)); err != nil {
		return err
	}
	entries, err := os.ReadDir(work)
	for _, entry := range entries {
		if name := entry.Name(); name != headerFile && name != hostDir {
			err = errors.Join(err, durable.Rename(filepath.Join(work, name), filepath.Join(dir, name)))
		}
	}
	if err != nil {
		return err
	}
	return durable.Rename(filepath.Join(work, hostDir), filepath.Join(dir, hostDir))
}

// FinishRestore gives Redis its part of the backup that dir was made from, at the first start there.
func FinishRestore(ctx context.Context, dir, redisURL string) error {
	var dump map[string][]byte
	path := filepath.Join(dir, redisFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err = cmp.Or(err, json.Unmarshal(data, &dump)); err == nil {
		err = control.RestoreRedis(ctx, redisURL, dump)
	}
	if err != nil {
		return fmt.Errorf("give Redis the keys, quotas, webhooks and events in %s, which needs the version of Redis that they came from or a later one: %w", path, err)
	}
	return errors.Join(os.Remove(path), durable.Sync(dir))
}
