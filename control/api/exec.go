package api

import (
	"context"
	"net/http"
	"unicode/utf8"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// maxKeptOutput is how much of each stream Redis keeps for a repeat of a run.
const maxKeptOutput = 64 << 10

type resultView struct {
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	sandbox.Exit
	Truncated bool `json:"truncated" doc:"Output stops at 8 MiB for both streams together."`
}

// runRequest is a sandbox.Request and a sandbox.Exec, which share env.
type runRequest struct {
	sandbox.Request
	Cmd            string   `json:"cmd,omitempty" doc:"A line for /bin/sh. Give this or command."`
	Command        string   `json:"command,omitempty" doc:"A program to run with args and no shell."`
	Args           []string `json:"args,omitempty" doc:"The arguments of command."`
	Cwd            string   `json:"cwd,omitempty" doc:"The folder that it starts in. Default: the template's."`
	Stdin          string   `json:"stdin,omitempty" doc:"Its whole input."`
	TimeoutSeconds float64  `json:"timeout_seconds,omitempty" doc:"Kill the command after this long; 0 is never."`
}

type runView struct {
	Sandbox sandboxView `json:"sandbox"`
	Result  resultView  `json:"result"`
}

type chunkEvent struct {
	Chunk string `json:"chunk"`
	Bytes []byte `json:"chunk_base64,omitempty" doc:"The chunk's bytes, if they are not UTF-8."`
}

func addExecRoutes(a *api) {
	const tag = "Commands"
	route(a, operation{id: "exec", pattern: "POST " + sandboxPath + "/exec", tag: tag, access: keysAndTokens, summary: "Run a command to its end"}, exec)
	stream(a, operation{
		id: "exec-stream", pattern: "POST " + sandboxPath + "/exec/stream", tag: tag, access: keysAndTokens, summary: "Run a command and stream its output",
		answers: map[string]any{eventStream: nil}, events: map[string]any{"stdout": chunkEvent{}, "stderr": chunkEvent{}, "exit": sandbox.Exit{}},
		details: "The events are stdout and stderr with {chunk}, then exit with {exit_code, timed_out} or error with {error, code}. " +
			"A chunk never splits a character, and one that is not UTF-8 also has its bytes in chunk_base64.",
	}, execStream)
	route(a, operation{
		id: "run", pattern: "POST /v1/sandboxes/run", tag: tag, status: http.StatusCreated, creates: never, summary: "Create a sandbox and run a command in it",
		details: "The sandbox is kept, unless the answer is an error.",
	}, run)
}

func viewResult(result sandbox.ExecResult) resultView {
	return resultView{string(result.Stdout), string(result.Stderr), result.Exit, result.Truncated}
}

func exec(ctx context.Context, in *withBody[sandbox.Exec]) (*answer[resultView], error) {
	result, err := guestOf(ctx, in.ID).Exec(ctx, in.Body)
	return &answer[resultView]{viewResult(result)}, err
}

func run(ctx context.Context, in *struct{ Body runRequest }) (*answer[runView], error) {
	body := in.Body
	exec := sandbox.Exec{Cmd: body.Cmd, Command: body.Command, Args: body.Args, Cwd: body.Cwd, Stdin: body.Stdin, TimeoutSeconds: body.TimeoutSeconds}
	record, result, err := workspaceOf(ctx).Run(ctx, body.Request, exec)
	if err != nil {
		return nil, err
	}
	view := runView{viewSandbox(ctx, record), viewResult(result)}
	if cut, out := view, view.Result; max(len(out.Stdout), len(out.Stderr)) > maxKeptOutput {
		cut.Result = resultView{out.Stdout[:min(len(out.Stdout), maxKeptOutput)], out.Stderr[:min(len(out.Stderr), maxKeptOutput)], out.Exit, true}
		callOf(ctx).forRepeats = cut
	}
	return &answer[runView]{view}, nil
}

func execStream(w http.ResponseWriter, r *http.Request, in *withBody[sandbox.Exec]) error {
	ctx, cancel := whileAuthorized(r)
	defer cancel()
	return sendEvents(ctx, w, func(e *events) error {
		send := func(stream string, data []byte) {
			if chunk := (chunkEvent{Chunk: string(data)}); len(data) > 0 {
				if !utf8.Valid(data) {
					chunk.Bytes = data
				}
				e.send(stream, chunk)
			}
		}
		// held has, for each stream, the start of a character whose end has yet to come.
		held := map[string][]byte{}
		exit, err := guestOf(ctx, in.ID).StreamExec(ctx, in.Body, func(stream string, data []byte) {
			if stream == "" {
				e.begin()
			}
			data = append(held[stream], data...)
			whole := wholeCharacters(data)
			send(stream, data[:whole])
			held[stream] = data[whole:]
		})
		if err == nil {
			send(sandbox.Stdout, held[sandbox.Stdout])
			send(sandbox.Stderr, held[sandbox.Stderr])
			e.send("exit", exit)
		}
		return err
	})
}

// wholeCharacters returns the length of data, less any incomplete UTF-8 character at its end.
func wholeCharacters(data []byte) int {
	for i := len(data) - 1; i >= max(0, len(data)-utf8.UTFMax); i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return i
		}
	}
	return len(data)
}
