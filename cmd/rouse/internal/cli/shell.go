package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

const loginShell = "command -v bash >/dev/null && exec bash -l; exec sh -l"

func shellCommand() *cobra.Command {
	var options rouse.Exec
	cmd := command("shell SANDBOX [COMMAND...]", "Opens a terminal, and exits with its shell's code", func(r run) error {
		words, err := r.words()
		if err != nil {
			return err
		} else if !term.IsTerminal(int(os.Stdin.Fd())) {
			return errors.New("standard input is not a terminal; use `rouse sandbox exec -i`")
		}
		request := rouse.ProcessRequest{Cmd: loginShell, Cwd: options.Cwd, Env: map[string]string{"TERM": cmp.Or(os.Getenv("TERM"), "xterm")}, PTY: new(terminalSize())}
		if len(words) > 0 {
			request.Cmd, request.Command, request.Args = "", words[0], words[1:]
		}
		maps.Copy(request.Env, options.Env)
		return outcome(r.attached(request, "HUP", interact))
	})
	cmd.Long = "Opens a terminal with bash, sh or the command, and exits with its code.\nWhile it is silent the sandbox can sleep, and the next key wakes it."
	commandFlags(cmd, &options)
	return cmd
}

func terminalSize() rouse.Terminal {
	const most = 1000
	cols, rows, _ := term.GetSize(int(os.Stdin.Fd()))
	return rouse.Terminal{Cols: min(cmp.Or(max(cols, 0), 80), most), Rows: min(cmp.Or(max(rows, 0), 24), most)}
}

// interact hands our terminal to the process, Ctrl-C included. Its goroutines end with the program.
func interact(_ context.Context, _ *rouse.Sandbox, _ int, a *rouse.Attachment) (rouse.Exit, error) {
	resized := make(chan os.Signal, 1)
	resized <- syscall.SIGWINCH // The size may have changed during a wake.
	signal.Notify(resized, syscall.SIGWINCH)
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return rouse.Exit{}, err
	}
	defer func() { _ = term.Restore(int(os.Stdin.Fd()), before) }() // It fails only if the terminal has gone.
	// Wait reports a lost connection.
	go func() { _, _ = io.Copy(a, os.Stdin) }()
	go func() {
		for range resized {
			_ = a.Resize(terminalSize())
		}
	}()
	return a.Wait(os.Stdout, os.Stdout)
}
