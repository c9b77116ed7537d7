package rouse

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strings"
)

// Sandbox is a handle on one sandbox. It holds no state; Info gives the record.
type Sandbox struct {
	// ID is its UUID, or the name that Client.Sandbox was given.
	ID     string
	client *Client
	// user is set by As.
	user string
}

// Sandbox returns a handle for an ID or a name. It makes no call.
func (c *Client) Sandbox(ref string) *Sandbox { return &Sandbox{ID: ref, client: c} }

// As returns a handle whose file calls are made as a user, as are its commands that name no User. user is a name or a UID,
// with an optional :GROUP.
func (s *Sandbox) As(user string) *Sandbox { return &Sandbox{ID: s.ID, client: s.client, user: user} }

// segment escapes text as one part of a path. Text that is empty or only dots gets a leading space, because the request
// would otherwise go to another route.
func segment(text string) string {
	if strings.Trim(text, ".") == "" {
		text = " " + text
	}
	return "/" + url.PathEscape(text)
}

func (s *Sandbox) path(rest string) string { return "/v1/sandboxes" + segment(s.ID) + rest }

// Create returns a new sandbox and its record, once it runs.
func (c *Client) Create(ctx context.Context, request SandboxRequest) (*Sandbox, SandboxInfo, error) {
	return c.create(ctx, "/v1/sandboxes", request)
}

func (c *Client) create(ctx context.Context, path string, request any) (*Sandbox, SandboxInfo, error) {
	info, err := ask[SandboxInfo](ctx, c, call{method: http.MethodPost, path: path, json: request, creates: true})
	if err != nil {
		return nil, info, err
	}
	return c.Sandbox(info.ID), info, nil
}

// Filter narrows a list of sandboxes. Deleted ones are listed only if State is "deleted".
type Filter struct {
	State, Name, ParentID string
	Metadata              map[string]string
	// Search has words that must each be part of the name, the ID, the template or a KEY=VALUE of the metadata.
	Search string
	// Order is "oldest" or "newest". The default is oldest first.
	Order string
}

// List yields the workspace's sandboxes.
func (c *Client) List(ctx context.Context, filter Filter) iter.Seq2[SandboxInfo, error] {
	query := params("state", filter.State, "name", filter.Name, "parent_id", filter.ParentID, "search", filter.Search, "order", filter.Order)
	for key, value := range filter.Metadata {
		query.Add("metadata", key+"="+value)
	}
	return pages[SandboxInfo](ctx, c, "/v1/sandboxes", query)
}

// Info returns the record.
func (s *Sandbox) Info(ctx context.Context) (SandboxInfo, error) {
	return ask[SandboxInfo](ctx, s.client, call{method: http.MethodGet, path: s.path("")})
}

// Edit changes the sandbox's name, metadata, environment, secrets or egress rules.
func (s *Sandbox) Edit(ctx context.Context, edit Edit) (SandboxInfo, error) {
	return ask[SandboxInfo](ctx, s.client, call{method: http.MethodPatch, path: s.path(""), json: edit, harmless: edit.Name == ""})
}

// Delete deletes the sandbox, in any state, with its forks that are not promoted.
func (s *Sandbox) Delete(ctx context.Context) error {
	return s.client.tell(ctx, call{method: http.MethodDelete, path: s.path(""), harmless: true})
}

func (s *Sandbox) act(ctx context.Context, action string, body any) (SandboxInfo, error) {
	return ask[SandboxInfo](ctx, s.client, call{method: http.MethodPost, path: s.path(action), json: body, harmless: action != "/restart"})
}

// Pause freezes the sandbox in memory.
func (s *Sandbox) Pause(ctx context.Context) (SandboxInfo, error) { return s.act(ctx, "/pause", nil) }

// Hibernate writes the sandbox's memory to disk, and releases its machine.
func (s *Sandbox) Hibernate(ctx context.Context) (SandboxInfo, error) {
	return s.act(ctx, "/hibernate", nil)
}

// StopWith is Stop with options.
func (s *Sandbox) StopWith(ctx context.Context, request StopRequest) (SandboxInfo, error) {
	return s.act(ctx, "/stop", request)
}

// Stop signals the sandbox's processes, waits a few seconds for them to end, and keeps its files.
func (s *Sandbox) Stop(ctx context.Context) (SandboxInfo, error) { return s.act(ctx, "/stop", nil) }

// Restart boots a running sandbox again.
func (s *Sandbox) Restart(ctx context.Context) (SandboxInfo, error) {
	return s.act(ctx, "/restart", nil)
}

// Resume wakes the sandbox from any sleep.
func (s *Sandbox) Resume(ctx context.Context, request ResumeRequest) (SandboxInfo, error) {
	return s.act(ctx, "/resume", request)
}

// Lifecycle returns the sandbox's clocks, and why it is awake.
func (s *Sandbox) Lifecycle(ctx context.Context) (Lifecycle, error) {
	return ask[Lifecycle](ctx, s.client, call{method: http.MethodGet, path: s.path("/lifecycle")})
}

// SetLifecycle changes the fields that are set.
func (s *Sandbox) SetLifecycle(ctx context.Context, change ClockChange) (Lifecycle, error) {
	return ask[Lifecycle](ctx, s.client, call{method: http.MethodPatch, path: s.path("/lifecycle"), json: change, harmless: true})
}

// Token returns a bearer for the sandbox's commands and files, which is void once it hibernates, stops or restarts.
func (s *Sandbox) Token(ctx context.Context, request TokenRequest) (Token, error) {
	return ask[Token](ctx, s.client, call{method: http.MethodPost, path: s.path("/token"), json: request, creates: true})
}

// Scoped returns a handle that can use only this sandbox's commands and files. It renews its token by itself.
func (s *Sandbox) Scoped() *Sandbox {
	scoped := &Client{caller{config: s.client.config}}
	scoped.config.Token = func(ctx context.Context) (string, error) {
		token, err := s.Token(ctx, TokenRequest{})
		return token.Token, err
	}
	return scoped.Sandbox(s.ID).As(s.user)
}
