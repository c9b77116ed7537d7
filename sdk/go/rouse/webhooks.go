package rouse

import (
	"context"
	"iter"
	"net/http"
)

// CreateWebhook has the workspace's events posted to a URL from now on. The webhook's Secret is not shown again.
func (c *Client) CreateWebhook(ctx context.Context, request WebhookRequest) (Webhook, error) {
	return ask[Webhook](ctx, c, call{method: http.MethodPost, path: "/v1/webhooks", json: request, creates: true})
}

// Webhooks yields the workspace's webhooks, with how their deliveries are going.
func (c *Client) Webhooks(ctx context.Context) iter.Seq2[Webhook, error] {
	return pages[Webhook](ctx, c, "/v1/webhooks", nil)
}

// DeleteWebhook ends a webhook.
func (c *Client) DeleteWebhook(ctx context.Context, id string) error {
	return c.tell(ctx, call{method: http.MethodDelete, path: "/v1/webhooks" + segment(id)})
}
