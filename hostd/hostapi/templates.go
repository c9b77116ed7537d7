package hostapi

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// TemplateName names a template. An empty Workspace means that all workspaces share the template.
type TemplateName struct {
	Workspace string `json:"workspace"`
	Name      string `json:"name"`
}

// ImportEvent is one line of the answer to an import. The last has Template or Problem.
type ImportEvent struct {
	Progress *sandbox.Progress `json:"progress,omitempty"`
	Template *sandbox.Template `json:"template,omitempty"`
	Problem  *sandbox.Problem  `json:"problem,omitempty"`
}

// AddTemplate makes a template from an image reference or, if that is empty, from an archive.
func (c *Client) AddTemplate(ctx context.Context, name TemplateName, image string, archive io.Reader, progress func(sandbox.Progress)) (sandbox.Template, error) {
	query := url.Values{"workspace": {name.Workspace}, "name": {name.Name}, "image": {image}}
	resp, err := c.do(ctx, http.MethodPost, "/v1/templates/add?"+query.Encode(), archive)
	if err != nil {
		return sandbox.Template{}, unavailable(err)
	}
	defer resp.Body.Close()
	for events := json.NewDecoder(resp.Body); ; {
		var event ImportEvent
		switch err := events.Decode(&event); {
		case err != nil:
			return sandbox.Template{}, unavailable(err)
		case event.Problem != nil:
			return sandbox.Template{}, event.Problem.Err()
		case event.Template != nil:
			return *event.Template, nil
		case event.Progress != nil:
			progress(*event.Progress)
		}
	}
}

// RemoveTemplate removes a template, if the host has it.
func (c *Client) RemoveTemplate(ctx context.Context, name TemplateName) error {
	_, err := call[struct{}](ctx, c, "/v1/templates/remove", name)
	return err
}
