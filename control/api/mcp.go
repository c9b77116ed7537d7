package api

import (
	"bytes"
	"io"
	"net/http"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/mcptools"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// addMCP adds the endpoint of the Model Context Protocol. It takes the keys that the REST routes take, and bounds a body as they do.
func addMCP(a *api) {
	tools, origins := mcptools.New(a.sessions, a.Logger), http.NewCrossOriginProtection()
	a.open("POST /mcp", func(w http.ResponseWriter, r *http.Request) error {
		if origins.Check(r) != nil {
			return sandbox.Errorf(sandbox.CodeForbidden, "a web page of another origin cannot use this endpoint")
		}
		ctx := r.Context()
		c := callOf(ctx)
		if err := c.authenticate(ctx, "mcp"); err != nil {
			return err
		}
		defer c.session.Close()
		if err := c.authorize(keys); err != nil {
			return err
		}
		body, err := readBody(w, r)
		if err != nil {
			return err
		} else if body[0] == '[' {
			// One request could otherwise make the edge hold thousands of answers. MCP has had no batches since June 2025.
			return sandbox.Invalid("the body", "must be one JSON-RPC message, not a batch")
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		tools.Serve(w, r, mcptools.Caller{
			Secret: secretOf(r), RequestID: c.id,
			PortURL: func(id uuid.UUID, port sandbox.Port) string { return portURL(ctx, id, port) },
		})
		return nil
	})
}
