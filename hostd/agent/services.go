package agent

import (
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
	"unicode"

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
	daemons  []*process
	children *children
	stop     context.CancelFunc
	done     chan struct{}

	mu     sync.Mutex // guards all below
	status sandbox.ServiceStatus
	tail   []byte
}

// runServices makes the running services match wanted. The caller holds a.mu.
func (a *agent) runServices(wanted []sandbox.Service) {
	var leaving []*service
	for name, s := range a.services {
		if !slices.ContainsFunc(wanted, func(spec sandbox.Service) bool { return reflect.DeepEqual(spec, s.spec) }) {
			s.stop()
			leaving = append(leaving, s)
			delete(a.services, name)
		}
	}
	// The removed services must have freed their ports and saved their files before the host gets its answer.
	for _, s := range leaving {
		<-s.done
	}
	for _, spec := range wanted {
		if a.services[spec.Name] == nil {
			ctx, stop := context.WithCancel(context.Background())
			s := &service{spec: spec, logs: &a.logs, children: a.children, stop: stop, done: make(chan struct{})}
			a.services[spec.Name] = s
			defaults := a.defaults
			start := func() (*process, error) { return s.start(defaults) }
			p, err := start()
			go s.supervise(ctx, p, err, start)
		}
	}
}

// supervise restarts the service whenever it ends, until ctx ends. The caller has made the first start, whose result is p or err.
func (s *service) supervise(ctx context.Context, p *process, err error, start func() (*process, error)) {
	defer close(s.done)
	defer func() {
		for _, daemon := range s.daemons {
			s.endLeftovers(daemon, false)
		}
	}()
	for pauses := retry.Doubling(firstBackoff, maxBackoff); ; {
		started := time.Now()
		outcome := fmt.Sprint(err)
		if err == nil {
			outcome = s.await(ctx, p)
		}
		s.outputs[0].flush()
		s.outputs[1].flush()
		s.logs.add(s.spec.Name, "system", outcome)
		s.mu.Lock()
		s.status.Running = false
		s.status.Restarts++
		s.status.LastExit = strings.TrimSpace(outcome + "\n" + string(s.tail))
		s.tail = nil
		s.mu.Unlock()
		if time.Since(started) > healthyRun {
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
	cmd := command{argv: plainWords(s.spec.Cmd), cwd: s.spec.Cwd, env: s.spec.Env, defaults: defaults}
	for i, stream := range []string{sandbox.Stdout, sandbox.Stderr} {
		s.outputs[i].emit = func(line string) { s.logs.add(s.spec.Name, stream, line) }
	}
	cmd.stdout, cmd.stderr = io.MultiWriter(s, &s.outputs[0]), io.MultiWriter(s, &s.outputs[1])
	p, err := s.children.run(cmd)
	if err != nil {
		// The command may be a shell builtin, or a script with no #! line, so try again with a shell.
		cmd.argv = shellLine(s.spec.Cmd)
		p, err = s.children.run(cmd)
	}
	if err == nil {
		p.feed("")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Running = err == nil
	return p, err
}

// await waits for one run to end, and ends it if ctx ends first. It says how the run ended.
func (s *service) await(ctx context.Context, p *process) string {
	var code int
	select {
	case code = <-p.exit:
	case <-ctx.Done():
		p.signal(syscall.SIGTERM)
		force := time.AfterFunc(shutdownGrace, func() { p.signal(syscall.SIGKILL) })
		defer force.Stop()
		code = <-p.exit
	}
	p.finish()
	if code != 0 || ctx.Err() != nil {
		s.endLeftovers(p, ctx.Err() != nil)
	} else if p.endGroup(shutdownGrace); p.hasTree() {
		// Only the run's mark is kept, since its process ID may be reused.
		s.daemons = append(slices.DeleteFunc(s.daemons, func(earlier *process) bool { return !earlier.hasTree() }), &process{pid: math.MaxInt32, mark: p.mark})
	}
	return fmt.Sprintf("exit code %d", code)
}

// endLeftovers ends the processes that one run has left behind, which would otherwise keep the next run from binding its port.
func (s *service) endLeftovers(p *process, groupSignalled bool) {
	p.endTree(shutdownGrace, func(group int) bool { return groupSignalled && group == p.pid || s.children.areClosing() })
}

// plainWords splits a command line that uses no shell syntax into its arguments, because starting a shell would add a
// tenth to the boot time. Any other line is run by the shell.
func plainWords(line string) []string {
	words := strings.Fields(strings.TrimPrefix(line, "exec "))
	special := func(r rune) bool {
		return !strings.ContainsRune(" _-./:=@,+", r) && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}
	if len(words) == 0 || strings.Contains(words[0], "=") || strings.ContainsFunc(line, special) {
		return shellLine(line)
	}
	return words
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
	return s.status
}
