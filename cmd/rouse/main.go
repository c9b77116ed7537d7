// Command rouse is Caddy with its standard modules and commands, the Rouse
// module, `rouse up`, and the commands that call the API.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	_ "github.com/caddyserver/caddy/v2/modules/standard"
	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/certs"
	"github.com/rouse-proxy/rouse/cmd/rouse/internal/cli"
	"github.com/rouse-proxy/rouse/cmd/rouse/internal/kernel"
	"github.com/rouse-proxy/rouse/cmd/rouse/internal/mcpstdio"
	"github.com/rouse-proxy/rouse/cmd/rouse/internal/up"
)

func main() {
	var options up.Options
	upFlags := flag.NewFlagSet("up", flag.ExitOnError)
	options.AddFlags(upFlags)
	upCommand := withFlags(&cobra.Command{
		Use:   "up [--dir <folder>] [--listen <address>] [--domain <name>] [--redis <url>] [--demo]",
		Short: "Runs an edge, a host daemon and Redis on this machine",
		Long: `Runs all of Rouse under one folder. It needs root.

The operator's API key comes from ROUSE_API_KEY, or is generated, printed and
kept in the folder. On SIGINT or SIGTERM every running sandbox is hibernated,
and the next start brings them back.`,
	}, upFlags, func(args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("only flags are taken, not %q", args[0])
		}
		return up.Run(options, os.Stdout)
	})

	doctorCommand := withFlags(&cobra.Command{
		Use:   "doctor [the flags of up]",
		Short: "Checks that this machine can run sandboxes, and says how to fix it",
	}, upFlags, func([]string) error { return up.Doctor(options, os.Stdout) })

	kernelFlags := flag.NewFlagSet("kernel", flag.ExitOnError)
	out := kernelFlags.String("out", "vmlinux", "file to write the kernel to; its modules go in FILE.modules")
	kernelCommand := withFlags(&cobra.Command{
		Use:   "kernel [--out <file>] [<package>...]",
		Short: "Prepares a guest kernel for Firecracker",
		Long: `Extracts an x86-64 kernel, with the drivers that a guest needs, from apt
packages or .deb files. The default is linux-image-cloud-amd64 on Debian, and
linux-image-virtual on Ubuntu. Nothing is installed.`,
	}, kernelFlags, func(packages []string) error {
		err := kernel.Prepare(packages, *out)
		if err == nil {
			fmt.Printf("The kernel is ready. Use it with: rouse up --kernel %s\n", *out)
		}
		return err
	})

	certsFlags := flag.NewFlagSet("certs", flag.ExitOnError)
	authority := certsFlags.String("ca", "rouse-ca", "folder of the cluster's authority, which is made if it is missing")
	days := certsFlags.Int("days", 1825, "how long the certificates last")
	certsCommand := withFlags(&cobra.Command{
		Use:   "certs " + certs.Usage,
		Short: "Makes the certificates for mutual TLS between edges and hosts",
		Long: `Writes a key, a certificate and the authority's certificate into each folder.
Copy one folder to each machine, and name it in an edge's cluster_tls or in
rouse-hostd's --tls. The authority's own folder belongs on none of them.`,
	}, certsFlags, func(args []string) error { return certs.Run(args, *authority, *days, os.Stdout) })

	mcpCommand := withFlags(&cobra.Command{
		Use:   "mcp",
		Short: "Serves sandboxes to an AI agent, as MCP tools over standard input and output",
		Long: `An MCP client starts this command. Give it the configuration

  {"mcpServers": {"rouse": {"command": "rouse", "args": ["mcp"]}}}

The server is the one in ROUSE_URL and ROUSE_API_KEY, or else the ` + "`rouse up`" + ` on
this machine. It also serves the same tools over HTTP, at /mcp.`,
		Args: cobra.NoArgs,
	}, flag.NewFlagSet("mcp", flag.ExitOnError), func([]string) error { return mcpstdio.Run(context.Background(), version) })

	if newRoot(append(cli.Commands(), mcpCommand), append(backupCommands(), upCommand, doctorCommand, kernelCommand, certsCommand)).Execute() != nil {
		os.Exit(1)
	}
}
