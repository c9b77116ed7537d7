package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func webhookCommand() *cobra.Command {
	var types []string
	create := printing("create URL", "Has the workspace's events posted to a URL, and prints the secret that signs them this once", func(r run) error {
		hook, err := r.client.CreateWebhook(r.ctx, rouse.WebhookRequest{URL: r.args[0], Types: types})
		if err != nil {
			return err
		}
		return r.say(hook, "%s", hook.Secret)
	})
	create.Flags().StringSliceVar(&types, "type", nil, "the types of event to post, such as state or deploy (default: all)")
	cmd := group("webhook", "Manages the URLs that events are posted to")
	cmd.AddCommand(create, printing("list", "Lists webhooks, with how their deliveries are going", func(r run) error {
		return table(r, r.client.Webhooks(r.ctx), "ID URL TYPES FAILURES ERROR", func(h rouse.Webhook) []string {
			return []string{h.ID, h.URL, cmp.Or(strings.Join(h.Types, ","), "all"), fmt.Sprint(h.Failures), h.LastError}
		})
	}), command("delete WEBHOOK...", "Ends the webhooks with these IDs", func(r run) error {
		return r.each(func(id string) error { return r.client.DeleteWebhook(r.ctx, id) })
	}))
	return cmd
}
