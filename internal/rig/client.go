package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
)

// Client talks to one edge. Whatever a URL's host, it dials that edge.
type Client struct {
	t       T
	Address string
	Key     string
	// Domain is that of previews, if it is not localhost.
	Domain string
	HTTP   *http.Client
}

// NewClient returns a client with the operator's key. It opens a connection
// for each request, so net/http never hides a failure by retrying.
func NewClient(t T, address string) *Client {
	return &Client{t: t, Address: address, Key: Key, HTTP: &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
		DisableKeepAlives: true, DisableCompression: true, ExpectContinueTimeout: isolated.Stretch(time.Minute),
		ResponseHeaderTimeout: isolated.Stretch(2 * time.Minute),
	}}}
}

// As returns the client with another key.
func (c *Client) As(key string) *Client {
	other := *c
	other.Key = key
	return &other
}

// For returns the client for use in another test, such as a subtest.
func (c *Client) For(t T) *Client {
	other := *c
	other.t = t
	return &other
}

// Reply is a whole response, or the error that came in its place.
type Reply struct {
	t       T
	Status  int
	Version int // of HTTP
	Header  http.Header
	Body    string
	Err     error
	Took    time.Duration
}

// Request builds a request. header alternates names and values.
func (c *Client) Request(method, url string, body io.Reader, header ...string) *http.Request {
	req, err := http.NewRequest(method, url, body)
	if err != nil {
		panic(err)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	return req
}

// Do sends a request. It never fails the test, so any goroutine may call it.
func (c *Client) Do(req *http.Request) Reply {
	began := time.Now()
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return Reply{t: c.t, Err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Reply{t: c.t, Status: resp.StatusCode, Version: resp.ProtoMajor, Header: resp.Header, Body: string(body), Err: err, Took: time.Since(began)}
}

// APIRequest builds a request for a route. header alternates names and values.
func (c *Client) APIRequest(method, path string, body io.Reader, header ...string) *http.Request {
	return c.Request(method, "http://"+c.Address+path, body, append(header, "Authorization", "Bearer "+c.Key)...)
}

// API calls a route.
func (c *Client) API(method, path, body string, header ...string) Reply {
	return c.Do(c.APIRequest(method, path, strings.NewReader(body), header...))
}

// NewWorkspace returns a client with a new key for a workspace, and the key's ID.
func (c *Client) NewWorkspace(name string) (*Client, string) {
	c.t.Helper()
	var key struct{ ID, Key string }
	c.API("POST", "/v1/keys", JSON("workspace", name)).Want(http.StatusCreated).Decode(&key)
	return c.As(key.Key), key.ID
}

// AwaitHealthy waits until sandboxes can be created.
func (c *Client) AwaitHealthy() {
	c.t.Helper()
	Eventually(c.t, "/healthz answers 200", func() bool { return c.API("GET", "/healthz", "").Status == http.StatusOK })
}

func (r Reply) String() string {
	return fmt.Sprintf("status %d, error %v, body %.600q", r.Status, r.Err, r.Body)
}

// Want fails unless the reply is whole and has this status.
func (r Reply) Want(status int) Reply {
	r.t.Helper()
	if r.Err != nil || r.Status != status {
		r.t.Fatalf("want status %d; got %v", status, r)
	}
	return r
}

// WantBody fails unless the reply is a 200 with this body.
func (r Reply) WantBody(body string) Reply {
	r.t.Helper()
	if r.Want(http.StatusOK).Body != body {
		r.t.Fatalf("want body %.200q; got %v", body, r)
	}
	return r
}

// WantProblem fails unless the reply is a well-formed problem with this status and code, whose detail has each mention.
func (r Reply) WantProblem(status int, code string, mentions ...string) Reply {
	r.t.Helper()
	var problem struct {
		Status       int
		Code, Detail string
		Retryable    bool
		RequestID    string `json:"request_id"`
	}
	r.Want(status).Decode(&problem)
	unavailable := status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests
	if problem.Code != code || problem.Status != status || problem.Detail == "" || problem.RequestID == "" ||
		problem.Retryable != unavailable || (r.Header.Get("Retry-After") != "") != unavailable ||
		!strings.HasPrefix(r.Header.Get("Content-Type"), "application/problem+json") || r.Header.Get("Cache-Control") != "no-store" {
		r.t.Fatalf("want a problem with code %s; got %v with %v", code, r, r.Header)
	}
	for _, mention := range mentions {
		if !strings.Contains(problem.Detail, mention) {
			r.t.Fatalf("want the detail to mention %q; got %q", mention, problem.Detail)
		}
	}
	return r
}

// WantWake fails unless the reply says that it woke the sandbox from this state.
func (r Reply) WantWake(from string) Reply {
	r.t.Helper()
	if timing := r.Header.Get("Server-Timing"); !strings.HasPrefix(timing, "wake;dur=") || !strings.HasSuffix(timing, ";desc="+from) {
		r.t.Fatalf("want a wake from %s; Server-Timing is %q", from, timing)
	}
	return r
}

// Decode reads the JSON body.
func (r Reply) Decode(into any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Body), into); err != nil {
		r.t.Fatalf("%v in %v", err, r)
	}
}
