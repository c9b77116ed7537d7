package mcptools

import (
	"cmp"
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// effect is the most that a tool can do. Clients use it to decide when to ask their user.
type effect int

const (
	reads    effect = iota
	adds            // it changes or makes something, and nothing is lost
	destroys        // it can replace or remove something
	runs            // it can do anything, in the sandbox and on the network
)

// tool describes a tool to a model.
type tool struct {
	name, title, description string
	effect                   effect
	// idempotent means that a repeat of a call has no further effect.
	idempotent bool
}

// call is one use of a tool.
type call struct {
	Caller
	answer
	session   *session.Session
	workspace session.Workspace
}

// target is the argument that every tool for one sandbox has.
type target struct {
	Sandbox string `json:"sandbox" jsonschema:"The sandbox's id or name."`
}

// add declares a tool, whose arguments are the fields of In. What serve has answered before an error is kept.
func add[In any](s *Server, t tool, serve func(context.Context, *call, In) error) {
	hints := &mcp.ToolAnnotations{
		Title: t.title, ReadOnlyHint: t.effect == reads, DestructiveHint: new(t.effect >= destroys), IdempotentHint: t.idempotent, OpenWorldHint: new(t.effect == runs),
	}
	mcp.AddTool(s.tools, &mcp.Tool{Name: t.name, Title: t.title, Description: t.description, Annotations: hints},
		func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
			// The HTTP request's context ends when the client hangs up. The SDK's own does not, in most versions of the protocol.
			from := ctx.Value(exchangeKey{}).(exchange)
			ctx, c := from.request, &call{Caller: from.Caller}
			if err := s.within(ctx, t.name, c, func(ctx context.Context) error { return serve(ctx, c, in) }); err != nil {
				problem := sandbox.ProblemFor(err, c.RequestID)
				if ctx.Err() == nil && (problem.Code == sandbox.CodeInternal || errors.Unwrap(err) != nil) {
					s.logger.Error("an MCP call failed", "request_id", c.RequestID, "tool", t.name, "error", err)
				}
				c.fail("%s", explain(problem))
			}
			return c.result(), nil, nil
		})
}

// within runs fn in a session of the caller's, and ends it early if the caller's key is revoked.
func (s *Server) within(ctx context.Context, operation string, c *call, fn func(context.Context) error) (err error) {
	warn := func(text string) { c.say("Warning: %s", text) }
	if c.session, err = s.sessions.Open(ctx, session.Call{Secret: c.Secret, Operation: operation, Warn: warn}); err != nil {
		return err
	}
	defer c.session.Close()
	if c.workspace, err = c.session.Workspace(); err != nil {
		return err
	}
	ctx, cancel := c.session.WhileAuthorized(ctx)
	defer cancel()
	if err = fn(ctx); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// bounded returns a number that a model has given, or its default if it has given none.
func bounded(field string, given, byDefault, most int) (int, error) {
	if given < 0 || given > most {
		return 0, sandbox.Invalid(field, "must be between 1 and %d, not %d", most, given)
	}
	return cmp.Or(given, byDefault), nil
}

// remedies say what a model can do about an error with the tools that it has.
var remedies = map[sandbox.Code]string{
	sandbox.CodeNotFound:     "It may have been deleted. Call list_sandboxes, or create_sandbox for a new one.",
	sandbox.CodeFileNotFound: "Call list_files to see what is there.",
	sandbox.CodeNameTaken:    "Use that sandbox, or choose another name.",
	sandbox.CodeNotRunning:   "No tool resumes it. Ask the user to run `rouse sandbox resume`, or call fork_sandbox for a running copy.",
	sandbox.CodeQuota:        "Delete a sandbox that you created and no longer need, or ask the user for a higher quota.",
	sandbox.CodeHostFull:     "Calling sleep_sandbox on a sandbox that you are not using frees its memory.",
}

func explain(problem sandbox.Problem) string {
	text := "Error " + string(problem.Code) + ": " + problem.Detail
	if remedy := remedies[problem.Code]; remedy != "" {
		text += "\n" + remedy
	}
	if problem.Retryable {
		text += "\nThe call had no effect, and may succeed if you try it again shortly."
	} else if problem.Code == sandbox.CodeInternal {
		text += "\nThe request's ID is " + problem.RequestID + "."
	}
	return text
}
