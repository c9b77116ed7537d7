// Package mcptools serves sandboxes to language models, as tools of the Model Context Protocol over streamable HTTP.
// It only translates: what a caller may do, and how each call is carried out, is decided in package session.
//
// Nothing is kept between requests, so any edge can take any call. Every answer is bounded for a model's context, and
// one that was cut says so, and says how to get the rest.
package mcptools

import (
	"context"
	"log/slog"
	"net/http"
	"runtime/debug"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

const instructions = "Rouse gives you isolated Linux sandboxes. Call create_sandbox once, and pass its id to the other tools. " +
	"A sandbox sleeps when it is idle and wakes at the next call, with its files, processes and variables as they were. " +
	"Delete the sandboxes that you created once they are no longer needed."

// Server serves the tools.
type Server struct {
	sessions *session.Sessions
	logger   *slog.Logger
	tools    *mcp.Server
	handler  http.Handler
}

// New returns a Server.
func New(sessions *session.Sessions, logger *slog.Logger) *Server {
	identity := &mcp.Implementation{Name: "rouse", Title: "Rouse sandboxes", Version: "unversioned"}
	if build, ok := debug.ReadBuildInfo(); ok {
		identity.Version = build.Main.Version
	}
	s := &Server{sessions: sessions, logger: logger, tools: mcp.NewServer(identity, &mcp.ServerOptions{
		Instructions: instructions,
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}, // The list never changes, so no client waits for news of it.
	})}
	addSandboxTools(s)
	addCommandTool(s)
	addCodeTool(s)
	addFileTools(s)
	addPreviewTool(s)
	s.handler = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.tools }, &mcp.StreamableHTTPOptions{
		Stateless: true,
		// That protection is for servers that take no key. It would refuse a load balancer on the edge's own machine.
		DisableLocalhostProtection: true,
	})
	return s
}

// Caller is what the tools need to know of an HTTP request.
type Caller struct {
	// Secret is the caller's API key.
	Secret string
	// RequestID ties an error that the caller is shown to its cause in the log.
	RequestID string
	// PortURL returns the address by which this caller reaches a port.
	PortURL func(id uuid.UUID, port sandbox.Port) string
}

// exchange is the HTTP request that a tool's call came in.
type exchange struct {
	Caller
	request context.Context
}

type exchangeKey struct{}

// Serve answers one POST.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request, caller Caller) {
	s.handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), exchangeKey{}, exchange{caller, r.Context()})))
}
