package rouse

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"strconv"
)

// Exec runs a command to its end. An exit code that is not 0 is no error.
func (s *Sandbox) Exec(ctx context.Context, command Exec) (Result, error) {
	command.User = cmp.Or(command.User, s.user)
	return ask[Result](ctx, s.client, call{method: http.MethodPost, path: s.path("/exec"), json: command})
}

// Stream runs a command and copies its output as it comes. The command is killed if ctx ends or a write fails.
func (s *Sandbox) Stream(ctx context.Context, command Exec, stdout, stderr io.Writer) (exit Exit, _ error) {
	command.User = cmp.Or(command.User, s.user)
	messages, err := s.client.open(ctx, call{method: http.MethodPost, path: s.path("/exec/stream"), json: command})
	if err != nil {
		return exit, err
	}
	outputs := map[string]io.Writer{"stdout": stdout, "stderr": stderr}
	for m, err := range messages {
		if m.name == "exit" {
			return exit, json.Unmarshal(m.data, &exit)
		} else if out := outputs[m.name]; out != nil {
			err = writeChunk(out, m.data)
		}
		if err != nil {
			return exit, err
		}
	}
	return exit, disconnected(io.ErrUnexpectedEOF)
}

func writeChunk(out io.Writer, event []byte) error {
	var chunk ChunkEvent
	if err := json.Unmarshal(event, &chunk); err != nil {
		return err
	}
	data := chunk.ChunkBase64
	if data == nil {
		data = []byte(chunk.Chunk)
	}
	_, err := out.Write(data)
	return err
}

// Start runs a command that outlives the call, on a terminal if PTY is set.
func (s *Sandbox) Start(ctx context.Context, request ProcessRequest) (Process, error) {
	request.User = cmp.Or(request.User, s.user)
	return ask[Process](ctx, s.client, call{method: http.MethodPost, path: s.path("/processes"), json: request, creates: true})
}

// Processes yields the processes that Start began and that are running, with the last few that have ended.
func (s *Sandbox) Processes(ctx context.Context) iter.Seq2[Process, error] {
	return pages[Process](ctx, s.client, s.path("/processes"), nil)
}

func (s *Sandbox) processPath(pid int) string { return s.path("/processes/" + strconv.Itoa(pid)) }

// Process returns one process that Start began.
func (s *Sandbox) Process(ctx context.Context, pid int) (Process, error) {
	return ask[Process](ctx, s.client, call{method: http.MethodGet, path: s.processPath(pid)})
}

// Kill sends a process a signal such as TERM. The default is KILL.
func (s *Sandbox) Kill(ctx context.Context, pid int, signal string) error {
	return s.client.tell(ctx, call{method: http.MethodDelete, path: s.processPath(pid), query: params("signal", signal)})
}

// Services returns the commands that are kept running, and how they fare.
func (s *Sandbox) Services(ctx context.Context) ([]ServiceState, error) {
	answer, err := ask[Services](ctx, s.client, call{method: http.MethodGet, path: s.path("/services")})
	return answer.Services, err
}

// SetService adds a service, or restarts one whose settings change.
func (s *Sandbox) SetService(ctx context.Context, name string, service PutServiceRequest) error {
	return s.client.tell(ctx, call{method: http.MethodPut, path: s.path("/services" + segment(name)), json: service, harmless: true})
}

// RemoveService ends a service.
func (s *Sandbox) RemoveService(ctx context.Context, name string) error {
	return s.client.tell(ctx, call{method: http.MethodDelete, path: s.path("/services" + segment(name))})
}
