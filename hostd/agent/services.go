package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/retry"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// A run this long counts as healthy and resets the back-off.
	healthyRun = 10 * time.Second
	tailBytes  = 2 << 10
)

// service keeps one declared command running.
type service struct {
	spec sandbox.Service
	logs *logBuffer
	// outputs are the two streams of the latest run.
	outputs [2]lineWriter
	// daemons are the runs that exited with 0 and left processes behind, as a server does that puts itself in the background.
	daemons   []*process
	children  *children
	life      context.Context
	stop      context.CancelFunc
	done      chan struct{}
	readiness *readiness

	mu     sync.Mutex // guards all below
	status sandbox.ServiceStatus
	tail   []byte
	// pid and startedAt are those of the latest run.
	pid       int
	startedAt time.Time
}

// runServices makes the running services match wanted. The caller holds a.mu.
func (a *agent) runServices(wanted []sandbox.Service) {
	a.stopUnwanted(wanted)
	for _, spec := range wanted {
		if a.services[spec.Name] == nil {
			ctx, stop := context.WithCancel(context.Background())
			s := &service{spec: spec, logs: &a.logs, children: a.children, life: ctx, stop: stop, done: make(chan struct{}), readiness: newReadiness()}
			a.services[spec.Name] = s
			a.forgetPathChecks()
			defaults := a.defaults
			start := func() (*process, error) { return s.start(defaults) }
			p, err := start()
			go s.supervise(ctx, p, err, start)
		}
	}
}

// stopUnwanted ends the services that wanted lacks, or has with other settings. The caller holds a.mu.
func (a *agent) stopUnwanted(wanted []sandbox.Service) {
	a.stopServices(func(running sandbox.Service) bool {
		return !slices.ContainsFunc(wanted, func(spec sandbox.Service) bool { return reflect.DeepEqual(spec, running) })
	})
}

// stopServices ends the services that match. It waits for them, because they must have freed their ports and saved their
// files before the host gets its answer. The caller holds a.mu.
func (a *agent) stopServices(match func(sandbox.Service) bool) {
	var leaving []*service
	for name, s := range a.services {
		if match(s.spec) {
			s.stop()
			leaving = append(leaving, s)
			delete(a.services, name)
		}
	}
	for _, s := range leaving {
		<-s.done
	}
}

