package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// commandFlags adds the flags of exec and shell. Whatever follows the sandbox's name belongs to the remote command.
func commandFlags(cmd *cobra.Command, command *rouse.Exec) {
	cmd.Annotations = map[string]string{passesExit: "yes"}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVarP(&command.Cwd, "cwd", "w", "", "the folder to run it in")
	userFlag(cmd.Flags(), &command.User, "run it as this user")
	pairsFlag(cmd.Flags(), &command.Env, "env", "e", "an environment variable")
	serviceFlag(cmd.Flags(), &command.Service)
}

// words returns the remote command. One word is a line for the shell.
func (r run) words() ([]string, error) {
	words := r.args[1:]
	if len(words) > 0 && words[0] == "--" {
		words = words[1:]
	} else if len(words) > 0 && len(words[0]) > 1 && words[0][0] == '-' {
		return nil, fmt.Errorf("put %s before the sandbox's name", words[0])
	}
	if len(words) == 1 {
		words = []string{"/bin/sh", "-c", words[0]}
	}
	return words, nil
}

func execCommand() *cobra.Command {
	var command rouse.Exec
	var timeout *int
	var input bool
	cmd := printing("exec SANDBOX COMMAND...", "Runs a command, and exits with its code", func(r run) (err error) {
		words, err := r.words()
		if err != nil {
			return err
		} else if len(words) == 0 {
			return fmt.Errorf("give a command after %s", r.args[0])
		}
		if command.Command, command.Args = words[0], words[1:]; timeout != nil {
			command.TimeoutSeconds = new(float64(*timeout))
		}
		var exit rouse.Exit
		switch {
		case r.json:
			var result rouse.Result
			if result, err = r.sandbox().Exec(r.ctx, command); err == nil {
				exit.ExitCode, err = result.ExitCode, r.show(result)
			}
		case input:
			exit, err = r.pipe(command)
		default:
			exit, err = r.sandbox().Stream(r.ctx, command, os.Stdout, os.Stderr)
		}
		return outcome(exit, err)
	})
	cmd.Long = "Runs a command, and exits with its code, or with 125 if Rouse fails.\nOne word is a line for /bin/sh. Flags go before the sandbox's name."
	cmd.Example = "  rouse sandbox exec site 'ls /home | wc -l'\n  tar c src | rouse sandbox exec -i site tar x -C /home"
	commandFlags(cmd, &command)
	cmd.Flags().BoolVarP(&input, "stdin", "i", false, "pass on standard input")
	optional(cmd.Flags(), &timeout, "timeout", "time", parseSeconds, "kill it after this long")
	cmd.MarkFlagsMutuallyExclusive("json", "stdin")
	return cmd
}

func outcome(exit rouse.Exit, err error) error {
	switch {
	case err != nil:
		return err
	case exit.TimedOut:
		fmt.Fprintln(os.Stderr, "rouse: the command ran out of time")
	case valueOf(exit.OutOfMemory):
		fmt.Fprintln(os.Stderr, "rouse: the sandbox ran out of memory")
	}
	return exitCode(exit.ExitCode)
}

// pipe runs a command with our standard input.
func (r run) pipe(command rouse.Exec) (rouse.Exit, error) {
	// The command first waits for one empty line. Otherwise it could write more output than the agent
	// keeps before we have attached.
	args := append([]string{"-c", `read -r _ && exec "$@"`, "sh", command.Command}, command.Args...)
	request := rouse.ProcessRequest{Command: "/bin/sh", Args: args, Cwd: command.Cwd, Env: command.Env, User: command.User, Service: command.Service, TimeoutSeconds: command.TimeoutSeconds}
	return r.attached(request, "KILL", func(ctx context.Context, s *rouse.Sandbox, pid int, a *rouse.Attachment) (rouse.Exit, error) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(ctx, func() { _ = a.Close() })()
		go func() {
			_, _ = a.Write([]byte("\n")) // Wait reports a lost connection, as below.
			if _, err := io.Copy(ignoringErrors{a}, os.Stdin); err != nil {
				cancel(err) // The command must not take half of its input for the whole.
				return
			}
			_ = a.EndInput()
		}()
		// A host of the first release would put a silent process to sleep, and nothing would wake it, so poll the
		// process to keep the sandbox awake.
		go func() {
			for ctx.Err() == nil {
				time.Sleep(500 * time.Millisecond) // The shortest idle timeout is a second.
				_, _ = s.Process(ctx, pid)
			}
		}()
		exit, err := a.Wait(os.Stdout, os.Stderr)
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		} else if err == nil && a.Missed > 0 {
			err = fmt.Errorf("%d bytes of output were lost, because they were not read within 10 seconds", a.Missed)
		}
		return exit, err
	})
}

type ignoringErrors struct{ to io.Writer }

func (w ignoringErrors) Write(data []byte) (int, error) {
	_, _ = w.to.Write(data)
	return len(data), nil
}

// attached starts a process, attaches to it and calls use. If that fails, it sends the process the given signal.
func (r run) attached(request rouse.ProcessRequest, signal string, use func(context.Context, *rouse.Sandbox, int, *rouse.Attachment) (rouse.Exit, error)) (exit rouse.Exit, _ error) {
	s := r.sandbox()
	process, err := s.Start(r.ctx, request)
	if err != nil {
		return exit, err
	}
	a, err := s.Attach(r.ctx, process.PID, 0)
	if err == nil {
		defer a.Close()
		exit, err = use(r.ctx, s, process.PID, a)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), 30*time.Second)
		defer cancel()
		// The state is checked first, because Kill would wake a sandbox that somebody has just stopped.
		if info, err := s.Info(ctx); err == nil && info.State != "stopped" {
			_ = s.Kill(ctx, process.PID, signal)
		}
	}
	return exit, err
}
