package cli

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func forkCommand() *cobra.Command {
	var request rouse.ForkRequest
	cmd := printing("fork SANDBOX", "Makes a running copy, and prints its ID", func(r run) error {
		_, info, err := r.sandbox().Fork(r.ctx, request)
		if err != nil {
			return err
		}
		return r.say(info, "%s", info.ID)
	})
	pairsFlag(cmd.Flags(), &request.Metadata, "metadata", "m", "a label")
	diskFlag(cmd.Flags(), &request.DiskGB)
	return cmd
}

func saveTemplateCommand() *cobra.Command {
	var request rouse.SaveRequest
	var overrides rouse.Overrides
	cmd := printing("save-template SANDBOX NAME [COMMAND...]", "Makes a template from a sandbox's files", func(r run) error {
		if request.Name, overrides.Entrypoint = r.args[1], r.args[2:]; len(overrides.Entrypoint) > 0 || overrides.User != "" {
			request.Overrides = &overrides
		}
		saved, err := r.sandbox().SaveTemplate(r.ctx, request)
		if err != nil {
			return err
		}
		return r.sayAdded(saved)
	})
	cmd.Long = "Makes a template from a sandbox's files, and leaves the sandbox as it is.\nCOMMAND, after --, becomes the template's entry point."
	cmd.Example = "  rouse sandbox save-template builder site -- httpd -f -p 8000 -h /home"
	optional(cmd.Flags(), &request.Shared, "shared", "bool", parseBool, "for all workspaces; needs an operator's key")
	userFlag(cmd.Flags(), &overrides.User, "the user of the entry point")
	return cmd
}

func forkTreeCommand() *cobra.Command {
	var request rouse.TreeRequest
	var value func(run) (string, error)
	cmd := printing("fork-tree SANDBOX [COUNT]", "Makes several copies of one instant, and prints their IDs", func(r run) error {
		count, err := value(r)
		if err == nil {
			request.Count, err = parseWhole(count)
		}
		if err != nil {
			return err
		}
		tree, err := r.sandbox().ForkTree(r.ctx, request)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, child := range tree.Children {
			rows = append(rows, []string{child.ID})
		}
		return r.show(tree, rows...)
	})
	value = valueFlag(cmd, "count", "int", "")
	pairsFlag(cmd.Flags(), &request.Metadata, "metadata", "m", "a label for each")
	diskFlag(cmd.Flags(), &request.DiskGB)
	return cmd
}

func promoteCommand() *cobra.Command {
	var request rouse.Promote
	cmd := printing("promote SANDBOX", "Lets a fork outlive its parent", func(r run) error {
		done, err := r.sandbox().Promote(r.ctx, request)
		if err != nil {
			return err
		}
		rows := [][]string{{done.Winner, "promoted"}}
		for _, id := range done.Deleted {
			rows = append(rows, []string{id, "deleted"})
		}
		return r.show(done, rows...)
	})
	optional(cmd.Flags(), &request.CleanupSiblings, "cleanup-siblings", "bool", parseBool, "delete the other forks of its tree")
	optional(cmd.Flags(), &request.TakeOver, "take-over", "bool", parseBool, "take over its parent's name, ports, domains and preview URLs")
	return cmd
}

func snapshotCommand() *cobra.Command {
	return printing("snapshot SANDBOX [NAME]", "Keeps a copy of a sandbox's disk and memory, and prints its ID", func(r run) error {
		snapshot, err := r.sandbox().Snapshot(r.ctx, rouse.SnapshotRequest{Name: strings.Join(r.args[1:], "")})
		if err != nil {
			return err
		}
		return r.say(snapshot, "%s", snapshot.ID)
	})
}

func snapshotsCommand() *cobra.Command {
	cmd := group("snapshot", "Lists and deletes snapshots")
	cmd.AddCommand(printing("list", "Lists snapshots, oldest first", func(r run) error {
		return table(r, r.client.Snapshots(r.ctx, ""), "ID NAME MEMORY SIZE CREATED SANDBOX", func(s rouse.Snapshot) []string {
			return []string{s.ID, s.Name, fmt.Sprint(s.HasMemory), humanize.Bytes(uint64(s.SizeBytes)), age(s.CreatedAt), s.SandboxID}
		})
	}), command("delete SNAPSHOT...", "Deletes snapshots, but not the sandboxes that were made from them", func(r run) error {
		return r.each(func(id string) error { return r.client.DeleteSnapshot(r.ctx, id) })
	}))
	return cmd
}
