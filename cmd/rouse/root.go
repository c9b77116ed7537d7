package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
)

// version is set by the Makefile.
var version = "unversioned"

// newRoot lists our commands first, and hands the others to Caddy's own command line.
func newRoot(client, server []*cobra.Command) *cobra.Command {
	caddy.CustomBinaryName, caddy.CustomVersion = "rouse", "Rouse "+version+", on Caddy"
	root := &cobra.Command{
		Use: "rouse", Version: version, SilenceUsage: true,
		Long: "Rouse lets Linux sandboxes sleep when idle and wakes them inside the next request.",
		Example: `  sudo rouse up --demo            run everything on this machine, with a demo app
  rouse deploy FOLDER             run a folder as an app that sleeps
  rouse run --config Caddyfile    run only an edge; rouse-hostd runs the sandboxes`,
	}
	var caddys []*cobra.Command
	for name, command := range caddycmd.Commands() {
		cmd := &cobra.Command{Use: name, Short: command.Short, DisableFlagParsing: true, Run: func(*cobra.Command, []string) { caddycmd.Main() }}
		cmd.SetHelpFunc(func(*cobra.Command, []string) { caddycmd.Main() })
		switch name {
		case "completion":
			continue // Caddy's completion would not know our commands.
		case "upgrade", "add-package", "remove-package":
			cmd.Hidden, cmd.RunE = true, func(*cobra.Command, []string) error {
				return fmt.Errorf("%s would replace this program with a Caddy that has no Rouse; install a newer package, or run `make install`", name)
			}
		}
		caddys = append(caddys, cmd)
	}
	for i, commands := range [][]*cobra.Command{client, server, caddys} {
		title := []string{"Using Rouse:", "Running Rouse:", "Caddy's commands:"}[i]
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	return root
}

// withFlags completes a command whose flags are the standard library's.
func withFlags(cmd *cobra.Command, flags *flag.FlagSet, run func(args []string) error) *cobra.Command {
	cmd.Flags().AddGoFlagSet(flags)
	cmd.Run = func(_ *cobra.Command, args []string) {
		if err := run(args); err != nil {
			fmt.Fprintf(os.Stderr, "rouse %s: %v\n", cmd.Name(), err)
			os.Exit(1)
		}
	}
	return cmd
}
