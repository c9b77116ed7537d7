package agent

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

func (a *agent) exec(w http.ResponseWriter, r *http.Request) error {
	// Reading to the end is what lets net/http notice a caller that hangs up.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	var req sandbox.Exec
	if err := json.Unmarshal(body, &req); err != nil {
		return err
	}
	argv := shellLine(req.Cmd)
	if req.Command != "" {
		argv = append([]string{req.Command}, req.Args...)
	}
	a.mu.Lock()
	defaults := a.defaults
	a.mu.Unlock()

	var out capture
	result := &out.result
	p, err := a.children.run(command{
		argv: argv, cwd: req.Cwd, env: req.Env, defaults: defaults, stdin: req.Stdin,
		stdout: stream{&out, &result.Stdout}, stderr: stream{&out, &result.Stderr},
	})
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		// A shell's codes, so that cmd and command fail alike.
		result.ExitCode, result.Stderr = 126, []byte(err.Error()+"\n")
		if errors.Is(err, fs.ErrNotExist) {
			result.ExitCode = 127
		}
		return json.NewEncoder(w).Encode(result)
	} else if err != nil {
		return err
	}

	var timeout <-chan time.Time
	if req.TimeoutSeconds > 0 {
		timeout = time.After(time.Duration(req.TimeoutSeconds * float64(time.Second)))
	}
	select {
	case result.ExitCode = <-p.exit:
	case <-timeout:
		p.signal(syscall.SIGKILL)
		result.ExitCode, result.TimedOut = <-p.exit, true
	case <-r.Context().Done():
		p.signal(syscall.SIGKILL)
		result.ExitCode = <-p.exit
	}
	p.finish()
	if a.inVM {
		syscall.Sync() // The host syncs the disk next, but cannot see this kernel's cache.
	}
	return json.NewEncoder(w).Encode(result)
}

// capture keeps a command's output up to the limit that its two streams share.
type capture struct {
	mu     sync.Mutex // guards the output fields of result until the process is finished
	result sandbox.ExecResult
}

type stream struct {
	*capture
	kept *[]byte
}

func (s stream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	room := sandbox.MaxExecOutput - len(s.result.Stdout) - len(s.result.Stderr)
	*s.kept = append(*s.kept, data[:min(room, len(data))]...)
	s.result.Truncated = s.result.Truncated || len(data) > room
	return len(data), nil
}
