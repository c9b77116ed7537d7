package rouse

import (
	"context"
	"iter"
	"net/http"
)

// CreateKey returns a new API key, whose secret is not shown again. It needs an operator's key, as do the calls below.
func (c *Client) CreateKey(ctx context.Context, request CreateKeyRequest) (NewKey, error) {
	return ask[NewKey](ctx, c, call{method: http.MethodPost, path: "/v1/keys", json: request, creates: true})
}

// Keys yields the API keys, without their secrets.
func (c *Client) Keys(ctx context.Context) iter.Seq2[Key, error] {
	return pages[Key](ctx, c, "/v1/keys", nil)
}

// RevokeKey ends a key and its streams.
func (c *Client) RevokeKey(ctx context.Context, id string) error {
	return c.tell(ctx, call{method: http.MethodDelete, path: "/v1/keys" + segment(id)})
}

// Hosts yields the machines that run sandboxes.
func (c *Client) Hosts(ctx context.Context) iter.Seq2[Host, error] {
	return pages[Host](ctx, c, "/v1/hosts", nil)
}

// Host returns one host.
func (c *Client) Host(ctx context.Context, id string) (Host, error) {
	return ask[Host](ctx, c, call{method: http.MethodGet, path: "/v1/hosts" + segment(id)})
}

// Savings returns how much memory and disk sleep saves a host.
func (c *Client) Savings(ctx context.Context, id string) (Savings, error) {
	return ask[Savings](ctx, c, call{method: http.MethodGet, path: "/v1/hosts" + segment(id) + "/savings"})
}

// Drain begins to move everything off a host. Host shows the progress.
func (c *Client) Drain(ctx context.Context, id string) (Host, error) {
	return ask[Host](ctx, c, call{method: http.MethodPost, path: "/v1/hosts" + segment(id) + "/drain", harmless: true})
}

// EndDrain lets a host take sandboxes again.
func (c *Client) EndDrain(ctx context.Context, id string) (Host, error) {
	return ask[Host](ctx, c, call{method: http.MethodDelete, path: "/v1/hosts" + segment(id) + "/drain", harmless: true})
}

// RemoveHost forgets a host that is lost.
func (c *Client) RemoveHost(ctx context.Context, id string) error {
	return c.tell(ctx, call{method: http.MethodDelete, path: "/v1/hosts" + segment(id)})
}
