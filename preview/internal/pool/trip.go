package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"time"
)

// RoundTrip sends the request. If the app closes a reused connection without answering, RoundTrip sends the request once
// more, provided that this is safe. Of the request's trace it calls GotConn and Got1xxResponse.
func (p *Pool) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	trace := cmp.Or(httptrace.ContextClientTrace(ctx), noTrace)
	for again, sent := false, false; ; again = true {
		c, err := p.take(ctx, again)
		if err != nil && sent {
			return nil, fmt.Errorf("%w: %w", ErrSentBefore, err)
		} else if err != nil {
			return nil, err
		}
		kept := !c.idleSince.IsZero()
		if trace.GotConn != nil {
			trace.GotConn(httptrace.GotConnInfo{Conn: c.raw, Reused: kept})
		}
		t := &trip{pool: p, conn: c, req: req, unwatch: context.AfterFunc(ctx, c.close)}
		resp, err := t.run(trace)
		if err == nil {
			return resp, nil
		}
		if t.end(false); t.cut() != nil {
			return nil, t.cut()
		}
		if !kept || t.answered || req.Body != nil || c.written > 0 && !isRepeatable(req) {
			return nil, err
		}
		sent = c.written > 0
	}
}

// ErrSentBefore is joined to the error of a dial for a second try. It means that the app may have received the first try.
var ErrSentBefore = errors.New("the app closed the connection without an answer")

var noTrace = new(httptrace.ClientTrace)

func isRepeatable(req *http.Request) bool {
	return req.Method == http.MethodGet || req.Method == http.MethodHead || req.Method == http.MethodOptions || req.Header["Idempotency-Key"] != nil
}

// trip is one request on one connection. It is also the body of the answer.
type trip struct {
	pool    *Pool
	conn    *conn // nil once the trip has ended
	req     *http.Request
	unwatch func() bool
	upload  *upload // nil for a request with no body

	answered bool // the app has sent at least one byte
	body     io.Reader
	bodyErr  error
	reusable bool // the connection can be reused once the body has been read
}

// cut returns an error if the request or the pool has ended, and so closed the connection.
func (t *trip) cut() error { return cmp.Or(t.req.Context().Err(), t.pool.life.Err()) }

func (t *trip) run(trace *httptrace.ClientTrace) (*http.Response, error) {
	c := t.conn
	if c.written = 0; t.req.Body != nil {
		t.upload = startUpload(c, t.req, t.pool.limits.ContinueWait)
	} else if err := send(c, t.req); err != nil {
		return nil, err
	}
	resp, err := t.readHead(trace)
	if t.upload != nil {
		// An app that will close the connection has no use for a body that it has not asked for.
		t.upload.decide(err == nil && !resp.Close)
	}
	if err != nil {
		return nil, err
	}
	c.room = unbounded
	t.reusable = !resp.Close && c.socket != nil && !mayBeFollowed(resp)
	if resp.Body == http.NoBody {
		t.end(t.reusable)
	} else {
		t.body, resp.Body = resp.Body, t
	}
	return resp, nil
}

func send(c *conn, req *http.Request) error {
	if err := req.Write(c.writer); err != nil {
		return err
	}
	return c.writer.Flush()
}

// readHead passes on the interim answers, and returns the final one.
func (t *trip) readHead(trace *httptrace.ClientTrace) (*http.Response, error) {
	for c := t.conn; ; {
		c.room = t.pool.limits.HeaderBytes
		if _, err := c.reader.Peek(1); err != nil {
			return nil, fmt.Errorf("wait for an answer: %w", err)
		}
		t.answered = true
		resp, err := http.ReadResponse(c.reader, t.req)
		switch {
		case err != nil:
			return nil, err
		case resp.StatusCode >= http.StatusOK:
			return resp, nil
		case resp.StatusCode < http.StatusContinue || resp.StatusCode == http.StatusSwitchingProtocols:
			return nil, fmt.Errorf("status %03d cannot answer this request", resp.StatusCode)
		case trace.Got1xxResponse != nil:
			if err := trace.Got1xxResponse(resp.StatusCode, textproto.MIMEHeader(resp.Header)); err != nil {
				return nil, err
			}
		}
		if resp.StatusCode == http.StatusContinue && t.upload != nil {
			t.upload.decide(true)
		}
	}
}

// mayBeFollowed reports whether an answer announces a body that it is not allowed to have. Careless apps send that body
// anyway, and if it came late it would pass for the next answer.
func mayBeFollowed(resp *http.Response) bool {
	if resp.Body != http.NoBody {
		return false
	}
	length := resp.Header.Get("Content-Length")
	return resp.Request.Method == http.MethodHead || resp.TransferEncoding != nil || length != "" && length != "0"
}

func (t *trip) Read(p []byte) (n int, err error) {
	if t.bodyErr != nil {
		return 0, t.bodyErr
	}
	if n, t.bodyErr = t.body.Read(p); errors.Is(t.bodyErr, io.EOF) {
		t.end(t.reusable)
	} else if t.bodyErr != nil {
		t.bodyErr = cmp.Or(t.cut(), t.bodyErr)
		t.end(false)
	}
	return n, t.bodyErr
}

// Close does not read the rest of the body, which may be endless.
func (t *trip) Close() error {
	t.bodyErr = http.ErrBodyReadAfterClose
	t.end(false)
	return nil
}

// uploadGrace is how long a request's body may still take to be written after its answer has ended. If it takes
// longer, the connection is not reused.
const uploadGrace = 50 * time.Millisecond

func (t *trip) end(keep bool) {
	c := t.conn
	if c == nil {
		return
	}
	t.conn = nil
	switch {
	case !t.unwatch() || !keep:
		c.close()
	case t.upload == nil || t.upload.isThrough(0):
		t.pool.put(c)
	default:
		go func() {
			if t.upload.isThrough(uploadGrace) {
				t.pool.put(c)
			} else {
				c.close()
			}
		}()
	}
}
