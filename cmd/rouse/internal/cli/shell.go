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

// loginShell starts the user's own shell, or else bash or sh. It reads the profiles as a login does. /etc/profile replaces
// PATH, so the image's PATH is put back in front afterwards, where tools such as those in /opt/venv/bin are found.
const loginShell = `shell=
while IFS=: read -r name _ uid _ _ _ listed; do
	if [ "$name" = "${USER-}" ] || { [ -z "${USER-}" ] && [ "$uid" = 0 ] && [ "$HOME" != / ]; }; then shell=$listed; break; fi
done 2>/dev/null </etc/passwd
case $shell in */nologin | */false | /bin/sh | "") shell=$(command -v bash || echo /bin/sh) ;; esac
[ -x "$shell" ] || shell=/bin/sh
export SHELL="$shell"
case $shell in */bash) login=$shell ;; *) login=/bin/sh ;; esac
exec "$login" -l -c 'PATH=$1${PATH:+:$PATH}; export PATH; exec "$SHELL" -i' "$login" "$PATH"`

func shellCommand() *cobra.Command {
	var options rouse.Exec
	cmd := command("shell SANDBOX [COMMAND...]", "Opens a terminal, and exits with its shell's code", func(r run) error {
		words, err := r.words()
		if err != nil {
			return err
		} else if !term.IsTerminal(int(os.Stdin.Fd())) {
			return errors.New("standard input is not a terminal; use `rouse sandbox exec -i`")
		}
		request := rouse.ProcessRequest{Cmd: loginShell, Cwd: options.Cwd, User: options.User, Service: options.Service, Env: map[string]string{"TERM": cmp.Or(os.Getenv("TERM"), "xterm")}, PTY: new(terminalSize())}
		if len(words) > 0 {
			request.Cmd, request.Command, request.Args = "", words[0], words[1:]
		}
		maps.Copy(request.Env, options.Env)
		return outcome(r.attached(request, "HUP", interact))
	})
	cmd.Long = "Opens a terminal with the user's shell or the command, and exits with its code.\nWhile it is silent the sandbox can sleep, and the next key wakes it."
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
