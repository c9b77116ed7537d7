package mcptools

import (
	"context"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	// defaultTimeout is under the 60 seconds after which many clients give up, so that the model still gets the output.
	defaultTimeout, maxTimeout = 50, 3600
	// grace is how much longer than its timeout a run may take, for a wake before it and a sync after it.
	grace = time.Minute
)

// withGrace ends a run that its guest has failed to end at its timeout.
func withGrace(ctx context.Context, seconds int, run func(context.Context) error) error {
	late := sandbox.Errorf(sandbox.CodeBadGateway, "the sandbox did not answer after the timeout")
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(seconds)*time.Second+grace, late)
	defer cancel()
	err := run(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

type commandInput struct {
	actor
	Command        string            `json:"command" jsonschema:"A line or a script for /bin/sh."`
	Cwd            string            `json:"cwd,omitempty" jsonschema:"The folder to run in. Default: /home/user, if the sandbox has that user."`
	Env            map[string]string `json:"env,omitempty" jsonschema:"Environment variables for this command."`
	Stdin          string            `json:"stdin,omitempty" jsonschema:"The command's input."`
	TimeoutSeconds int               `json:"timeout_seconds,omitempty" jsonschema:"Kill the command after this long. Default: 50; at most 3600."`
}

func addCommandTool(s *Server) {
	add(s, tool{
		name: "run_command", title: "Run a command", effect: runs,
		description: "Run a shell command in a sandbox, and return its stdout, stderr and exit code. Each call has a new shell with no terminal. " +
			"Of a stream over 16 KiB you get the start and the end. Start a server or a long job in the background, as in `nohup npm start >/tmp/app.log 2>&1 &`; " +
			"it runs while the sandbox is awake.",
	}, runCommand)
}

func runCommand(ctx context.Context, c *call, in commandInput) error {
	seconds, err := bounded("timeout_seconds", in.TimeoutSeconds, defaultTimeout, maxTimeout)
	if err != nil {
		return err
	}
	exec := sandbox.Exec{Cmd: in.Command, Env: in.Env, Stdin: in.Stdin, TimeoutSeconds: float64(seconds)}
	if exec.User, exec.Cwd, err = in.locate(ctx, c, in.Cwd); err != nil {
		return err
	}
	var stdout, stderr clip
	var exit *sandbox.Exit
	err = withGrace(ctx, seconds, func(ctx context.Context) (err error) {
		exit, err = c.session.Guest(in.Sandbox).StreamExec(ctx, exec, func(stream string, data []byte) {
			if stream == sandbox.Stderr {
				stderr.add(data)
			} else {
				stdout.add(data)
			}
		})
		return err
	})
	const rest = "For all of it, send the command's output to a file, and use read_file or grep on that."
	c.sayOutput(sandbox.Stdout, &stdout, rest)
	c.sayOutput(sandbox.Stderr, &stderr, rest)
	switch {
	case err != nil:
		return err
	case exit.TimedOut:
		c.fail("The command was killed at its timeout of %d seconds. Raise timeout_seconds, or run it in the background.", seconds)
	case exit.OutOfMemory:
		c.fail("exit code %d\nThe sandbox ran out of memory. Use less, or create a sandbox with a higher memory_mb.", exit.ExitCode)
	case exit.ExitCode != 0:
		c.fail("exit code %d", exit.ExitCode)
	default:
		c.say("exit code 0")
	}
	return nil
}
