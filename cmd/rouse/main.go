// Command rouse is Caddy with its standard modules and commands, the Rouse
// module, and `rouse up`.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/up"
)

func main() {
	caddy.CustomBinaryName = "rouse"
	caddy.CustomLongDescription = `Rouse lets Linux sandboxes sleep when idle and wakes them inside the next request.

  rouse up --demo                  run everything on this machine, with a demo app
  rouse run --config Caddyfile     run only an edge; rouse-hostd runs the sandboxes

The other commands are Caddy's.`

	var options up.Options
	flags := flag.NewFlagSet("up", flag.ExitOnError)
	options.AddFlags(flags)
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "up",
		Usage: "[--dir <folder>] [--listen <address>] [--domain <name>] [--redis <url>] [--demo]",
		Short: "Runs an edge, a host daemon and Redis on this machine",
		Long: `Runs all of Rouse under one folder. It needs root.

The operator's API key comes from ROUSE_API_KEY, or is generated, printed and
kept in the folder. On SIGINT or SIGTERM every running sandbox is hibernated,
and the next start brings them back.`,
		Flags: flags,
		Func: func(parsed caddycmd.Flags) (int, error) {
			err := fmt.Errorf("only flags are taken, not %q", parsed.Arg(0))
			if parsed.NArg() == 0 {
				err = up.Run(options, os.Stdout)
			}
			if err != nil {
				// Caddy would print it as a line of JSON.
				fmt.Fprintln(os.Stderr, "rouse up:", err)
				os.Exit(caddy.ExitCodeFailedStartup)
			}
			return caddy.ExitCodeSuccess, nil
		},
	})
	caddycmd.Main()
}
