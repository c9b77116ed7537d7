package up

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/internal/durable"
	"github.com/rouse-proxy/rouse/internal/rundir"
)

// redis is a private redis-server on a unix socket, which is started again if it ends.
type redis struct {
	url            string
	folder, socket string
	log            *slog.Logger
	stop           func()
}

func findRedis() (string, error) {
	program, err := exec.LookPath("redis-server")
	if err != nil {
		return "", errors.New("redis-server is not on PATH; install it (`make run` does), or give the URL of a server with --redis")
	}
	return program, nil
}

func startRedis(ctx context.Context, dir *rundir.Dir, log *slog.Logger) (*redis, error) {
	program, err := findRedis()
	if err != nil {
		return nil, err
	}
	r := &redis{log: log, folder: filepath.Join(dir.Data, "redis"), socket: filepath.Join(dir.Run, "redis.sock")}
	r.url = "unix://" + r.socket
	if err := durable.MkdirAll(r.folder, 0o700); err != nil {
		return nil, err
	}
	life, end := context.WithCancel(context.Background())
	exits := make(chan error, 1)
	var work sync.WaitGroup
	r.stop = func() { end(); work.Wait() }
	work.Go(func() { r.supervise(life, program, exits) })
	for err := control.PingRedis(ctx, r.url); err != nil; err = control.PingRedis(ctx, r.url) {
		if control.IsUnfitRedis(err) {
			r.stop()
			return nil, fmt.Errorf("%s: %w", program, err)
		}
		select {
		case err = <-exits:
			log, _ := os.ReadFile(filepath.Join(r.folder, "redis.log"))
			err = fmt.Errorf("redis-server did not start in %s (%w). Its log ends:\n%s", r.folder, err, log[max(0, len(log)-700):])
		case <-ctx.Done():
			err = errors.New("interrupted")
		case <-time.After(10 * time.Millisecond):
			continue
		}
		r.stop()
		return nil, err
	}
	r.reserveRoom()
	work.Go(func() {
		for ticks := time.Tick(time.Second); life.Err() == nil; r.reserveRoom() {
			select {
			case <-ticks:
			case <-life.Done():
			}
		}
	})
	return r, nil
}

// logRoom is what Redis can still write on a full disk. An idle Rouse takes days to use it.
const logRoom = 32 << 20

// reserveRoom allocates blocks past the end of Redis's log. On a full disk Redis would otherwise refuse every write,
// including the deletions that make room. It does nothing on a filesystem that cannot allocate ahead.
func (r *redis) reserveRoom() {
	logs, _ := fs.Glob(os.DirFS(r.folder), "appendonlydir/*.incr.aof")
	for _, name := range logs {
		log, err := os.OpenFile(filepath.Join(r.folder, name), os.O_WRONLY, 0)
		if err != nil {
			continue // A rewrite has just removed it.
		}
		if end, err := log.Seek(0, io.SeekEnd); err == nil {
			_ = unix.Fallocate(int(log.Fd()), unix.FALLOC_FL_KEEP_SIZE, end, logRoom)
		}
		_ = log.Close()
	}
}

func (r *redis) supervise(ctx context.Context, program string, exits chan<- error) {
	// The parent-death signal fires when the thread that started the child ends, so that thread must stay.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer os.Remove(r.socket)
	for ctx.Err() == nil {
		err := r.run(ctx, program)
		if ctx.Err() != nil {
			return
		}
		select {
		case exits <- cmp.Or(err, errors.New("exit status 0")):
		default:
		}
		select {
		case <-time.After(200 * time.Millisecond):
			r.log.Warn("redis-server ended; starting it again", "error", err)
		case <-ctx.Done():
		}
	}
}

func (r *redis) run(ctx context.Context, program string) error {
	// The server inherits this lock. So a server that a killed Rouse left behind has finished with its files
	// before the next server opens them.
	lock, err := os.Open(r.folder)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	r.repairLog(ctx)
	// Syncing each write would put a disk flush in every wake. The second that a
	// power cut can lose comes back from the host's manifests.
	cmd := exec.CommandContext(ctx, program, "--port", "0", "--unixsocket", r.socket, "--unixsocketperm", "600",
		"--appendonly", "yes", "--appendfsync", "everysec", "--save", "", "--logfile", "redis.log")
	// Since version 7.2 Redis exits if the locale that LANG names is not installed.
	cmd.Dir, cmd.ExtraFiles, cmd.Env = r.folder, []*os.File{lock}, append(os.Environ(), "LC_ALL=C")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	return cmd.Run()
}

// repairLog cuts the AOF at its last whole command. A power cut can leave it with
// a tail of zeros, which Redis refuses to start on.
func (r *redis) repairLog(ctx context.Context) {
	manifest := filepath.Join(r.folder, "appendonlydir", "appendonly.aof.manifest")
	if _, err := os.Stat(manifest); err != nil || exec.CommandContext(ctx, "redis-check-aof", manifest).Run() == nil {
		return
	}
	backup := filepath.Join(r.folder, "damaged-"+time.Now().UTC().Format("20060102-150405.000"))
	err := os.CopyFS(backup, os.DirFS(filepath.Dir(manifest)))
	if err == nil {
		fix := exec.CommandContext(ctx, "redis-check-aof", "--fix", manifest)
		fix.Stdin = strings.NewReader("y\n")
		err = fix.Run()
	}
	r.log.Warn("Redis's log was damaged, and is cut at its last whole command; the host restores the sandboxes' records", "backup", backup, "error", err)
}
