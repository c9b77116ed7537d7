// Package mcpstdio serves an edge's MCP tools on standard input and output, for clients that start their servers as programs.
// It knows no tool: it asks the edge for the list, and passes each call on.
package mcpstdio

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/local"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// connectTimeout bounds the wait for an edge's first answer.
const connectTimeout = 20 * time.Second

// Run serves until its input ends, which also cancels the calls in progress. It fails at once if no edge answers.
func Run(ctx context.Context, version string) error {
	client := mcp.NewClient(&mcp.Implementation{Name: "rouse-mcp", Version: version}, nil)
	server, err := mirror(ctx, client)
	if err != nil {
		return err
	}
	return server.Run(ctx, &mcp.StdioTransport{})
}

// mirror returns a server with the edge's name, instructions and tools.
func mirror(ctx context.Context, client *mcp.Client) (*mcp.Server, error) {
	edge, err := connect(ctx, client)
	if err != nil {
		return nil, err
	}
	defer edge.Close()
	about := edge.InitializeResult()
	if about.ServerInfo == nil {
		return nil, errors.New("the server does not say what it is; check ROUSE_URL")
	}
	server := mcp.NewServer(about.ServerInfo, &mcp.ServerOptions{Instructions: about.Instructions, Capabilities: about.Capabilities})
	for tool, err := range edge.Tools(ctx, nil) {
		if err != nil {
			return nil, fmt.Errorf("listing the tools: %w", err)
		}
		server.AddTool(tool, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			result, err := pass(ctx, client, request.Params)
			if err != nil {
				result = &mcp.CallToolResult{}
				result.SetError(err) // The model sees this, where it would not see an error of the protocol.
			}
			return result, nil
		})
	}
	return server, nil
}

// pass makes one call at the edge. When ctx ends it hangs up, which the edge takes as the call's cancellation.
// Each call finds the edge anew, so that the tools work again after Rouse has been restarted.
func pass(ctx context.Context, client *mcp.Client, call *mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
	edge, err := connect(ctx, client)
	if err != nil {
		return nil, err
	}
	defer edge.Close()
	params := &mcp.CallToolParams{Name: call.Name}
	if len(call.Arguments) > 0 {
		params.Arguments = call.Arguments
	}
	result, err := edge.CallTool(ctx, params)
	if err != nil {
		return nil, fmt.Errorf("the call to Rouse failed: %w", cause(err))
	}
	// The result's other fields belong to the edge's version of the protocol, which need not be the client's.
	return &mcp.CallToolResult{Content: result.Content, StructuredContent: result.StructuredContent, IsError: result.IsError}, nil
}

func connect(ctx context.Context, client *mcp.Client) (*mcp.ClientSession, error) {
	server, err := local.Find()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	edge, err := client.Connect(ctx, &mcp.StreamableClientTransport{
		Endpoint: server.URL + "/mcp", HTTPClient: &http.Client{Transport: bearer(server.Key)}, DisableStandaloneSSE: true,
	}, nil)
	switch err = cause(err); {
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("no Rouse answers at %s; start it with `sudo rouse up`, or correct ROUSE_URL", server.URL)
	case sandbox.Is(err, sandbox.CodeNoRoute):
		return nil, fmt.Errorf("%s does not serve MCP; upgrade that Rouse, or correct ROUSE_URL", server.URL)
	case err != nil:
		return nil, fmt.Errorf("cannot use the Rouse at %s: %w", server.URL, err)
	}
	return edge, nil
}

// cause returns why an HTTP request failed, without the SDK's words around it. It returns any other error as it is.
func cause(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

// bearer sends an API key with each request. It turns a refusal into an error, since the SDK would drop the refusal's
// text. A redirect counts as one, so the key goes to no other address.
type bearer string

func (key bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	resp, err := http.DefaultTransport.RoundTrip(r)
	// The SDK answers 400 with an error of the protocol, by which the two sides agree on its version.
	if err != nil || resp.StatusCode < http.StatusMultipleChoices || resp.StatusCode == http.StatusBadRequest {
		return resp, err
	}
	defer resp.Body.Close()
	return nil, sandbox.ErrorFrom(resp)
}
