package rouse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// Attachment is a connection to a process. One goroutine may call Wait while others send.
type Attachment struct {
	// Offset is the offset of the next byte of output, from which Attach can carry on. Read it when Wait has returned.
	Offset int64
	// Missed counts the bytes of output that the sandbox had dropped before they could be sent.
	Missed int64

	ctx  context.Context
	conn *websocket.Conn
}

// Attach connects to a process for as long as ctx lasts, and replays its output from offset.
func (s *Sandbox) Attach(ctx context.Context, pid int, offset int64) (*Attachment, error) {
	// This call comes first because, unlike the WebSocket handshake, it waits out a wake and renews a token.
	if _, err := s.Process(ctx, pid); err != nil {
		return nil, err
	}
	conn, err := s.client.dial(ctx, fmt.Sprintf("%s/attach?offset=%d", s.processPath(pid), offset))
	if err != nil {
		return nil, err
	}
	return &Attachment{Offset: offset, ctx: ctx, conn: conn}, nil
}

// dial opens a WebSocket. It tries once.
func (c *caller) dial(ctx context.Context, path string) (*websocket.Conn, error) {
	secret, err := c.credential(ctx, "")
	if err != nil {
		return nil, err
	}
	options := &websocket.DialOptions{HTTPClient: c.config.HTTPClient, HTTPHeader: http.Header{"Authorization": {"Bearer " + secret}}}
	conn, resp, err := websocket.Dial(ctx, c.config.URL+path, options)
	if err != nil && resp != nil && resp.Body != nil {
		return nil, refusalIn(resp)
	} else if err != nil {
		return nil, disconnected(err)
	}
	conn.SetReadLimit(-1)
	return conn, nil
}

// Wait copies the process's output until it exits. A terminal has only stdout.
func (a *Attachment) Wait(stdout, stderr io.Writer) (Exit, error) {
	for {
		kind, data, err := a.conn.Read(a.ctx)
		if closed, ok := errors.AsType[websocket.CloseError](err); ok && closed.Reason != "" {
			return Exit{}, disconnected(errors.New(closed.Reason))
		} else if err != nil {
			return Exit{}, disconnected(err)
		}
		if kind == websocket.MessageBinary && len(data) > 0 {
			out := stdout
			if data[0] == 2 {
				out = stderr
			}
			n, err := out.Write(data[1:])
			if a.Offset += int64(n); err != nil {
				return Exit{}, err
			}
			continue
		}
		var notice struct {
			Type, Error string
			Offset      int64
			Exit
		}
		if err := json.Unmarshal(data, &notice); err != nil {
			return Exit{}, err
		}
		switch notice.Type {
		case "offset":
			a.Missed, a.Offset = a.Missed+max(notice.Offset-a.Offset, 0), notice.Offset
		case "error":
			return Exit{}, &Error{Problem: Problem{Status: http.StatusUnprocessableEntity, Code: "INVALID_REQUEST", Detail: notice.Error}}
		case "exit":
			return notice.Exit, nil
		}
	}
}

// Write sends input.
func (a *Attachment) Write(input []byte) (sent int, _ error) {
	for part := range slices.Chunk(input, 256<<10) {
		if err := a.conn.Write(a.ctx, websocket.MessageBinary, part); err != nil {
			return sent, disconnected(err)
		}
		sent += len(part)
	}
	return sent, nil
}

// EndInput closes the process's input.
func (a *Attachment) EndInput() error { return a.notify(map[string]any{"type": "eof"}) }

// Resize gives a terminal a new size.
func (a *Attachment) Resize(size Terminal) error {
	return a.notify(map[string]any{"type": "resize", "cols": size.Cols, "rows": size.Rows})
}

// Signal sends a signal such as INT.
func (a *Attachment) Signal(signal string) error {
	return a.notify(map[string]any{"type": "signal", "signal": signal})
}

func (a *Attachment) notify(notice map[string]any) error {
	if err := wsjson.Write(a.ctx, a.conn, notice); err != nil {
		return disconnected(err)
	}
	return nil
}

// Close disconnects. The process goes on.
func (a *Attachment) Close() error { return a.conn.Close(websocket.StatusNormalClosure, "") }
