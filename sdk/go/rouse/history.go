package rouse

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"strconv"
	"time"
)

// EventQuery selects events.
type EventQuery struct {
	// After is an event's ID. Without it a list starts at the oldest, which is 0-0, and Follow starts at the next new event.
	After string
	// Follow goes on with new events, across lost connections, until ctx ends or the sandbox is deleted.
	Follow bool
}

// Events yields the workspace's events. With Follow it returns once it is listening.
func (c *Client) Events(ctx context.Context, query EventQuery) (iter.Seq2[Event, error], error) {
	return c.events(ctx, "/v1/events", query, func(Event) bool { return false })
}

// Events yields the sandbox's events. With Follow it returns once it is listening.
func (s *Sandbox) Events(ctx context.Context, query EventQuery) (iter.Seq2[Event, error], error) {
	return s.client.events(ctx, s.path("/events"), query, func(e Event) bool { return e.To == "deleted" })
}

func (c *Client) events(ctx context.Context, path string, query EventQuery, last func(Event) bool) (iter.Seq2[Event, error], error) {
	if !query.Follow {
		return pages[Event](ctx, c, path, params("cursor", query.After)), nil
	}
	open := func() (iter.Seq2[message, error], error) {
		resp, err := c.send(ctx, call{method: http.MethodGet, path: path, query: params("follow", "true", "cursor", query.After)}) //nolint:bodyclose // messagesIn closes the body.
		if err != nil {
			return nil, err
		}
		query.After = resp.Header.Get("Last-Event-ID")
		return messagesIn(resp.Body), nil
	}
	messages, err := open()
	if err != nil {
		return nil, err
	}
	return func(yield func(Event, error) bool) {
		for err == nil {
			for event, broken := range decoded[Event](messages) {
				if errors.Is(broken, ErrDisconnected) || errors.Is(broken, ErrUnavailable) {
					break
				} else if !yield(event, broken) || broken != nil || last(event) {
					return
				}
				query.After = event.ID
			}
			if !sleep(ctx, 250*time.Millisecond) {
				return
			}
			messages, err = open()
		}
		if !errors.Is(err, ErrNotFound) { // Not found means that the sandbox was deleted meanwhile.
			yield(Event{}, err)
		}
	}, nil
}

// LogQuery selects lines of the services' output.
type LogQuery struct {
	// Service is a service's name, and Stream is stdout, stderr or system.
	Service, Stream string
	// Tail is how many past lines to give. The default is 1,000.
	Tail *int
	// Follow goes on with new lines until ctx ends.
	Follow bool
}

// Logs yields the output of the sandbox's services. It wakes nothing.
func (s *Sandbox) Logs(ctx context.Context, query LogQuery) iter.Seq2[LogLine, error] {
	r := call{method: http.MethodGet, path: s.path("/logs"), query: params("service", query.Service, "stream", query.Stream)}
	if query.Tail != nil {
		r.query.Set("tail", strconv.Itoa(*query.Tail))
	}
	if !query.Follow {
		return pages[LogLine](ctx, s.client, r.path, r.query)
	}
	r.query.Set("follow", "true")
	return func(yield func(LogLine, error) bool) {
		messages, err := s.client.open(ctx, r)
		if err != nil {
			yield(LogLine{}, err)
			return
		}
		for line, err := range decoded[LogLine](messages) {
			if errors.Is(err, context.Canceled) || !yield(line, err) {
				return
			}
		}
	}
}

// Usage returns what the sandbox has used over its life.
func (s *Sandbox) Usage(ctx context.Context) (Usage, error) {
	return ask[Usage](ctx, s.client, call{method: http.MethodGet, path: s.path("/usage")})
}
