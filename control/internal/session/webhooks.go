package session

import (
	"context"

	"github.com/rouse-proxy/rouse/control/internal/webhooks"
)

// AddWebhook subscribes a URL to the workspace's events.
func (w Workspace) AddWebhook(ctx context.Context, request webhooks.WebhookRequest) (webhooks.Webhook, error) {
	return w.service.AddWebhook(ctx, w.name, request)
}

// Webhooks lists the workspace's webhooks.
func (w Workspace) Webhooks(ctx context.Context) ([]webhooks.Webhook, error) {
	return w.service.Webhooks(ctx, w.name)
}

// RemoveWebhook ends a webhook.
func (w Workspace) RemoveWebhook(ctx context.Context, id string) error {
	return w.service.RemoveWebhook(ctx, w.name, id)
}
