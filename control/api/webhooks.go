package api

import (
	"context"
	"net/http"

	"github.com/rouse-proxy/rouse/control/internal/webhooks"
)

type webhookInput struct {
	ID string `path:"webhook_id"`
}

func addWebhookRoutes(a *api) {
	const tag = "History"
	route(a, operation{
		id: "create-webhook", pattern: "POST /v1/webhooks", tag: tag, status: http.StatusCreated, creates: never, summary: "Have the workspace's events posted to a URL from now on",
		details: "Each post has workspace and up to 100 events, is signed as in the Standard Webhooks specification, and is repeated until it gets a 2xx.",
	}, func(ctx context.Context, in *struct{ Body webhooks.WebhookRequest }) (*answer[webhooks.Webhook], error) {
		return answerWith(workspaceOf(ctx).AddWebhook(ctx, in.Body))
	})
	route(a, operation{id: "list-webhooks", pattern: "GET /v1/webhooks", tag: tag, summary: "List the webhooks, with how their deliveries are going"},
		paged(func(ctx context.Context) ([]webhooks.Webhook, error) { return workspaceOf(ctx).Webhooks(ctx) }, func(hook webhooks.Webhook) string { return hook.ID }))
	route(a, operation{id: "delete-webhook", pattern: "DELETE /v1/webhooks/{webhook_id}", tag: tag, status: http.StatusNoContent, summary: "End a webhook"},
		func(ctx context.Context, in *webhookInput) (*struct{}, error) {
			return nil, workspaceOf(ctx).RemoveWebhook(ctx, in.ID)
		})
}
