package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/deploy"
)

func deployCommand() *cobra.Command {
	var o deploy.Options
	cmd := printing("deploy FOLDER", "Runs a folder as an app that sleeps, and prints its URL", func(r run) error {
		o.Folder = r.args[0]
		app, err := deploy.Run(r.ctx, r.client, o, os.Stderr)
		if err != nil {
			return err
		} else if app.Private {
			fmt.Fprintf(os.Stderr, "The app is private. For a link: rouse sandbox share %s %d\n", app.Name, app.Port)
		}
		return r.say(app, "%s", app.URL)
	})
	cmd.Long = `Copies a folder to /app in a persistent sandbox, and keeps a command running there.

Run again, it sends what has changed, builds it beside the running release, and holds
requests while it switches. If the new release does not get ready, the old one serves on.
It keeps the URL and the files that the app has written. Flags that are left out stay as
they were, apart from --build. It leaves out .git, and what .rouseignore lists or, without that file,
.dockerignore. In both, .env is only the one at the top, and **/.env is any.

` + serverHelp
	cmd.Example = `  rouse deploy ./site --cmd 'httpd -f -p 8000' --port 8000`
	flags := cmd.Flags()
	flags.StringVar(&o.Cmd, "cmd", "", "the shell line that runs the app in the foreground")
	flags.IntVar(&o.Port, "port", 0, "the port that it listens on, which it also gets as $PORT")
	flags.StringVar(&o.Sandbox.Name, "name", "", "the sandbox's name (default the folder's)")
	flags.StringVar(&o.Build, "build", "", "a shell line to run before the app starts, such as npm ci")
	optional(flags, &o.Private, "private", "bool", parseBool, "make the app need a share link")
	machineFlags(flags, &o.Sandbox)
	idleFlag(flags, &o.Sandbox.IdleTimeoutSeconds)
	flags.BoolVar(&o.Force, "force", false, "replace files that have changed both here and in the sandbox")
	flags.BoolVar(&o.All, "all", false, "send every file, over whatever the sandbox has")
	flags.BoolVar(&o.Upgrade, "upgrade", false, "give an app that exists this template and size; another template keeps only /app and the volumes")
	waitFlag(flags, &o.WaitSeconds)
	flags.StringVar(&o.ReadyPath, "ready-path", "", "a path that must have a status below 400 before the app gets requests")
	subdomainFlag(flags, &o.Subdomain)
	flags.StringVar(&o.Sandbox.Network, "network", "", "the private network to join, or none")
	optional(flags, &o.Sandbox.DeleteAfterSeconds, "delete-after", "time", parseSeconds, "delete it after this long with no visit; 0 is never")
	pairsFlag(flags, &o.Sandbox.Metadata, "metadata", "m", "a label for the release and the sandbox, such as its commit")
	return cmd
}
