// Package client tells what has become of the client behind an HTTP request, where net/http does not.
package client

import (
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// HasLeft reports whether the client has closed its side of a socket. For HTTP/1.1, net/http notices that only once the request's body has been read.
func HasLeft(conn net.Conn) (left bool) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // It fails only once the server has closed the connection.
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
			left = ready > 0
		})
	}
	return left
}

// RefuseEarlyData refuses a request that came before its TLS handshake was complete, here or at a proxy
// in front. Anyone who has recorded such a request can send it again. Clients repeat it after the handshake (RFC 8470).
func RefuseEarlyData(r *http.Request) error {
	if r.ProtoMajor == 3 && r.TLS != nil && !r.TLS.HandshakeComplete || r.Header["Early-Data"] != nil {
		return sandbox.Errorf(sandbox.CodeTooEarly, "the request came as TLS early data, which could be a replay; send it again")
	}
	return nil
}

// Body is a request's body that remembers whether the server gave up waiting for it.
type Body struct {
	io.ReadCloser
	stalled atomic.Bool
}

// WatchBody wraps a request's body.
func WatchBody(body io.ReadCloser) *Body { return &Body{ReadCloser: body} }

func (b *Body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		b.stalled.Store(true)
	}
	return n, err
}

// Stalled returns the error to answer with if a read has timed out, and otherwise nil.
func (b *Body) Stalled() error {
	if !b.stalled.Load() {
		return nil
	}
	return sandbox.Errorf(sandbox.CodeRequestTimeout, "the request's body stopped arriving")
}
