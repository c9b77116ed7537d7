package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"sync"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// decodeWhole reads to the end of the body, which is what lets net/http notice a caller that hangs up.
func decodeWhole(r *http.Request, into any) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

func (a *agent) commandFor(req sandbox.Exec, stdout, stderr io.Writer) command {
	argv := shellLine(req.Cmd)
	if req.Command != "" {
		argv = append([]string{req.Command}, req.Args...)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	cmd := command{argv: argv, cwd: req.Cwd, env: req.Env, user: req.User, defaults: a.defaults, stdout: stdout, stderr: stderr}
	if req.Upload != "" {
		cmd.standIn = func(dir string) (string, error) { return a.releases.ForBuild(req.Upload, dir) }
	}
	return cmd
}

// runToEnd runs a command until it exits, its time is up or ctx ends. An error means that it did not start.
func (a *agent) runToEnd(ctx context.Context, req sandbox.Exec, stdout, stderr io.Writer, started func()) (sandbox.Exit, error) {
	p, err := a.children.run(a.commandFor(req, stdout, stderr))
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		// These are the exit codes that a shell uses, so a missing program fails the same way with cmd as with command.
		_, _ = io.WriteString(stderr, err.Error()+"\n")
		if errors.Is(err, fs.ErrNotExist) {
			return sandbox.Exit{ExitCode: 127}, nil
		}
		return sandbox.Exit{ExitCode: 126}, nil
	} else if err != nil {
		return sandbox.Exit{}, err
	}
	started()
	go p.feed(req.Input())
	exit := p.wait(ctx, req.TimeoutSeconds)
	a.syncVM()
	return exit, nil
}

func (a *agent) exec(w http.ResponseWriter, r *http.Request) (err error) {
	var req sandbox.Exec
	if err := decodeWhole(r, &req); err != nil {
		return err
	}
	var mu sync.Mutex // guards the output in result until the command has ended
	var result sandbox.ExecResult
	keep := func(kept *[]byte) writer {
		return func(data []byte) {
			mu.Lock()
			defer mu.Unlock()
			room := sandbox.MaxExecOutput - len(result.Stdout) - len(result.Stderr)
			*kept = append(*kept, data[:min(room, len(data))]...)
			result.Truncated = result.Truncated || len(data) > room
		}
	}
	if result.Exit, err = a.runToEnd(r.Context(), req, keep(&result.Stdout), keep(&result.Stderr), func() {}); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(result)
}

// execStream answers with a line of JSON for each piece of output. A slow reader slows the command.
func (a *agent) execStream(w http.ResponseWriter, r *http.Request) error {
	var req sandbox.Exec
	if err := decodeWhole(r, &req); err != nil {
		return err
	}
	var mu sync.Mutex // guards w
	send := func(output sandbox.Output) {
		mu.Lock()
		defer mu.Unlock()
		_ = json.NewEncoder(w).Encode(output) // A caller that has gone also ends the request's context.
		_ = http.NewResponseController(w).Flush()
	}
	pass := func(stream string) writer {
		return func(data []byte) { send(sandbox.Output{Stream: stream, Data: data}) }
	}
	exit, err := a.runToEnd(r.Context(), req, pass(sandbox.Stdout), pass(sandbox.Stderr), func() { send(sandbox.Output{}) })
	if err == nil {
		send(sandbox.Output{Exit: &exit})
	}
	return err
}

// writer adapts a function to an io.Writer that never fails.
type writer func([]byte)

func (w writer) Write(data []byte) (int, error) {
	w(data)
	return len(data), nil
}
