package session

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/kernels"
)

// Interpreter is the code contexts of one sandbox.
type Interpreter struct{ guest Guest }

// Interpreter returns the guest's code contexts.
func (g Guest) Interpreter() Interpreter { return Interpreter{g} }

// Run runs code to its end, and passes on what it produces. If ctx ends, the code is interrupted and its context keeps its variables.
// The execution count comes first, as the code starts, and an error of the code comes last. A timeout and a dead kernel are such errors.
func (i Interpreter) Run(ctx context.Context, run sandbox.CodeRun, send func(sandbox.CodeOutput)) error {
	if err := run.Check(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	large := largeMessage{session: i.guest.session, giveUp: func() { cancel(cutShort(nil)) }}
	defer large.release()
	answer := kernels.Answer{Receive: func(message kernels.Message) {
		if large.arrived(); message.CodeOutput != (sandbox.CodeOutput{}) {
			send(message.CodeOutput)
		}
		large.release()
	}}
	exit, err := i.guest.StreamExec(ctx, kernels.Request{Action: kernels.Run, CodeRun: run}.Command(), func(stream string, data []byte) {
		if ctx.Err() != nil {
			return
		}
		err := answer.Add(stream, data)
		if err == nil && answer.Pending() > smallAnswer {
			err = large.reserve(ctx)
		}
		if err != nil {
			cancel(err)
		}
	})
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	return answer.Finish(*exit)
}

// largeMessage holds a share of the edge's budget while one large message of a stream arrives and is passed on.
type largeMessage struct {
	session *Session
	// giveUp is called if the guest is too slow to send the rest.
	giveUp func()
	share  share
	limit  *time.Timer
}

func (m *largeMessage) reserve(ctx context.Context) (err error) {
	if m.share.bytes == 0 {
		m.share, err = m.session.edge.budget.take(ctx, m.session.key.Workspace, decodingCost)
		m.limit = time.AfterFunc(arrivalLimit, m.giveUp)
	}
	return err
}

func (m *largeMessage) arrived() {
	if m.limit != nil {
		m.limit.Stop()
	}
}

func (m *largeMessage) release() {
	m.arrived()
	m.share.shrinkTo(0)
}

// RunToEnd is Run with the output collected, up to a limit.
func (i Interpreter) RunToEnd(ctx context.Context, run sandbox.CodeRun) (sandbox.CodeExecution, error) {
	execution := sandbox.CodeExecution{Results: []sandbox.CodeResult{}}
	if err := run.Check(); err != nil {
		return execution, err
	}
	var stdout, stderr strings.Builder
	err := i.ask(ctx, kernels.Request{Action: kernels.Run, CodeRun: run, Whole: true}, func(message kernels.Message) {
		stdout.WriteString(message.Stdout)
		stderr.WriteString(message.Stderr)
		if message.Result != nil && len(execution.Results) < kernels.MaxResults {
			execution.Results = append(execution.Results, *message.Result)
		}
		execution.Error = cmp.Or(message.Error, execution.Error)
		execution.ExecutionCount = cmp.Or(message.ExecutionCount, execution.ExecutionCount)
		execution.Truncated = message.Truncated
	})
	execution.Stdout, execution.Stderr = stdout.String(), stderr.String()
	return execution, err
}

// ask makes a request whose answer is held whole, as a buffered command's is.
func (i Interpreter) ask(ctx context.Context, request kernels.Request, receive func(kernels.Message)) error {
	result, err := i.guest.Exec(ctx, request.Command())
	if err != nil {
		return err
	}
	answer := kernels.Answer{Receive: receive}
	return cmp.Or(answer.Add(sandbox.Stdout, result.Stdout), answer.Add(sandbox.Stderr, result.Stderr), answer.Finish(result.Exit))
}

func (i Interpreter) askForContexts(ctx context.Context, request kernels.Request) (contexts []sandbox.CodeContext, err error) {
	err = i.ask(ctx, request, func(message kernels.Message) {
		if message.Context != nil && len(contexts) < kernels.MaxResults {
			contexts = append(contexts, *message.Context)
		}
	})
	return contexts, err
}

// Create starts a context.
func (i Interpreter) Create(ctx context.Context, request sandbox.CodeContextRequest) (sandbox.CodeContext, error) {
	if err := request.Check(); err != nil {
		return sandbox.CodeContext{}, err
	}
	made, err := i.askForContexts(ctx, kernels.Request{Action: kernels.Create, CodeRun: sandbox.CodeRun{Language: request.Language}, Cwd: request.Cwd, User: request.User})
	if err != nil || len(made) == 0 {
		return sandbox.CodeContext{}, cmp.Or(err, cutShort(nil))
	}
	return made[0], nil
}

// List returns the contexts. A language's default context has the language's name as its ID.
func (i Interpreter) List(ctx context.Context) ([]sandbox.CodeContext, error) {
	return i.askForContexts(ctx, kernels.Request{Action: kernels.List})
}

// Restart gives a context a new kernel, with no variables.
func (i Interpreter) Restart(ctx context.Context, id string) error {
	return i.change(ctx, kernels.Restart, id)
}

// Remove ends a context. A default context only loses its kernel, and gets a new one at its next run.
func (i Interpreter) Remove(ctx context.Context, id string) error {
	return i.change(ctx, kernels.Remove, id)
}

func (i Interpreter) change(ctx context.Context, action kernels.Action, id string) error {
	if id == "" {
		return sandbox.Invalid("context", "is required")
	}
	_, err := i.askForContexts(ctx, kernels.Request{Action: action, CodeRun: sandbox.CodeRun{Context: id}})
	return err
}
