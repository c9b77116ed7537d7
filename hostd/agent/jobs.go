package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const maxRunningJobs, maxEndedJobs = 256, 32

// job is a background command.
type job struct {
	*process
	info   sandbox.Process
	output *backlog
	input  chan sandbox.Input
	kill   context.CancelFunc
	ended  chan struct{}
	// inputEnded is set once the end of the input is queued for a pipe.
	inputEnded atomic.Bool
}

// jobs lists the background commands, oldest first.
type jobs struct {
	mu  sync.Mutex
	all []*job
}

func (j *job) describe() sandbox.Process {
	info := j.info
	info.OutputBytes, info.Exit = j.output.status()
	info.Running = info.Exit == nil
	return info
}

func (j *job) hasEnded() bool { return !j.describe().Running }

// makeRoom forgets the oldest of the ended jobs. The caller holds mu.
func (js *jobs) makeRoom() error {
	running := len(slices.DeleteFunc(slices.Clone(js.all), (*job).hasEnded))
	if running >= maxRunningJobs {
		return sandbox.Errorf(sandbox.CodeQuota, "the limit of %d background processes is reached", maxRunningJobs)
	}
	excess := len(js.all) - running - maxEndedJobs
	js.all = slices.DeleteFunc(js.all, func(j *job) bool {
		if excess <= 0 || !j.hasEnded() || j.output.expectsReader() && time.Since(j.info.StartedAt) < readerPatience {
			return false
		}
		excess--
		return true
	})
	return nil
}

func (js *jobs) find(r *http.Request) (*job, error) {
	pid, _ := strconv.Atoi(r.PathValue("pid"))
	js.mu.Lock()
	defer js.mu.Unlock()
	for _, j := range slices.Backward(js.all) {
		if j.pid == pid {
			return j, nil
		}
	}
	return nil, sandbox.Errorf(sandbox.CodeNoProcess, "there is no background process %d", pid)
}

func (a *agent) startJob(w http.ResponseWriter, r *http.Request) (err error) {
	var req sandbox.ProcessRequest
	if err := decodeWhole(r, &req); err != nil {
		return err
	}
	j := &job{output: newBacklog(), input: make(chan sandbox.Input, 16), ended: make(chan struct{})}
	cmd := a.commandFor(req.Exec, j.output.writer(sandbox.Stdout), j.output.writer(sandbox.Stderr))
	if cmd.terminal = req.PTY; req.AwaitReader {
		j.output.expectReader()
	}
	a.jobs.mu.Lock()
	defer a.jobs.mu.Unlock()
	if err := a.jobs.makeRoom(); err != nil {
		return err
	}
	if j.process, err = a.children.run(cmd); err != nil {
		if cause, ok := errors.AsType[*fs.PathError](err); ok && cause.Op == "run" {
			return sandbox.Invalid("command", "%q cannot be run: %v", cause.Path, cause.Err)
		}
		return err
	}
	line := req.Cmd + strings.Join(append([]string{req.Command}, req.Args...), " ")
	j.info = sandbox.Process{PID: j.pid, Cmd: fmt.Sprintf("%.500s", line), PTY: req.PTY != nil, StartedAt: time.Now().UTC()}
	j.info.Tag, j.info.Config = req.Tag, &sandbox.ProcessConfig{Argv: shortened(cmd.argv), Cwd: req.Cwd, User: req.User}
	life, kill := context.WithCancel(context.Background())
	j.kill = kill
	if j.input <- (sandbox.Input{Data: []byte(req.Input())}); req.CloseStdin {
		j.accept(life, sandbox.Input{EOF: true})
	}
	go j.feedInput()
	go func() {
		defer close(j.ended)
		exit := j.wait(life, req.TimeoutSeconds)
		a.syncVM()
		j.output.close(exit)
	}()
	a.jobs.all = append(a.jobs.all, j)
	return json.NewEncoder(w).Encode(j.describe())
}

// shortened returns the start of a command's arguments, so that a list of all jobs stays small.
func shortened(argv []string) (start []string) {
	const overhead = 4
	for room := 16 << 10; len(argv) > 0 && room > 0; argv = argv[1:] {
		start = append(start, strings.Clone(argv[0][:min(room, len(argv[0]))]))
		room -= len(argv[0]) + overhead
	}
	return start
}

