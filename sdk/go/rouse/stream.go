package rouse

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"strings"
)

// message is a server-sent event.
type message struct {
	name string
	data []byte
}

// open starts a stream of events, which ends with ctx or with the loop over it.
func (c *caller) open(ctx context.Context, r call) (iter.Seq2[message, error], error) {
	resp, err := c.send(ctx, r) //nolint:bodyclose // messagesIn closes the body.
	if err != nil {
		return nil, err
	}
	return messagesIn(resp.Body), nil
}

// messagesIn reads events as Rouse writes them, with one line of data each.
func messagesIn(body io.ReadCloser) iter.Seq2[message, error] {
	return func(yield func(message, error) bool) {
		defer body.Close()
		lines := bufio.NewReader(body)
		for name := ""; ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(message{}, disconnected(err))
				}
				return
			}
			switch field, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), ": "); {
			case field == "event":
				name = value
			case field != "data":
			case name == "error":
				var refusal Error
				if err = json.Unmarshal([]byte(value), &refusal.Problem); err == nil {
					err = &refusal
				}
				yield(message{}, err)
				return
			case !yield(message{name, []byte(value)}, nil):
				return
			}
		}
	}
}

func decoded[T any](messages iter.Seq2[message, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for m, err := range messages {
			var value T
			if err == nil {
				err = json.Unmarshal(m.data, &value)
			}
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}
