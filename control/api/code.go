package api

import (
	"context"
	"net/http"

	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

type contextInput struct {
	ID      string `path:"id" doc:"The sandbox's ID or name."`
	Context string `path:"context_id" doc:"A language's default context has the language's name as its ID."`
}

type codeEnd struct {
	ExecutionCount int `json:"execution_count" doc:"The run's number in its context, or 0 if it did not start."`
}

func interpreterOf(ctx context.Context, ref string) session.Interpreter {
	return guestOf(ctx, ref).Interpreter()
}

func addCodeRoutes(a *api) {
	const tag, path, contexts = "Code", sandboxPath + "/code", sandboxPath + "/code/contexts"
	route(a, operation{
		id: "run-code", pattern: "POST " + path, tag: tag, access: keysAndTokens, summary: "Run Python or JavaScript to its end, in a context that keeps its variables",
		details: "An exception, a timeout and a dead kernel are a success with error set.",
	}, func(ctx context.Context, in *withBody[sandbox.CodeRun]) (*answer[sandbox.CodeExecution], error) {
		return answerWith(interpreterOf(ctx, in.ID).RunToEnd(ctx, in.Body))
	})
	stream(a, operation{
		id: "run-code-stream", pattern: "POST " + path + "/stream", tag: tag, access: keysAndTokens, summary: "Run code and stream its output",
		answers: map[string]any{eventStream: nil},
		events:  map[string]any{"stdout": chunkEvent{}, "stderr": chunkEvent{}, "result": sandbox.CodeResult{}, "exception": sandbox.CodeError{}, "end": codeEnd{}},
		details: "The events are stdout and stderr with {chunk}, result, and at most one exception; then end, or error with {error, code}. Hanging up interrupts the code.",
	}, codeStream)
	route(a, operation{id: "create-code-context", pattern: "POST " + contexts, tag: tag, access: keysAndTokens, status: http.StatusCreated, creates: never, summary: "Start a context with variables of its own"}, createContext)
	route(a, operation{id: "list-code-contexts", pattern: "GET " + contexts, tag: tag, access: keysAndTokens, summary: "List the contexts, with each language's default"},
		func(ctx context.Context, in *byID) (*answer[page[sandbox.CodeContext]], error) {
			all, err := interpreterOf(ctx, in.ID).List(ctx)
			return pageOf(all, ""), err
		})
	route(a, operation{id: "restart-code-context", pattern: "POST " + contexts + "/{context_id}/restart", tag: tag, access: keysAndTokens, status: http.StatusNoContent, summary: "End a context's code, and clear its variables"},
		func(ctx context.Context, in *contextInput) (*struct{}, error) {
			return nil, interpreterOf(ctx, in.ID).Restart(ctx, in.Context)
		})
	route(a, operation{id: "remove-code-context", pattern: "DELETE " + contexts + "/{context_id}", tag: tag, access: keysAndTokens, status: http.StatusNoContent, summary: "End a context"}, removeContext)
	addPandaStackRoutes(a)
}

func createContext(ctx context.Context, in *withBody[sandbox.CodeContextRequest]) (*answer[sandbox.CodeContext], error) {
	return answerWith(interpreterOf(ctx, in.ID).Create(ctx, in.Body))
}

func removeContext(ctx context.Context, in *contextInput) (*struct{}, error) {
	return nil, interpreterOf(ctx, in.ID).Remove(ctx, in.Context)
}

func codeStream(w http.ResponseWriter, r *http.Request, in *withBody[sandbox.CodeRun]) error {
	ctx, cancel := whileAuthorized(r)
	defer cancel()
	return sendEvents(ctx, w, func(e *events) error {
		var end codeEnd
		err := interpreterOf(ctx, in.ID).Run(ctx, in.Body, func(output sandbox.CodeOutput) {
			switch {
			case output.Stdout != "":
				e.send(sandbox.Stdout, chunkEvent{Chunk: output.Stdout})
			case output.Stderr != "":
				e.send(sandbox.Stderr, chunkEvent{Chunk: output.Stderr})
			case output.Result != nil:
				e.send("result", output.Result)
			case output.Error != nil:
				e.send("exception", output.Error)
			default:
				end.ExecutionCount = output.ExecutionCount
				e.begin()
			}
		})
		if err == nil {
			e.send("end", end)
		}
		return err
	})
}
