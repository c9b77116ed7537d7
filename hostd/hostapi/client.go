package hostapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

// Client calls one host daemon. A host that cannot be reached gives sandbox.CodeHostUnavailable.
type Client struct {
	dialer
	oldNames
	token     string
	transport *http.Transport
}

// NewClient returns a client for the host at address. It does not dial. Without an identity it reaches only this machine.
func NewClient(address string, tokens Tokens, identity *Identity) *Client {
	c := &Client{dialer: dialer{address: address, identity: identity}, token: tokens.Edge}
	c.client = c
	c.transport = &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx) },
		DisableCompression:  true,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     30 * time.Second,
	}
	return c
}

// Close closes the pooled connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// unavailable turns a failure of the connection into CodeHostUnavailable. An error that the host
// answered with is returned unchanged.
func unavailable(err error) error {
	if _, answered := errors.AsType[*sandbox.Error](err); answered || err == nil {
		return err
	}
	return sandbox.Errorf(sandbox.CodeHostUnavailable, "the sandbox's host is not answering").Because(err)
}

// hideHostAuthError is like unavailable, but also hides the host's refusal of the edge's token, which the user would take
// for a refusal of their own key.
func hideHostAuthError(err error) error {
	if sandbox.Is(err, sandbox.CodeUnauthorized) {
		return sandbox.Errorf(sandbox.CodeHostUnavailable, "the sandbox's host does not accept this edge").Because(err)
	}
	return unavailable(err)
}

func (c *Client) do(ctx context.Context, method, target string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://hostd"+target, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set(RequestIDHeader, RequestID(ctx))
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, hideHostAuthError(sandbox.ErrorFrom(resp))
	}
	return resp, nil
}

func (c *Client) post(ctx context.Context, target string, in any) (*http.Response, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	resp, err := c.do(ctx, http.MethodPost, target, bytes.NewReader(body))
	return resp, cutShort(err)
}

// errCutShort is among the causes of a call that may have reached the host, and got no whole answer.
var errCutShort = errors.New("the call was cut short")

// cutShort is like unavailable, but also adds errCutShort. The error of a failed dial already has a
// code, and is returned unchanged.
func cutShort(err error) error {
	if _, named := errors.AsType[*sandbox.Error](err); named || err == nil {
		return err
	}
	return unavailable(fmt.Errorf("%w: %w", errCutShort, err))
}

func call[Out any](ctx context.Context, c *Client, target string, in any) (Out, error) {
	var out Out
	resp, err := c.post(ctx, target, in)
	if err != nil {
		return out, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&out)
	return out, cutShort(err)
}

func (c *Client) open(ctx context.Context, target string) (net.Conn, error) {
	conn, err := c.dial(ctx)
	if err == nil {
		conn, err = tunnel.Open(ctx, conn, target, c.token)
	}
	return conn, hideHostAuthError(err)
}

func pathOf(id uuid.UUID) string { return "/v1/sandboxes/" + id.String() }

// Create makes a sandbox and returns once it runs.
func (c *Client) Create(ctx context.Context, create Create) (sandbox.Report, error) {
	return call[sandbox.Report](ctx, c, pathOf(create.Record.ID)+"/create", create)
}

// Fork makes copies of a sandbox, and returns once they run. They are the report's Forks.
func (c *Client) Fork(ctx context.Context, id uuid.UUID, fork Fork) (sandbox.Report, error) {
	return call[sandbox.Report](ctx, c, pathOf(id)+"/fork", fork)
}

// Promote frees a fork from its parent. The report's Forks are the siblings that were deleted.
func (c *Client) Promote(ctx context.Context, id uuid.UUID, promote Promote) (sandbox.Report, error) {
	return call[sandbox.Report](ctx, c, pathOf(id)+"/promote", promote)
}

// Snapshot takes a snapshot of a sandbox.
func (c *Client) Snapshot(ctx context.Context, id uuid.UUID, take TakeSnapshot) (Taken, error) {
	return call[Taken](ctx, c, pathOf(id)+"/snapshot", take)
}

// RemoveSnapshot deletes the host's copy of a snapshot, if it has one. Unless keepReplica is set, it also
// deletes the copy in object storage.
func (c *Client) RemoveSnapshot(ctx context.Context, id uuid.UUID, keepReplica bool) error {
	_, err := call[struct{}](ctx, c, "/v1/snapshots/"+id.String()+"/remove", keepReplica)
	return err
}

// Logs passes a sandbox's past lines to read and then, if the query follows them, each new batch.
func (c *Client) Logs(ctx context.Context, id uuid.UUID, query sandbox.LogQuery, read func([]sandbox.LogLine)) error {
	resp, err := c.post(ctx, pathOf(id)+"/logs", query)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	for batches := json.NewDecoder(resp.Body); ; {
		var lines []sandbox.LogLine
		if err := batches.Decode(&lines); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return unavailable(err)
		}
		read(lines)
	}
}

// Act makes a transition. The host finishes the transition even if ctx ends first.
func (c *Client) Act(ctx context.Context, id uuid.UUID, act Act) (sandbox.Report, error) {
	report, err := call[sandbox.Report](ctx, c, pathOf(id)+"/act", act)
	if act.Action == sandbox.Restart && errors.Is(err, errCutShort) {
		// A restart must not be retried blindly. Every other action is safe to send twice.
		err = sandbox.Errorf(sandbox.CodeInterrupted, "the host stopped answering during the restart, which may have had its effect").Because(err)
	}
	return report, err
}

// Change edits a sandbox's spec.
func (c *Client) Change(ctx context.Context, id uuid.UUID, change sandbox.Change) (sandbox.Report, error) {
	return call[sandbox.Report](ctx, c, pathOf(id)+"/change", change)
}

// Expire has the host act on those of the sandbox's timers that are due, if any.
func (c *Client) Expire(ctx context.Context, id uuid.UUID, expire Expire) (sandbox.Report, error) {
	return call[sandbox.Report](ctx, c, pathOf(id)+"/expire", expire)
}

// Inspect looks at a sandbox without waking it or counting as activity.
func (c *Client) Inspect(ctx context.Context, id uuid.UUID) (Inspection, error) {
	return call[Inspection](ctx, c, pathOf(id)+"/inspect", nil)
}
