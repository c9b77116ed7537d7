package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/hostd"
	"github.com/rouse-proxy/rouse/internal/rundir"
	"github.com/rouse-proxy/rouse/internal/sparsetar"
)

// Source is a running `rouse up`.
type Source struct {
	Dir      *rundir.Dir
	RedisURL string
	Daemon   *hostd.Daemon
}

// Serve gives a backup to each caller of a socket in the run folder, until stop is called.
func Serve(source Source) (stop func() error, _ error) {
	// The folder keeps everyone but root from the socket.
	folder := filepath.Join(source.Dir.Run, socketDir)
	if err := errors.Join(os.RemoveAll(folder), os.Mkdir(folder, 0o700)); err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", filepath.Join(folder, socketName))
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", failureTrailer)
		if err := sparsetar.Compress(w, func(archive io.Writer) error { return source.write(r.Context(), archive) }); err != nil {
			w.Header().Set(failureTrailer, err.Error())
		}
	})}
	go func() { _ = server.Serve(listener) }() // Ends with stop.
	return func() error { return errors.Join(server.Close(), os.RemoveAll(folder)) }, nil
}

// write reads Redis before the host, which by then has every event that Redis has dropped.
func (s Source) write(ctx context.Context, archive io.Writer) error {
	dump, err := control.DumpRedis(ctx, s.RedisURL)
	if err = cmp.Or(err, sparsetar.AddJSON(archive, headerFile, header{format, time.Now().UTC()}), sparsetar.AddJSON(archive, redisFile, dump)); err != nil {
		return err
	}
	// The key may have come from the environment, and only HTTPS makes certificates.
	names := slices.DeleteFunc([]string{"host-secret", "api-key", "caddy"}, func(name string) bool {
		_, err := os.Stat(filepath.Join(s.Dir.Data, name))
		return errors.Is(err, os.ErrNotExist)
	})
	if err := sparsetar.Add(ctx, archive, s.Dir.Data, ".", names...); err != nil {
		return err
	}
	return s.Daemon.Backup(ctx, archive, hostDir)
}
