// Package pool sends HTTP/1.1 requests to one app over connections that it keeps.
//
// http.Transport has two goroutines for each connection, and hands every request
// through both. Here the caller's goroutine writes the request and reads the
// answer. Nothing watches an idle connection, so each is checked as it is taken.
package pool

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"
)

// Limits bound what a Pool keeps and accepts.
type Limits struct {
	IdleConns   int
	IdleLife    time.Duration
	HeaderBytes int64
	// ContinueWait is how long a request with "Expect: 100-continue" holds its body back.
	ContinueWait time.Duration
}

// Pool is an http.RoundTripper for requests that upgrade nothing.
type Pool struct {
	life   context.Context
	dial   func() (net.Conn, error)
	limits Limits

	mu      sync.Mutex // guards all below
	idle    []*conn    // oldest first
	waiting []chan dialled
	expiry  *time.Timer // set while it is running
}

type dialled struct {
	*conn
	err error
}

// New returns an empty Pool, all of whose connections and requests end with life. RoundTrip passes on the errors of dial.
func New(life context.Context, dial func() (net.Conn, error), limits Limits) *Pool {
	return &Pool{life: life, dial: dial, limits: limits}
}

// take returns an idle connection, or else a new one or the next to be freed, whichever is first.
// With fresh it returns only a new one.
func (p *Pool) take(ctx context.Context, fresh bool) (*conn, error) {
	for !fresh {
		c := p.takeIdle()
		if c == nil {
			break
		} else if time.Since(c.idleSince) < p.limits.IdleLife && c.isSilent() {
			return c, nil
		}
		c.close()
	}
	freed, made := make(chan dialled, 1), make(chan dialled)
	if !fresh {
		p.mu.Lock()
		p.waiting = append(p.waiting, freed)
		p.mu.Unlock()
		defer p.stopWaiting(freed)
	}
	gone := make(chan struct{})
	defer close(gone)
	go func() {
		var d dialled
		var raw net.Conn
		if raw, d.err = p.dial(); d.err == nil {
			d.conn = newConn(p.life, raw)
		}
		select {
		case made <- d:
		case <-gone:
			if d.err == nil {
				p.put(d.conn)
			}
		}
	}()
	select {
	case d := <-made:
		return d.conn, d.err
	case d := <-freed:
		return d.conn, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.life.Done():
		return nil, p.life.Err()
	}
}

func (p *Pool) takeIdle() (c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle[last], p.idle = p.idle[last], nil, p.idle[:last]
	}
	return c
}

func (p *Pool) stopWaiting(freed chan dialled) {
	p.mu.Lock()
	p.waiting = slices.DeleteFunc(p.waiting, func(other chan dialled) bool { return other == freed })
	p.mu.Unlock()
	select {
	case d := <-freed:
		p.put(d.conn)
	default:
	}
}

// put takes back a connection that is between two requests.
func (p *Pool) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.life.Err() != nil || len(p.idle) >= p.limits.IdleConns || len(p.waiting) > 0 && !c.isSilent():
		c.close()
	case len(p.waiting) > 0:
		p.waiting[0] <- dialled{conn: c}
		p.waiting = p.waiting[1:]
	default:
		if p.idle = append(p.idle, c); p.expiry == nil {
			p.expiry = time.AfterFunc(p.limits.IdleLife, p.expire)
		}
	}
}

func (p *Pool) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && time.Since(p.idle[0].idleSince) >= p.limits.IdleLife {
		p.idle[0].close()
		p.idle[0], p.idle = nil, p.idle[1:]
	}
	if p.expiry = nil; len(p.idle) > 0 {
		p.expiry = time.AfterFunc(p.limits.IdleLife-time.Since(p.idle[0].idleSince), p.expire)
	}
}

// CloseIdle has closed the idle connections when it returns.
func (p *Pool) CloseIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.close()
	}
	if p.idle = nil; p.expiry != nil && p.expiry.Stop() {
		p.expiry = nil
	}
}
