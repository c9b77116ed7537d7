package cli

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func rollbackCommand() *cobra.Command {
	var request rouse.Rollback
	cmd := printing("rollback SANDBOX", "Undoes the latest deploy, and keeps the files that the app has written", func(r run) error {
		return r.showReleases(r.sandbox().Rollback(r.ctx, request))
	})
	waitFlag(cmd.Flags(), &request.WaitSeconds)
	return cmd
}

func releasesCommand() *cobra.Command {
	return printing("releases SANDBOX", "Lists a sandbox's latest deploys, with the live one first", func(r run) error {
		return r.showReleases(r.sandbox().Releases(r.ctx))
	})
}

func (r run) showReleases(releases []rouse.Release, err error) error {
	return table(r, itemsOf(releases, err), "RELEASE SERVICE DEPLOYED METADATA", func(release rouse.Release) []string {
		return []string{fmt.Sprint(release.Number), release.Service, age(release.CreatedAt), pairs(release.Metadata)}
	})
}

func upgradeCommand() *cobra.Command {
	var wanted rouse.SandboxRequest
	var keepNothing bool
	var wait *int
	cmd := printing("upgrade SANDBOX", "Changes a sandbox's template or size, and keeps its ID, URLs, settings and volumes", func(r run) error {
		if keepNothing {
			wanted.Volumes = []string{}
		}
		if reflect.ValueOf(wanted).IsZero() {
			return errors.New("say what to change, with --template, --cpu, --memory-mb, --disk-gb, --env or --volume")
		}
		info, err := r.sandbox().Upgrade(r.ctx, rouse.Upgrade{
			Template: wanted.Template, CPU: wanted.CPU, MemoryMB: wanted.MemoryMB, DiskGB: wanted.DiskGB, Env: wanted.Env, Volumes: wanted.Volumes, WaitSeconds: wait,
		})
		if err != nil {
			return err
		}
		return r.say(info, "%s has the template %s, %s", label(info), info.Template, sizeOf(info))
	})
	cmd.Long = `Boots the sandbox again with another template or size, while its requests are held. If it does not get ready, it is as it was.

With another template it gets a new disk, and keeps only its volumes and a deployed app's folder.`
	cmd.Example = "  rouse sandbox upgrade wiki --template wiki-2 --volume /var/lib/wiki\n  rouse sandbox upgrade wiki --memory-mb 2048"
	flags := cmd.Flags()
	flags.StringVarP(&wanted.Template, "template", "t", "", "the new root filesystem")
	optional(flags, &wanted.CPU, "cpu", "cores", parseNumber, "CPU time")
	optional(flags, &wanted.MemoryMB, "memory-mb", "int", parseWhole, "memory")
	diskFlag(flags, &wanted.DiskGB)
	pairsFlag(flags, &wanted.Env, "env", "e", "an environment variable to add")
	volumeFlag(flags, &wanted.Volumes)
	flags.BoolVar(&keepNothing, "no-volumes", false, "keep no folder")
	waitFlag(flags, &wait)
	cmd.MarkFlagsMutuallyExclusive("volume", "no-volumes")
	return cmd
}
