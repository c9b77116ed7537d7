// Package cli has the commands that call the API: sandbox, deploy, snapshot, template, key, host and env.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/local"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// Commands returns each top-level command.
func Commands() []*cobra.Command {
	sandbox := group("sandbox", "Creates, uses and deletes sandboxes")
	sandbox.Long = "SANDBOX is a name or an ID.\n\n" + serverHelp
	sandbox.AddCommand(createCommand(), listCommand(), getCommand(), deleteCommand(), execCommand(), codeCommand(), shellCommand(), cpCommand(), urlCommand(), shareCommand())
	sandbox.AddCommand(logsCommand(), eventsCommand(), lifecycleCommand(), setTTLCommand(), setPersistentCommand())
	sandbox.AddCommand(forkCommand(), forkTreeCommand(), saveTemplateCommand(), promoteCommand(), snapshotCommand(), exportCommand(), importCommand())
	sandbox.AddCommand(editCommand(), forwardCommand(), scheduleCommand(), upgradeCommand(), releasesCommand())
	sandbox.AddCommand(transitionCommands()...)
	return []*cobra.Command{sandbox, deployCommand(), rollbackCommand(), composeCommand(), snapshotsCommand(), templateCommand(), webhookCommand(), keyCommand(), hostCommand(), envCommand()}
}

const serverHelp = "The server is the one in ROUSE_URL and ROUSE_API_KEY, or else the `rouse up` on this machine."

func group(name, short string) *cobra.Command {
	// Without RunE, cobra takes an unknown subcommand for a success.
	return &cobra.Command{Use: name, Short: short, SuggestionsMinimumDistance: 2, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		} else if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return fmt.Errorf("there is no command %q; did you mean %s?", args[0], strings.Join(near, " or "))
		}
		return fmt.Errorf("there is no command %q; see `%s --help`", args[0], cmd.CommandPath())
	}}
}

// run is one use of a command.
type run struct {
	ctx    context.Context
	client *rouse.Client
	args   []string
	json   bool
}

// sandbox returns the sandbox that the first argument names.
func (r run) sandbox() *rouse.Sandbox { return r.client.Sandbox(r.args[0]) }

// exitCode ends the program with a remote command's code, and no message.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

const (
	// ownFailure is the exit code for our own errors in a command that otherwise exits with a remote command's code.
	ownFailure  = 125
	interrupted = 130
	readerGone  = 141
	passesExit  = "passes-exit"
)

// command returns a command that calls the API. It checks the number of arguments against the usage line, where [NAME] is
// optional and NAME... may repeat.
func command(use, short string, do func(run) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, ValidArgsFunction: completeArguments}
	cmd.Flags().SortFlags = false
	cmd.Run = func(cmd *cobra.Command, args []string) {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		context.AfterFunc(ctx, stop)                            // A second Ctrl-C does not wait.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // Dying of SIGPIPE would leave a remote command running.
		r := run{ctx: ctx, args: args}
		r.json, _ = cmd.Flags().GetBool("json")
		err := countArguments(cmd, len(args))
		if err == nil {
			r.client, err = connect(rouse.Config{OnWarning: warn})
		}
		if err == nil {
			err = do(r)
		}
		if code, ok := errors.AsType[exitCode](err); ok {
			os.Exit(int(code))
		} else if ctx.Err() != nil {
			os.Exit(interrupted)
		} else if _, ofFile := errors.AsType[*os.PathError](err); ofFile && errors.Is(err, syscall.EPIPE) {
			os.Exit(readerGone)
		} else if err != nil {
			fail(cmd, err)
		}
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		fail(cmd, err)
		return err
	})
	return cmd
}

func warn(warning string) { fmt.Fprintln(os.Stderr, "Warning:", plain(warning)) }

func fail(cmd *cobra.Command, err error) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", cmd.CommandPath(), plainLines(explain(err)))
	if cmd.Annotations[passesExit] != "" {
		os.Exit(ownFailure)
	}
	os.Exit(1)
}

// printing returns a command that also takes --json.
func printing(use, short string, do func(run) error) *cobra.Command {
	cmd := command(use, short, do)
	jsonFlag(cmd)
	return cmd
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON, for scripts")
}

func countArguments(cmd *cobra.Command, given int) error {
	words, needed := strings.Fields(cmd.Use)[1:], 0
	for _, word := range words {
		if word[0] != '[' {
			needed++
		}
	}
	if given < needed || given > len(words) && !strings.Contains(cmd.Use, "...") {
		return fmt.Errorf("usage: %s", cmd.UseLine())
	}
	return nil
}

func connect(config rouse.Config) (*rouse.Client, error) {
	server, err := local.Find()
	if err != nil {
		return nil, err
	}
	config.URL, config.APIKey = server.URL, server.Key
	return rouse.New(config)
}

func explain(err error) string {
	refusal, refused := errors.AsType[*rouse.Error](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return err.Error() + "\nStart it with `sudo rouse up`, or correct ROUSE_URL."
	case refused && refusal.Code == "INTERNAL":
		return fmt.Sprintf("%v (request %s)", err, refusal.RequestID)
	}
	return err.Error()
}

func envCommand() *cobra.Command {
	cmd := command("env", "Prints the server's URL and key for a shell, as the SDKs read them", func(run) error {
		server, err := local.Find()
		if err == nil {
			quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
			fmt.Printf("export ROUSE_URL=%s\nexport ROUSE_API_KEY=%s\n", quote(server.URL), quote(server.Key))
		}
		return err
	})
	cmd.Example = `  eval "$(rouse env)"`
	return cmd
}
