package rouse

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"
)

// RunCode runs Python or JavaScript to its end, in a context that keeps its variables. An exception in the code is no error,
// and is in the execution's Error.
func (s *Sandbox) RunCode(ctx context.Context, run CodeRun) (CodeExecution, error) {
	return ask[CodeExecution](ctx, s.client, call{method: http.MethodPost, path: s.path("/code"), json: run})
}

// StreamCode runs code, copies its output as it comes, and passes each result to show. It returns the code's exception, if
// there is one. The code is interrupted if ctx ends, or a write or show fails.
func (s *Sandbox) StreamCode(ctx context.Context, run CodeRun, stdout, stderr io.Writer, show func(CodeResult) error) (exception *CodeError, _ error) {
	messages, err := s.client.open(ctx, call{method: http.MethodPost, path: s.path("/code/stream"), json: run})
	if err != nil {
		return nil, err
	}
	for m, err := range messages {
		switch m.name {
		case "stdout":
			err = writeChunk(stdout, m.data)
		case "stderr":
			err = writeChunk(stderr, m.data)
		case "result":
			var result CodeResult
			if err = json.Unmarshal(m.data, &result); err == nil {
				err = show(result)
			}
		case "exception":
			err = json.Unmarshal(m.data, &exception)
		case "end":
			return exception, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, disconnected(io.ErrUnexpectedEOF)
}

// CreateCodeContext starts a context with variables of its own.
func (s *Sandbox) CreateCodeContext(ctx context.Context, request CodeContextRequest) (CodeContext, error) {
	request.User = cmp.Or(request.User, s.user)
	return ask[CodeContext](ctx, s.client, call{method: http.MethodPost, path: s.path("/code/contexts"), json: request, creates: true})
}

// CodeContexts yields the contexts. A language's default context has the language's name as its ID.
func (s *Sandbox) CodeContexts(ctx context.Context) iter.Seq2[CodeContext, error] {
	return pages[CodeContext](ctx, s.client, s.path("/code/contexts"), nil)
}

// RestartCodeContext ends the code that a context is running, and clears its variables.
func (s *Sandbox) RestartCodeContext(ctx context.Context, id string) error {
	return s.client.tell(ctx, call{method: http.MethodPost, path: s.path("/code/contexts" + segment(id) + "/restart")})
}

// RemoveCodeContext ends a context.
func (s *Sandbox) RemoveCodeContext(ctx context.Context, id string) error {
	return s.client.tell(ctx, call{method: http.MethodDelete, path: s.path("/code/contexts" + segment(id))})
}
