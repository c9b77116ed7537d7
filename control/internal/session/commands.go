package session

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// forCommand checks a command, and gives it what it takes from its service. It returns the guest that can run it.
func (g Guest) forCommand(ctx context.Context, exec *sandbox.Exec) (_ Guest, err error) {
	if err = exec.Check(); err == nil && exec.Service != "" {
		var services []sandbox.Service
		looking := g
		looking.see = func(record *sandbox.Record) { services = record.Services }
		if err = looking.use(ctx, func(context.Context, sandbox.Claim) error { return nil }); err == nil {
			*exec, err = exec.Resolved(services)
		}
	}
	if exec.Upload != "" {
		g = g.needing(sandbox.FeatureDeploys)
	}
	if len(exec.StdinBase64) > 0 || sandbox.InHome(exec.Cwd) {
		g = g.needing(sandbox.FeatureBinaryInput)
	}
	return g.As(exec.User), err
}

// Exec runs a command to its end.
func (g Guest) Exec(ctx context.Context, exec sandbox.Exec) (sandbox.ExecResult, error) {
	g, err := g.forCommand(ctx, &exec)
	if err != nil {
		return sandbox.ExecResult{}, err
	}
	return askAgent[sandbox.ExecResult](ctx, g, http.MethodPost, "/exec", asJSON(exec))
}

// StreamExec runs a command, and passes on its output. A call of write with no stream means only that the command
// has started. StreamExec returns after the host has synced the disk, so all that the command wrote is safe by then.
func (g Guest) StreamExec(ctx context.Context, exec sandbox.Exec, write func(stream string, data []byte)) (exit *sandbox.Exit, err error) {
	if g, err = g.forCommand(ctx, &exec); err != nil {
		return nil, err
	}
	err = g.callAgent(ctx, http.MethodPost, "/exec/stream", asJSON(exec), func(from io.ReadCloser) error {
		for output := range messages[sandbox.Output](from) {
			if output.Problem != nil {
				return output.Problem.Err()
			}
			if exit = output.Exit; output.Stream != sandbox.Stdout && output.Stream != sandbox.Stderr {
				output.Stream, output.Data = "", nil
			}
			write(output.Stream, output.Data)
		}
		if exit == nil {
			return cutShort(nil)
		}
		return nil
	})
	return exit, err
}

// StartProcess starts a command that outlives the call.
func (g Guest) StartProcess(ctx context.Context, request sandbox.ProcessRequest) (sandbox.Process, error) {
	err := request.Check()
	if request.Tag != "" || request.CloseStdin || request.AwaitReader {
		g = g.needing(sandbox.FeatureProcessControl)
	}
	if err == nil {
		g, err = g.forCommand(ctx, &request.Exec)
	}
	if err != nil {
		return sandbox.Process{}, err
	}
	return askAgent[sandbox.Process](ctx, g, http.MethodPost, "/processes", asJSON(request))
}

// Processes lists the background commands that are running, and the last few that have ended.
func (g Guest) Processes(ctx context.Context) ([]sandbox.Process, error) {
	return askAgent[sandbox.List[sandbox.Process]](ctx, g, http.MethodGet, "/processes", nil)
}

// Process describes one process.
func (g Guest) Process(ctx context.Context, pid int) (sandbox.Process, error) {
	return askAgent[sandbox.Process](ctx, g, http.MethodGet, fmt.Sprint("/processes/", pid), nil)
}

// Signal sends a process the signal with this number.
func (g Guest) Signal(ctx context.Context, pid, signal int) error {
	return g.callAgent(ctx, http.MethodDelete, fmt.Sprintf("/processes/%d?signal=%d", pid, signal), nil, ignoreAnswer)
}

// SendInput gives a running process one message, and returns once the agent has taken it.
func (g Guest) SendInput(ctx context.Context, pid int, input sandbox.Input) error {
	if err := input.Resize.Check(""); err != nil {
		return err
	}
	return g.needing(sandbox.FeatureProcessControl).callAgent(ctx, http.MethodPut, fmt.Sprint("/processes/", pid), asJSON(input), ignoreAnswer)
}

// Attach connects to a process until ctx ends. output starts at offset, and ends when the guest has gone; send is then of no effect.
func (g Guest) Attach(ctx context.Context, pid int, offset int64) (output iter.Seq[sandbox.Output], send func(sandbox.Input), err error) {
	conn, err := g.openStream(ctx, fmt.Sprintf("processes/%d?offset=%d", pid, offset))
	if err != nil {
		return nil, nil, err
	}
	encoder := json.NewEncoder(conn)
	return messages[sandbox.Output](conn), func(input sandbox.Input) {
		if len(input.Data) == 0 {
			_ = encoder.Encode(input)
		}
		for part := range slices.Chunk(input.Data, 32<<10) {
			_ = encoder.Encode(sandbox.Input{Data: part})
		}
	}, nil
}
