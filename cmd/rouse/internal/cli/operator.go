package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func keyCommand() *cobra.Command {
	var request rouse.CreateKeyRequest
	create := printing("create", "Makes a key, and prints it this once", func(r run) error {
		key, err := r.client.CreateKey(r.ctx, request)
		if err != nil {
			return err
		}
		return r.say(key, "%s", key.Key)
	})
	create.Flags().StringVar(&request.Workspace, "workspace", "", "whose sandboxes it sees (default \"default\")")
	create.Flags().StringVar(&request.Name, "name", "", "a label")
	optional(create.Flags(), &request.Operator, "operator", "bool", parseBool, "let it manage keys, hosts and shared templates")

	cmd := group("key", "Manages API keys, with an operator's key")
	cmd.AddCommand(create, printing("list", "Lists keys, without their secrets", func(r run) error {
		return table(r, r.client.Keys(r.ctx), "ID NAME WORKSPACE OPERATOR CREATED", func(k rouse.Key) []string {
			return []string{k.ID, k.Name, k.Workspace, fmt.Sprint(k.Operator), age(k.CreatedAt)}
		})
	}), command("revoke KEY...", "Ends the keys with these IDs", func(r run) error {
		return r.each(func(id string) error { return r.client.RevokeKey(r.ctx, id) })
	}))
	return cmd
}

func hostCommand() *cobra.Command {
	var wait bool
	drain := printing("drain HOST", "Moves everything off a host", func(r run) error {
		host, err := r.client.Drain(r.ctx, r.args[0])
		for shown := ""; err == nil && wait && host.State == "draining"; host, err = r.client.Host(r.ctx, host.ID) {
			if now := joined(fmt.Sprintf("%d sandboxes and %d snapshots are left", host.Sandboxes, host.Snapshots), host.DrainError); now != shown {
				shown = now
				fmt.Fprintln(os.Stderr, plain(now))
			}
			time.Sleep(500 * time.Millisecond)
		}
		if err == nil && wait && host.State != "drained" {
			err = fmt.Errorf("%s is %s, and not drained", host.ID, host.State)
		}
		return r.sayHost(host, err)
	})
	drain.Flags().BoolVar(&wait, "wait", false, "show the progress until it is drained")

	cmd := group("host", "Manages the machines that run sandboxes, with an operator's key")
	cmd.AddCommand(drain, printing("list", "Lists hosts", func(r run) error {
		return table(r, r.client.Hosts(r.ctx), "ID STATE RUNTIME SANDBOXES MEMORY ADDRESS", func(h rouse.Host) []string {
			return []string{h.ID, h.State, h.Runtime, fmt.Sprint(h.Sandboxes), fmt.Sprintf("%d of %d MB", h.Load.MemoryMB, h.MemoryMB), h.Address}
		})
	}), printing("savings HOST", "Says how much memory and disk sleep saves a host", func(r run) error {
		saved, err := r.client.Savings(r.ctx, r.args[0])
		if err != nil {
			return err
		}
		return r.say(saved, "%d sleepers leave %d MB of memory free; compaction saves %d MB of disk, and archiving %d MB", saved.Sleepers, saved.MemoryMB, saved.CompactedBytes>>20, saved.ArchivedBytes>>20)
	}), printing("undrain HOST", "Lets a host take sandboxes again", func(r run) error {
		return r.sayHost(r.client.EndDrain(r.ctx, r.args[0]))
	}), command("remove HOST...", "Takes lost hosts off the list", func(r run) error {
		return r.each(func(id string) error { return r.client.RemoveHost(r.ctx, id) })
	}))
	return cmd
}

func (r run) sayHost(host rouse.Host, err error) error {
	if err != nil {
		return err
	}
	return r.say(host, "%s is %s", host.ID, host.State)
}
