package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/compose"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func composeCommand() *cobra.Command {
	var source compose.Source
	cmd := group("compose", "Runs a Compose file as sandboxes that sleep")
	cmd.Long = "Each service is a sandbox named PROJECT-SERVICE, in the private network PROJECT.\n\n" + serverHelp
	flags := cmd.PersistentFlags()
	flags.StringArrayVarP(&source.Files, "file", "f", nil, "a Compose `file` (default compose.yaml); may be repeated")
	flags.StringVarP(&source.Name, "project-name", "p", "", "the project's `name` (default the file's name key, or its folder's name)")
	flags.StringArrayVar(&source.EnvFiles, "env-file", nil, "a `file` with values for the Compose file's variables (default .env); may be repeated")
	flags.StringArrayVar(&source.Profiles, "profile", nil, "also run the services of the profile with this `name`; may be repeated")
	cmd.AddCommand(composeUpCommand(&source), composeDownCommand(&source))
	return cmd
}

func composeUpCommand(source *compose.Source) *cobra.Command {
	var o compose.Options
	cmd := printing("up", "Creates or updates the services, and prints their URLs", func(r run) error {
		report, err := compose.Up(r.ctx, r.client, *source, o, composeLog())
		if err != nil {
			return err
		}
		return r.showProject(report)
	})
	cmd.Long = `Makes the project's sandboxes match the file, and returns once they are ready.

Run again, it wakes only the services that have changed. They keep their URLs and
their volumes, and stay as they were if the new version does not start. Flags that
are left out stay as they were too.

A published port is public only if it has app_protocol: http, or is a usual web port
such as 8080 of a service that no other depends on.`
	cmd.Example = `  rouse compose -p pr-12 up --subdomain pr-12 --delete-after 14d`
	flags := cmd.Flags()
	idleFlag(flags, &o.IdleSeconds)
	optional(flags, &o.DeleteAfterSeconds, "delete-after", "time", parseSeconds, "delete a service, with its volumes, that nothing has used for this long; 0 is never")
	pairsFlag(flags, &o.Metadata, "metadata", "m", "a label for every sandbox")
	optional(flags, &o.Private, "private", "bool", parseBool, "make every URL need a share link")
	optional(flags, &o.Subdomain, "subdomain", "name", func(text string) (string, error) { return text, nil }, "a name under the previews' domain for the published HTTP port, such as pr-12")
	optional(flags, &o.WaitSeconds, "wait-timeout", "time", parseSeconds, "how long each service has to get ready (default 1m, or what its healthcheck allows)")
	flags.BoolVar(&o.RemoveOrphans, "remove-orphans", false, "take down the services that are no longer in the file")
	flags.BoolP("detach", "d", true, "accepted for Docker's sake: up always leaves the services in the background")
	flags.Bool("wait", true, "accepted for Docker's sake: up always waits until the services are ready")
	return cmd
}

func composeDownCommand(source *compose.Source) *cobra.Command {
	var withVolumes bool
	cmd := printing("down", "Deletes the services, and keeps the data in named volumes", func(r run) error {
		report, err := compose.Down(r.ctx, r.client, *source, withVolumes, composeLog())
		if err != nil {
			return err
		}
		return r.showProject(report)
	})
	cmd.Long = "Deletes the project's sandboxes. One with a named volume is stopped instead, until the next up.\nWith -p, it needs no file."
	cmd.Flags().BoolVarP(&withVolumes, "volumes", "v", false, "delete the sandboxes with named volumes too")
	return cmd
}

// composeLog also takes over the warnings of compose-go, such as that for a variable that is not set, which go to logrus.
func composeLog() compose.Log {
	logrus.SetFormatter(warningFormat{})
	return compose.Log{Step: func(step string) { fmt.Fprintln(os.Stderr, plain(step)) }, Warn: warn}
}

type warningFormat struct{}

func (warningFormat) Format(entry *logrus.Entry) ([]byte, error) {
	return fmt.Appendln(nil, "Warning:", plain(entry.Message)), nil
}

func (r run) showProject(report compose.Report) error {
	rows := [][]string{{"SERVICE", "SANDBOX", "OUTCOME", "ADDRESSES"}}
	for _, result := range report.Services {
		var addresses []string
		for _, port := range result.Ports {
			addresses = append(addresses, composeAddress(result.Service, port))
		}
		rows = append(rows, []string{result.Service, result.Name, string(result.Outcome), strings.Join(addresses, ", ")})
	}
	return r.show(report, rows...)
}

// composeAddress returns a port's URL or, if only the project's services can use the port, its address among them.
func composeAddress(service string, port rouse.PortState) string {
	switch isPublic := port.Visibility == string(sandbox.Public); {
	case port.URL == "" || port.Protocol == sandbox.TCP && !isPublic:
		return fmt.Sprintf("%s:%d (private)", service, port.Port)
	case !isPublic:
		return port.URL + " (private)"
	}
	return port.URL
}
