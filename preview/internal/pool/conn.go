package pool

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"syscall"
	"time"
)

// conn is a connection to the app, which one request at a time owns.
type conn struct {
	raw    net.Conn
	socket syscall.RawConn // nil if raw has no socket under it
	reader *bufio.Reader
	writer *bufio.Writer
	// room is how many more bytes may be read.
	room int64
	// These two belong to whichever goroutine writes the request.
	written  int64
	writeErr error
	// idleSince is zero until it has been in the pool.
	idleSince time.Time
	unbind    func() bool // stops the end of the pool's life from closing raw
}

const unbounded = math.MaxInt64

var errHeaderSize = errors.New("the answer's header is too large")

func newConn(life context.Context, raw net.Conn) *conn {
	c := &conn{raw: raw, room: unbounded}
	c.unbind = context.AfterFunc(life, func() { _ = c.raw.Close() })
	c.reader, c.writer = bufio.NewReader(c), bufio.NewWriter(c)
	if secure, ok := raw.(*tls.Conn); ok {
		raw = secure.NetConn()
	}
	if socket, ok := raw.(syscall.Conn); ok {
		c.socket, _ = socket.SyscallConn() // Without a socket the connection serves only one request.
	}
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	if c.room <= 0 {
		return 0, errHeaderSize
	}
	n, err := c.raw.Read(p[:min(int64(len(p)), c.room)])
	c.room -= int64(n)
	return n, err
}

func (c *conn) Write(p []byte) (n int, err error) {
	n, c.writeErr = c.raw.Write(p)
	c.written += int64(n)
	return n, c.writeErr
}

// ReadFrom lets a body past the writer's buffer, so that each piece goes out as it arrives.
func (c *conn) ReadFrom(body io.Reader) (int64, error) { return io.Copy(struct{ io.Writer }{c}, body) }

// close closes the socket directly. It sends no TLS alert, so it never blocks.
func (c *conn) close() {
	c.unbind()
	raw := c.raw
	if secure, ok := raw.(*tls.Conn); ok {
		raw = secure.NetConn()
	}
	_ = raw.Close()
}

// isSilent reports whether the app has neither closed the connection nor sent a byte since its last answer.
func (c *conn) isSilent() (silent bool) {
	if c.socket == nil || c.reader.Buffered() > 0 {
		return false
	}
	if _, secure := c.raw.(*tls.Conn); secure {
		// With the deadline past, only what TLS has already taken from the socket can be read.
		_ = c.raw.SetReadDeadline(time.Unix(1, 0))
		if _, err := c.reader.Peek(1); !errors.Is(err, os.ErrDeadlineExceeded) || c.raw.SetReadDeadline(time.Time{}) != nil {
			return false
		}
	}
	_ = c.socket.Control(func(fd uintptr) {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
		silent = errors.Is(err, syscall.EAGAIN)
	})
	return silent
}
