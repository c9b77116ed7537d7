package rouse

import (
	"context"
	"io"
	"net/http"
)

// Export streams a file with the sandbox's disk, memory, template and settings, and leaves the sandbox in its state.
func (s *Sandbox) Export(ctx context.Context) (io.ReadCloser, error) {
	resp, err := s.client.send(ctx, call{method: http.MethodGet, path: s.path("/export")})
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// Import makes a running sandbox from an export. With an empty name it has the name in the
// export. It needs an operator's key. A failed upload is not tried again.
func (c *Client) Import(ctx context.Context, export io.Reader, name string) (*Sandbox, SandboxInfo, error) {
	info, err := ask[SandboxInfo](ctx, c, call{
		method: http.MethodPost, path: "/v1/imports", query: params("name", name), upload: func() io.Reader { return io.NopCloser(export) }, once: true,
	})
	if err != nil {
		return nil, info, err
	}
	return c.Sandbox(info.ID), info, nil
}
