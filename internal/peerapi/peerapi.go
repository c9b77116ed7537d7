// Package peerapi is how a host asks an edge for the peers of a guest: the other sandboxes of its private network.
package peerapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

// Path takes a GET with a Query. It answers with the peer's declared ports or, if the query has a port, switches to Protocol.
const Path = "/v1/hosts/peers"

// Protocol is a connection's own bytes.
const Protocol = "rouse-tcp"

// Query names a peer. The host vouches for the workspace and the network, which are those of the sandbox Caller.
type Query struct {
	Workspace, Network, Caller string
	// Name is what the guest looked up.
	Name string
	Port int
}

// ParseQuery reads the query of a request.
func ParseQuery(r *http.Request) Query {
	values := r.URL.Query()
	port, _ := strconv.Atoi(values.Get("port")) // A lookup has none.
	return Query{values.Get("workspace"), values.Get("network"), values.Get("caller"), values.Get("name"), port}
}

func (q Query) encode() string {
	return url.Values{"workspace": {q.Workspace}, "network": {q.Network}, "caller": {q.Caller}, "name": {q.Name}, "port": {strconv.Itoa(q.Port)}}.Encode()
}

// Client calls the first edge that answers.
type Client struct {
	urls      []string
	token     string
	transport *http.Transport
	// first is the index of the edge that answered last.
	first atomic.Int64
}

// NewClient returns a client for the edges at urls. It uses a copy of transport.
func NewClient(urls []string, token string, transport *http.Transport) *Client {
	c := &Client{urls: urls, token: token, transport: transport.Clone()}
	c.transport.Protocols = new(http.Protocols)
	c.transport.Protocols.SetHTTP1(true) // Only HTTP/1.1 can switch protocols.
	if c.transport.TLSClientConfig != nil {
		c.transport.TLSClientConfig.NextProtos = nil
	}
	c.transport.DialContext = (&net.Dialer{Timeout: dialTimeout}).DialContext
	return c
}

const dialTimeout = time.Second

// Close closes the pooled connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

func (c *Client) get(ctx context.Context, query Query, header http.Header) (*http.Response, error) {
	header.Set("Authorization", "Bearer "+c.token)
	err := errors.New("the host knows no edge")
	for n, first := 0, int(c.first.Load()); n < len(c.urls) && ctx.Err() == nil; n++ {
		at := (first + n) % len(c.urls)
		req, badURL := http.NewRequestWithContext(ctx, http.MethodGet, c.urls[at]+Path+"?"+query.encode(), nil)
		if badURL != nil {
			return nil, badURL
		}
		req.Header = header
		var resp *http.Response
		if resp, err = c.transport.RoundTrip(req); err != nil {
			continue
		} else if resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols {
			c.first.Store(int64(at))
			return resp, nil
		}
		err = sandbox.ErrorFrom(resp)
		// Any other refusal may be this edge's alone, as when it is shutting down or is of an earlier release.
		if _ = resp.Body.Close(); sandbox.Is(err, sandbox.CodeNotFound) || sandbox.Is(err, sandbox.CodeNotListening) {
			break
		}
	}
	return nil, cmp.Or(ctx.Err(), err)
}

// Ports returns the ports that a peer declares. If there is no such peer, the error has sandbox.CodeNotFound.
func (c *Client) Ports(ctx context.Context, query Query) (ports []int, _ error) {
	resp, err := c.get(ctx, query, http.Header{})
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&ports)
	return ports, err
}

// Dial wakes a peer, and connects to the query's port.
func (c *Client) Dial(ctx context.Context, query Query) (net.Conn, error) {
	var conn switched
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { conn.Conn = info.Conn }})
	resp, err := c.get(ctx, query, http.Header{"Connection": {"Upgrade"}, "Upgrade": {Protocol}})
	if err != nil {
		return nil, err
	} else if resp.StatusCode != http.StatusSwitchingProtocols {
		return nil, errors.Join(errors.New("the edge did not switch protocols"), resp.Body.Close())
	}
	conn.Conn, conn.body = tunnel.ResetUnlessEnded(conn.Conn), resp.Body
	return conn, nil
}

// switched is a connection whose first bytes may be in the buffer behind body.
type switched struct {
	net.Conn
	body io.Reader
}

func (c switched) Read(p []byte) (int, error) { return c.body.Read(p) }

func (c switched) CloseWrite() error {
	tunnel.CloseWrite(c.Conn)
	return nil
}