// supervise restarts the service whenever it ends, until ctx ends. The caller has made the first start, whose result is p or err.
func (s *service) supervise(ctx context.Context, p *process, err error, start func() (*process, error)) {
	defer close(s.done)
	defer func() {
		for _, daemon := range s.daemons {
			s.endLeftovers(daemon, time.Time{})
		}
	}()
	for pauses := retry.Doubling(firstBackoff, maxBackoff); ; {
		started := time.Now()
		outcome, failed := fmt.Sprint(err), true
		if err == nil {
			outcome, failed = s.await(ctx, p)
		}
		lasted := time.Since(started) > healthyRun
		s.outputs[0].flush()
		s.outputs[1].flush()
		s.mu.Lock()
		s.status.Running = false
		s.status.Restarts++
		s.status.LastExit = strings.TrimSpace(outcome + "\n" + string(s.tail))
		s.tail = nil
		// A server that has put itself in the background makes each later run fail, and is well.
		if s.status.Crashes++; lasted || !failed || len(s.daemons) > 0 {
			s.status.Crashes = 0
		}
		s.mu.Unlock()
		s.logs.add(s.spec.Name, "system", outcome) // This line has the host ask for the status.
		if lasted {
			pauses.Reset()
		}
		select {
		case <-time.After(pauses.NextBackOff()):
			if p, err = start(); errors.Is(err, errStopping) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

func (s *service) start(defaults defaults) (*process, error) {
	stdout, stderr := io.MultiWriter(s, &s.outputs[0]), io.MultiWriter(s, &s.outputs[1])
	for i, stream := range []string{sandbox.Stdout, sandbox.Stderr} {
		s.outputs[i].emit = func(line string) { s.logs.add(s.spec.Name, stream, line) }
	}
	if s.spec.IsProcessOne() && s.spec.Name == sandbox.EntrypointService {
		acceptSignalsFrom(s.spec.User)
	}
	p, err := s.run(s.spec.Cmd, command{defaults: defaults, stdout: stdout, stderr: stderr, asInit: s.spec.IsProcessOne()})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.status.Running = err == nil; err == nil {
		s.pid, s.startedAt = p.pid, time.Now()
	}
	return p, err
}

// initPid returns the ID under which the agent knows the service, if it is running as process 1. Otherwise it returns 0.
func (s *service) initPid() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.status.Running || !s.spec.IsProcessOne() {
		return 0
	}
	return s.pid
}

// run starts a shell line as the service's user, with its folder and environment, and with no input.
func (s *service) run(line string, cmd command) (*process, error) {
	cmd.argv, cmd.cwd, cmd.env, cmd.user = plainWords(line), s.spec.Cwd, s.spec.Env, s.spec.User
	p, err := s.children.run(cmd)
	if cmd.argv = shellLine(line); err != nil && unix.Access(cmd.argv[0], unix.X_OK) == nil {
		// The command may be a shell builtin, or a script with no #! line, so try again with a shell.
		p, err = s.children.run(cmd)
	}
	if err == nil {
		p.feed("")
	}
	return p, err
}

// await waits for one run to end, and ends it if ctx ends first. It says how the run ended.
func (s *service) await(ctx context.Context, p *process) (outcome string, failed bool) {
	var code int
	var killAt time.Time
	select {
	case code = <-p.exit:
	case <-ctx.Done():
		signal, _ := sandbox.ParseSignal(cmp.Or(s.spec.StopSignal, "TERM")) // The host has checked it.
		if s.spec.IsProcessOne() {
			p.stopInit(syscall.Signal(signal))
		} else {
			p.signal(syscall.Signal(signal))
		}
		killAt = time.Now().Add(cmp.Or(time.Duration(s.spec.StopTimeoutSeconds)*time.Second, sandbox.DefaultStopTimeout))
		force := time.AfterFunc(time.Until(killAt), func() { p.signal(syscall.SIGKILL) })
		defer force.Stop()
		code = <-p.exit
	}
	outcome = fmt.Sprintf("exit code %d", code)
	if p.ranOutOfMemory(code) {
		outcome += ": the sandbox ran out of memory"
	}
	p.finish()
	if code != 0 || ctx.Err() != nil {
		s.endLeftovers(p, killAt)
	} else if p.endGroup(sandbox.DefaultStopTimeout); p.hasTree() {
		// Only the run's mark is kept, since its process ID may be reused.
		s.daemons = append(slices.DeleteFunc(s.daemons, func(earlier *process) bool { return !earlier.hasTree() }), &process{pid: math.MaxInt32, mark: p.mark})
	}
	return outcome, code != 0
}

// endLeftovers ends the processes that one run has left behind, which would otherwise keep the next run from binding its port.
// killAt is zero unless the run's process group has had its stop signal. A wrapper script ends at that signal, and its
// server keeps the rest of the stop timeout.
func (s *service) endLeftovers(p *process, killAt time.Time) {
	grace := max(time.Until(killAt), sandbox.DefaultStopTimeout)
	p.endTree(grace, func(group int) bool { return !killAt.IsZero() && group == p.pid || s.children.areClosing() })
}

// Write keeps the tail of the service's output.
func (s *service) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tail = append(s.tail, data...)
	s.tail = s.tail[max(0, len(s.tail)-tailBytes):]
	return len(data), nil
}

func (s *service) currentStatus() sandbox.ServiceStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	if status.Running && time.Since(s.startedAt) > healthyRun {
		status.Crashes = 0
	}
	return status
}
