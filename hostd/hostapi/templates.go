package hostapi

import (
	"bytes"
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

// Login says how a host may log in to a registry for one pull. The zero Login pulls anonymously.
type Login struct {
	Credentials *sandbox.Credentials `json:"credentials,omitempty"`
	// AsOperator lets the host use its own Docker configuration if there are no Credentials.
	AsOperator bool `json:"as_operator,omitempty"`
}

// Body returns the login as AddTemplate takes it.
func (l Login) Body() io.Reader {
	data, _ := json.Marshal(l) // It is a plain struct.
	return bytes.NewReader(data)
}

// AddTemplate makes a template from an image reference or, if that is empty, from an archive. With a reference, archive is
// nil or the Body of a Login, which keeps the credentials out of URLs and so out of logs.
func (c *Client) AddTemplate(ctx context.Context, name TemplateName, image string, archive io.Reader, progress func(sandbox.Progress)) (sandbox.Template, error) {
	query := url.Values{"workspace": {name.Workspace}, "name": {name.Name}, "image": {image}}
	return addTemplate(ctx, c, query, archive, progress)
}

// AddTemplateLike makes a template from a tar archive of a root filesystem, with another template's configuration. It needs
// sandbox.FeatureSaveTemplate. The call's body is that template as JSON, and then the archive.
func (c *Client) AddTemplateLike(ctx context.Context, name TemplateName, like sandbox.Template, rootfs io.Reader) (sandbox.Template, error) {
	config, _ := json.Marshal(like) // It is a plain struct.
	query := url.Values{"workspace": {name.Workspace}, "name": {name.Name}, "like": {"true"}}
	return addTemplate(ctx, c, query, io.MultiReader(bytes.NewReader(config), rootfs), func(sandbox.Progress) {})
}

func addTemplate(ctx context.Context, c *Client, query url.Values, archive io.Reader, progress func(sandbox.Progress)) (sandbox.Template, error) {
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
