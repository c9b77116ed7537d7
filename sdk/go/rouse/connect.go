package rouse

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

// Connection is a TCP connection to a port of a sandbox. One goroutine may read while another writes.
type Connection struct {
	ctx  context.Context
	conn *websocket.Conn
	// message is the one that is being read, and ended means that the app has ended its stream.
	message io.Reader
	ended   bool
	// inputEnded is set by CloseWrite. The server cuts a connection that sends anything after that.
	inputEnded atomic.Bool
}

// Connect wakes the sandbox and connects to any of its ports, for as long as ctx lasts. The connection stays open while the sandbox sleeps.
func (s *Sandbox) Connect(ctx context.Context, port int) (*Connection, error) {
	var giveUp time.Time
	for {
		conn, err := s.client.dial(ctx, s.path("/ports/"+strconv.Itoa(port)+"/connect"))
		if err == nil {
			return &Connection{ctx: ctx, conn: conn}, nil
		}
		// The server has already waited for a port that is not listening.
		refusal, ok := errors.AsType[*Error](err)
		if !ok || !refusal.Retryable || refusal.Code == "PORT_NOT_LISTENING" {
			return nil, err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(s.client.config.RetryFor)
		}
		if pause := cmp.Or(refusal.RetryAfter, time.Second); time.Until(giveUp) < pause || !sleep(ctx, pause) {
			return nil, errors.Join(err, ctx.Err())
		}
	}
}

// Read returns io.EOF once the app has ended its stream, and ErrDisconnected if the connection is cut.
func (c *Connection) Read(data []byte) (int, error) {
	for !c.ended && len(data) > 0 {
		if c.message == nil {
			kind, message, err := c.conn.Reader(c.ctx)
			if err != nil {
				return 0, cutShort(err)
			} else if c.message, c.ended = message, kind == websocket.MessageText; c.ended {
				_, _ = io.Copy(io.Discard, message) // Nothing follows it.
				break
			}
		}
		n, err := c.message.Read(data)
		if err == io.EOF { // Not errors.Is: a connection that is cut gives an error that wraps io.EOF.
			c.message = nil
		} else if err != nil {
			return n, cutShort(err)
		}
		if n > 0 {
			return n, nil
		}
	}
	if c.ended {
		return 0, io.EOF
	}
	return 0, nil
}

// cutShort keeps a lost connection from passing for io.EOF.
func cutShort(err error) error { return disconnected(errors.New(err.Error())) }

// Write waits while the app is not reading. After CloseWrite it returns io.ErrClosedPipe.
func (c *Connection) Write(data []byte) (int, error) {
	if c.inputEnded.Load() {
		return 0, io.ErrClosedPipe
	}
	if err := c.conn.Write(c.ctx, websocket.MessageBinary, data); err != nil {
		return 0, cutShort(err)
	}
	return len(data), nil
}

// CloseWrite ends the stream to the app, which can still answer.
func (c *Connection) CloseWrite() error {
	if c.inputEnded.Swap(true) {
		return nil
	}
	if err := c.conn.Write(c.ctx, websocket.MessageText, []byte(`{"type":"eof"}`)); err != nil {
		return cutShort(err)
	}
	return nil
}

// Close ends the connection.
func (c *Connection) Close() error {
	_ = c.conn.Close(websocket.StatusNormalClosure, "") // The server may have closed it first.
	return nil
}