// feedInput writes queued input to the command. It has its own goroutine, so that a client can still signal
// a command that is not reading.
func (j *job) feedInput() {
	const endOfText = 4
	for {
		select {
		case input := <-j.input:
			if input.EOF && j.info.PTY {
				input.Data = []byte{endOfText}
			} else if input.EOF {
				_ = j.stdin.Close()
			}
			_, _ = j.stdin.Write(input.Data) // A command need not read its input.
		case <-j.ended:
			return
		}
	}
}

func (a *agent) listJobs(w http.ResponseWriter, _ *http.Request) error {
	var list []sandbox.Process
	a.jobs.mu.Lock()
	for _, j := range a.jobs.all {
		list = append(list, j.describe())
	}
	a.jobs.mu.Unlock()
	return json.NewEncoder(w).Encode(list)
}

func (a *agent) getJob(w http.ResponseWriter, r *http.Request) error {
	j, err := a.jobs.find(r)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(j.describe())
}

// signalJob sends a signal to a job. For SIGKILL it answers only once the job and all its descendants have ended.
func (a *agent) signalJob(_ http.ResponseWriter, r *http.Request) error {
	j, err := a.jobs.find(r)
	if err != nil {
		return err
	}
	number, _ := strconv.Atoi(r.URL.Query().Get("signal"))
	if j.deliver(syscall.Signal(number)); syscall.Signal(number) == syscall.SIGKILL {
		select {
		case <-j.ended:
		case <-r.Context().Done():
		}
	}
	return nil
}

func (j *job) deliver(signal syscall.Signal) {
	if signal == syscall.SIGKILL {
		j.kill()
	} else if !j.hasEnded() { // An ended job's process ID may have been reused.
		j.signal(signal)
	}
}

// attach streams a job's output and takes its input, each message a line of JSON.
func (a *agent) attach(w http.ResponseWriter, r *http.Request) error {
	j, err := a.jobs.find(r)
	if err != nil {
		return err
	}
	offset, _ := strconv.ParseInt(r.URL.Query().Get("offset"), 10, 64)
	a.stream(w, r, func(conn net.Conn) {
		ctx, detach := context.WithCancel(context.Background())
		defer detach()
		go func() {
			defer detach()
			j.takeInput(json.NewDecoder(conn))
		}()
		encoder := json.NewEncoder(conn)
		j.output.replay(ctx, offset, func(output sandbox.Output) error { return encoder.Encode(output) })
	})
	return nil
}

func (j *job) takeInput(messages *json.Decoder) {
	for {
		var input sandbox.Input
		if messages.Decode(&input) != nil {
			return
		}
		j.accept(context.Background(), input) // The input is delivered even if its sender has disconnected since.
	}
}

// sendInput gives a running job one message. The messages of calls that follow each other arrive in order.
func (js *jobs) sendInput(_ http.ResponseWriter, r *http.Request) error {
	var input sandbox.Input
	j, err := js.find(r)
	if err = cmp.Or(err, decodeWhole(r, &input)); err != nil {
		return err
	}
	switch {
	case j.hasEnded():
		return sandbox.Errorf(sandbox.CodeNoProcess, "process %d has ended", j.pid)
	case len(input.Data) > 0 && j.inputEnded.Load():
		return sandbox.Invalid("stdin", "of process %d is closed", j.pid)
	}
	j.accept(r.Context(), input)
	return nil
}

// accept obeys a message, or queues it for the command.
func (j *job) accept(ctx context.Context, input sandbox.Input) {
	switch {
	case input.Signal != 0:
		j.deliver(syscall.Signal(input.Signal))
	case input.Resize != nil:
		_ = resize(j.stdin, *input.Resize) // A pipe has no size.
	default:
		select {
		case j.input <- input:
			j.inputEnded.CompareAndSwap(false, input.EOF && !j.info.PTY)
		case <-j.ended:
		case <-ctx.Done():
		}
	}
}
