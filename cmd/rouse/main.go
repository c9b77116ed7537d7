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

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/certs"
	"github.com/rouse-proxy/rouse/cmd/rouse/internal/kernel"
	"github.com/rouse-proxy/rouse/cmd/rouse/internal/templates"
	"github.com/rouse-proxy/rouse/cmd/rouse/internal/up"
)

func main() {
	caddy.CustomBinaryName = "rouse"
	caddy.CustomLongDescription = `Rouse lets Linux sandboxes sleep when idle and wakes them inside the next request.

  rouse up --demo                  run everything on this machine, with a demo app
  rouse run --config Caddyfile     run only an edge; rouse-hostd runs the sandboxes

The other commands are Caddy's.`

	var options up.Options
	upFlags := flag.NewFlagSet("up", flag.ExitOnError)
	options.AddFlags(upFlags)
	register(caddycmd.Command{
		Name:  "up",
		Usage: "[--dir <folder>] [--listen <address>] [--domain <name>] [--redis <url>] [--demo]",
		Short: "Runs an edge, a host daemon and Redis on this machine",
		Long: `Runs all of Rouse under one folder. It needs root.

The operator's API key comes from ROUSE_API_KEY, or is generated, printed and
kept in the folder. On SIGINT or SIGTERM every running sandbox is hibernated,
and the next start brings them back.`,
		Flags: upFlags,
	}, func(args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("only flags are taken, not %q", args[0])
		}
		return up.Run(options, os.Stdout)
	})

	register(caddycmd.Command{
		Name:  "doctor",
		Usage: "[the flags of up]",
		Short: "Checks that this machine can run sandboxes, and says how to fix it",
		Flags: upFlags,
	}, func([]string) error { return up.Doctor(options, os.Stdout) })

	templateFlags := flag.NewFlagSet("template", flag.ExitOnError)
	shared := templateFlags.Bool("shared", false, "add the template for all workspaces; needs an operator's key")
	register(caddycmd.Command{
		Name:  "template",
		Usage: templates.Usage,
		Short: "Lists, adds and removes templates",
		Long: `Manages the templates of the Rouse at ROUSE_URL (default http://127.0.0.1:8080),
with the key in ROUSE_API_KEY.

A source is an image reference, a "docker save" archive, an OCI layout as a
folder or an archive, or a tar file of a root filesystem.`,
		Flags: templateFlags,
	}, func(args []string) error { return templates.Run(args, *shared) })

	kernelFlags := flag.NewFlagSet("kernel", flag.ExitOnError)
	out := kernelFlags.String("out", "vmlinux", "file to write the kernel to; its modules go in FILE.modules")
	register(caddycmd.Command{
		Name:  "kernel",
		Usage: "[--out <file>] [<package>...]",
		Short: "Prepares a guest kernel for Firecracker",
		Long: `Extracts an x86-64 kernel, with the drivers that a guest needs, from apt
packages or .deb files. The default is ` + kernel.DefaultPackage + `. Nothing is installed.`,
		Flags: kernelFlags,
	}, func(packages []string) error {
		if len(packages) == 0 {
			packages = []string{kernel.DefaultPackage}
		}
		err := kernel.Prepare(packages, *out)
		if err == nil {
			fmt.Printf("The kernel is ready. Use it with: rouse up --kernel %s\n", *out)
		}
		return err
	})

	certsFlags := flag.NewFlagSet("certs", flag.ExitOnError)
	authority := certsFlags.String("ca", "rouse-ca", "folder of the cluster's authority, which is made if it is missing")
	days := certsFlags.Int("days", 1825, "how long the certificates last")
	register(caddycmd.Command{
		Name:  "certs",
		Usage: certs.Usage,
		Short: "Makes the certificates for mutual TLS between edges and hosts",
		Long: `Writes a key, a certificate and the authority's certificate into each folder.
Copy one folder to each machine, and name it in an edge's cluster_tls or in
rouse-hostd's --tls. The authority's own folder belongs on none of them.`,
		Flags: certsFlags,
	}, func(args []string) error { return certs.Run(args, *authority, *days, os.Stdout) })
	caddycmd.Main()
}

// register adds a command whose error is printed as text. Caddy would print it as a line of JSON.
func register(command caddycmd.Command, run func(args []string) error) {
	command.Func = func(flags caddycmd.Flags) (int, error) {
		if err := run(flags.Args()); err != nil {
			fmt.Fprintf(os.Stderr, "rouse %s: %v\n", command.Name, err)
			os.Exit(caddy.ExitCodeFailedStartup)
		}
		return caddy.ExitCodeSuccess, nil
	}
	caddycmd.RegisterCommand(command)
}
