package rouse

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"strconv"
)

// Templates yields the templates that the workspace may use. A shared template has an empty Workspace.
func (c *Client) Templates(ctx context.Context) iter.Seq2[Template, error] {
	return pages[Template](ctx, c, "/v1/templates", nil)
}

// Template returns the template that a name or an ID means now.
func (c *Client) Template(ctx context.Context, ref string) (Template, error) {
	return ask[Template](ctx, c, call{method: http.MethodGet, path: "/v1/templates" + segment(ref)})
}

// UploadTemplate makes a template from a tar file: a `docker save` archive, an OCI layout or a root filesystem.
// A shared template is for all workspaces, and needs an operator's key. A failed upload is not tried again.
func (c *Client) UploadTemplate(ctx context.Context, name string, archive io.Reader, shared bool) (Template, error) {
	return ask[Template](ctx, c, call{
		method: http.MethodPut, path: "/v1/templates" + segment(name), query: params("shared", strconv.FormatBool(shared)),
		upload: func() io.Reader { return io.NopCloser(archive) }, once: true,
	})
}

// PullTemplate makes a template from an image in a registry. If progress is not nil, it is told how many bytes have been fetched.
func (c *Client) PullTemplate(ctx context.Context, request PullRequest, progress func(done, total int64)) (added Template, _ error) {
	messages, err := c.open(ctx, call{method: http.MethodPost, path: "/v1/templates", json: request, accept: "text/event-stream"})
	if err != nil {
		return added, err
	}
	for m, err := range messages {
		var fetched struct{ Done, Total int64 }
		switch {
		case err != nil:
			return added, err
		case m.name == "template":
			err = json.Unmarshal(m.data, &added)
			return added, err
		case m.name == "progress" && progress != nil && json.Unmarshal(m.data, &fetched) == nil:
			progress(fetched.Done, fetched.Total)
		}
	}
	return added, disconnected(errors.New("the answer ended early"))
}

// SaveTemplate makes a template from the sandbox's files, and leaves the sandbox as it is.
func (s *Sandbox) SaveTemplate(ctx context.Context, request SaveRequest) (Template, error) {
	return ask[Template](ctx, s.client, call{method: http.MethodPost, path: s.path("/template"), json: request})
}

// RemoveTemplate removes a template that no sandbox or snapshot uses.
func (c *Client) RemoveTemplate(ctx context.Context, ref string) error {
	return c.tell(ctx, call{method: http.MethodDelete, path: "/v1/templates" + segment(ref)})
}
