package rig

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
)

// Event is one server-sent event.
type Event struct{ ID, Name, Data string }

// Events is an open stream of server-sent events.
type Events struct {
	t     T
	lines *bufio.Scanner
	// Close hangs up.
	Close func()
}

// OpenEvents sends a request whose answer must be a stream.
func (c *Client) OpenEvents(req *http.Request) *Events {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), isolated.Stretch(2*time.Minute))
	c.t.Cleanup(cancel)
	req.Header.Set("Accept", "text/event-stream")
	resp, err := c.HTTP.Do(req.WithContext(ctx)) //nolint:bodyclose // The context closes it.
	Must(c.t, err)
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, 1<<20)
	if resp.StatusCode != http.StatusOK || !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		lines.Scan()
		c.t.Fatalf("want a stream; got status %d, %s", resp.StatusCode, lines.Text())
	}
	return &Events{t: c.t, lines: lines, Close: cancel}
}

// Events opens one of the sandbox's streams.
func (s *Sandbox) Events(method, path, body string, header ...string) *Events {
	s.Client.t.Helper()
	return s.Client.OpenEvents(s.Client.APIRequest(method, "/v1/sandboxes/"+s.ID+path, strings.NewReader(body), header...))
}

// Next returns the next event, or a zero one at the end of the stream.
func (e *Events) Next() (event Event) {
	e.t.Helper()
	for e.lines.Scan() {
		switch field, value, _ := strings.Cut(e.lines.Text(), ": "); field {
		case "id":
			event.ID = value
		case "event":
			event.Name = value
		case "data":
			event.Data = value
			return event
		}
	}
	Must(e.t, e.lines.Err())
	return Event{}
}

// Want fails unless the next event has this name, and reads its data.
func (e *Events) Want(name string, into any) Event {
	e.t.Helper()
	event := e.Next()
	if event.Name != name || event.Data != "" && json.Unmarshal([]byte(event.Data), &into) != nil {
		e.t.Fatalf("want the event %q; got %+.300v", name, event)
	}
	return event
}
