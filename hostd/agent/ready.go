package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/retry"
)

const (
	// readyPatience is how long a ready_cmd may fail before requests are let through anyway. Docker also sends requests to a
	// container that is unhealthy, and an image's check may want something that a sandbox never has.
	readyPatience = 2 * time.Minute
	// checkTimeout bounds one run of a ready_cmd, and one GET of a ready_path.
	checkTimeout = 30 * time.Second
	// The pause between two checks grows from firstCheckPause to lastCheckPause.
	firstCheckPause, lastCheckPause = 20 * time.Millisecond, 500 * time.Millisecond
)

// readiness is a check that is repeated until it passes. It starts when a request first waits for it, and goes on when
// that request has left, because a slow check would otherwise never finish.
type readiness struct {
	start  sync.Once
	passed chan struct{}

	mu      sync.Mutex // guards failure
	failure error
}

func newReadiness() *readiness {
	return &readiness{passed: make(chan struct{}), failure: errors.New("its first check has not ended")}
}

// await returns nil once check has, or else the check's latest error when ctx ends. The checks stop when life ends.
func (r *readiness) await(ctx, life context.Context, check func(context.Context) error) error {
	r.start.Do(func() { go r.repeat(life, check) })
	select {
	case <-r.passed:
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}

func (r *readiness) repeat(life context.Context, check func(context.Context) error) {
	for pauses := retry.Doubling(firstCheckPause, lastCheckPause); ; {
		ctx, cancel := context.WithTimeout(life, checkTimeout)
		err := check(ctx)
		cancel()
		r.mu.Lock()
		r.failure = err
		r.mu.Unlock()
		if err == nil {
			close(r.passed)
			return
		}
		if !retry.Pause(life, pauses.NextBackOff()) {
			return
		}
	}
}

// pathCheck is the readiness of one port.
type pathCheck struct {
	*readiness
	path string
	life context.Context
	stop context.CancelFunc
}

// awaitReady answers once every service's ready_cmd and the port's ready_path have passed, or says which has not.
func (a *agent) awaitReady(_ http.ResponseWriter, r *http.Request) error {
	port, _ := strconv.Atoi(r.PathValue("port"))
	wait, _ := strconv.Atoi(r.URL.Query().Get("wait"))
	path := r.URL.Query().Get("path")
	ctx, cancel := context.WithTimeout(r.Context(), time.Duration(wait)*time.Millisecond)
	defer cancel()

	a.mu.Lock()
	services, defaults, check := slices.Collect(maps.Values(a.services)), a.defaults, a.pathChecks[port]
	if check == nil || check.path != path {
		if check != nil {
			check.stop()
		}
		check = &pathCheck{readiness: newReadiness(), path: path}
		check.life, check.stop = context.WithCancel(context.Background())
		a.pathChecks[port] = check
	}
	a.mu.Unlock()

	for _, s := range services {
		if !s.spec.HasReadyCmd() {
			continue
		}
		if err := s.readiness.await(ctx, s.life, s.readyCheck(defaults)); err != nil {
			return sandbox.Errorf(sandbox.CodeNotListening, "the service %s is not ready: %v", s.spec.Name, err)
		}
	}
	if path == "" {
		return nil
	}
	if err := check.await(ctx, check.life, func(ctx context.Context) error { return a.fetch(ctx, port, path) }); err != nil {
		return sandbox.Errorf(sandbox.CodeNotListening, "port %d of the sandbox is not ready: %v", port, err)
	}
	return nil
}

// forgetPathChecks makes every port pass its check again. The caller holds a.mu.
func (a *agent) forgetPathChecks() {
	for _, check := range a.pathChecks {
		check.stop()
	}
	clear(a.pathChecks)
}

// fetch sends a GET to a port, as a visitor would, and returns nil if the status is below 400.
func (a *agent) fetch(ctx context.Context, port int, path string) error {
	all := listeners()
	conn, _ := a.dialApp(ctx, all, port, false)
	if conn == nil {
		return notListening(port, portsOf(all))
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, _ = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost:%d\r\nConnection: close\r\n\r\n", path, port) // A failure shows in the answer.
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, 1<<20)), nil)
	if err != nil {
		return errors.New("its ready_path gave no HTTP answer")
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("its ready_path answered %d", resp.StatusCode)
	}
	return nil
}

// readyCheck returns the check that runs the service's ready_cmd. It also passes when the command cannot be run, or has
// failed for readyPatience, and then says so in the service's log.
func (s *service) readyCheck(defaults defaults) func(context.Context) error {
	const notExecutable, notFound = 126, 127
	began := time.Now()
	return func(ctx context.Context) error {
		p, err := s.run(s.spec.ReadyCmd, command{defaults: defaults, stdout: io.Discard, stderr: io.Discard, beside: s.initPid()})
		_, hopeless := errors.AsType[*fs.PathError](err)
		// These mean that the service has just ended, and its namespace with it.
		hopeless = hopeless && !errors.Is(err, syscall.ESRCH) && !errors.Is(err, syscall.ENOMEM)
		if err == nil {
			code := p.wait(ctx, 0).ExitCode
			if code == 0 {
				return nil
			}
			hopeless, err = code == notExecutable || code == notFound, fmt.Errorf("its ready_cmd ended with exit code %d", code)
		}
		if hopeless || time.Since(began) > readyPatience {
			s.logs.add(s.spec.Name, "system", fmt.Sprintf("requests no longer wait for the service to be ready: %v", err))
			return nil
		}
		return err
	}
}
