package e2b

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// This file has the part of the Connect protocol that the SDKs use: JSON, with no compression. A unary call is a plain
// POST. A stream is frames in both directions, each a byte of flags, four bytes of length and a message.

const (
	frameHeader, lastFrame = 5, 2
	// pingInterval is half the silence that the SDKs allow.
	pingInterval = 25 * time.Second
)

func frame(flags byte, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(data))), data...)
}

// readFrame decodes the next message of a request. It returns io.EOF after the last.
func readFrame(from io.Reader, into any) error {
	var header [frameHeader]byte
	if _, err := io.ReadFull(from, header[:]); errors.Is(err, io.EOF) {
		return io.EOF
	} else if err != nil || header[0] != 0 {
		return sandbox.Invalid("the body", "must be whole frames of the Connect protocol, with no compression")
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if size > maxMessage {
		return sandbox.Errorf(sandbox.CodeTooLarge, "a message is over the limit of %d bytes", maxMessage)
	}
	data, err := io.ReadAll(io.LimitReader(from, size))
	if err != nil || int64(len(data)) < size {
		return sandbox.Invalid("the body", "did not arrive whole")
	}
	return decode(data, into)
}

// timeout returns how long the caller gives the RPC, or 0.
func (c *call) timeout() time.Duration {
	milliseconds, _ := strconv.ParseInt(c.r.Header.Get("Connect-Timeout-Ms"), 10, 64) // Anything else is no timeout.
	return time.Duration(min(max(milliseconds, 0), 1000*sandbox.MaxClockSeconds)) * time.Millisecond
}

// openRPC checks the caller and the encoding.
func (c *call) openRPC() error {
	if mediaType := c.r.Header.Get("Content-Type"); !strings.Contains(mediaType, "json") {
		return notServed("only JSON is served, not %.60q", mediaType)
	}
	return c.openGuest()
}

// unary serves an RPC that has one request and one answer. A nil answer is an empty message.
func unary[In any](serve func(*call, In) (object, error)) route {
	return func(c *call) error {
		var in In
		var out object
		err := c.openRPC()
		if err == nil {
			err = c.read(&in)
		}
		if err == nil {
			out, err = serve(c, in)
		}
		if err != nil {
			refused := c.explain(err)
			return c.answer(refused.status, refused.forRPC(), nil)
		} else if out == nil {
			out = object{}
		}
		return c.answer(http.StatusOK, out, nil)
	}
}

// streaming serves an RPC that has frames. Its last frame has the error, if there is one.
func streaming(serve func(*call, *stream) error) route {
	return func(c *call) error {
		out := &stream{w: c.w, mediaType: "application/connect+json", frame: func(data []byte) []byte { return frame(0, data) }}
		if timeout := c.timeout(); timeout > 0 {
			var cancel context.CancelFunc
			c.ctx, cancel = context.WithTimeout(c.ctx, timeout)
			defer cancel()
		}
		err, end := c.openRPC(), object{}
		if err == nil {
			err = serve(c, out)
		}
		if err != nil {
			end["error"] = c.explain(err).forRPC()
		}
		data, _ := json.Marshal(end) // It has only text.
		out.write(frame(lastFrame, data))
		return nil
	}
}

// serverStream is streaming for an RPC that has one request.
func serverStream[In any](serve func(*call, In, *stream) error) route {
	return streaming(func(c *call, out *stream) error {
		var in In
		if err := readFrame(c.r.Body, &in); errors.Is(err, io.EOF) {
			return sandbox.Invalid("the body", "has no message")
		} else if err != nil {
			return err
		}
		// net/http notices a client that hangs up only once the body has been read to its end.
		if err := readFrame(c.r.Body, new(any)); !errors.Is(err, io.EOF) {
			return sandbox.Invalid("the body", "must have one message")
		}
		return serve(c, in, out)
	})
}

// cutShort returns the reason why a guest's stream has ended before its last message.
func (c *call) cutShort() error {
	if errors.Is(c.ctx.Err(), context.DeadlineExceeded) {
		return timedOut
	}
	return interrupted
}
