package rouse

import (
	"context"
	"net/http"
)

// Workspace returns the key's workspace, with the number of its sandboxes in each state.
func (c *Client) Workspace(ctx context.Context) (Workspace, error) {
	return ask[Workspace](ctx, c, call{method: http.MethodGet, path: "/v1/workspace"})
}

// Quotas returns a workspace's limits and what it uses. An empty workspace is the key's own; naming one needs an operator's key.
func (c *Client) Quotas(ctx context.Context, workspace string) (WorkspaceQuotas, error) {
	path := "/v1/quotas"
	if workspace != "" {
		path += segment(workspace)
	}
	return ask[WorkspaceQuotas](ctx, c, call{method: http.MethodGet, path: path})
}

// SetQuotas replaces all of a workspace's limits, so one that is nil is no limit. It needs an operator's key.
func (c *Client) SetQuotas(ctx context.Context, workspace string, limits Quotas) (WorkspaceQuotas, error) {
	return ask[WorkspaceQuotas](ctx, c, call{method: http.MethodPut, path: "/v1/quotas" + segment(workspace), json: limits, harmless: true})
}
