package tunnel

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// AcceptStream is Accept for a protocol that may mark the end of its data by the end of the stream alone, and
// so needs ResetUnlessEnded. clientHandsOver means that the client will call HandOver.
func AcceptStream(w http.ResponseWriter, clientHandsOver bool) (net.Conn, error) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	if local, ok := conn.(*net.UnixConn); ok && clientHandsOver {
		defer local.Close()
		return takeOver(local)
	} else if ok {
		// A unix socket has no reset, so its client is handed one end of a TCP connection, if this host has a loopback address.
		if ours, theirs, err := loopbackPair(); err == nil {
			defer local.Close()
			defer theirs.Close()
			conn = ResetUnlessEnded(ours)
			return conn, closeOnError(conn, sendSocket(local, theirs))
		}
	}
	conn = ResetUnlessEnded(conn)
	_, err = io.WriteString(conn, established)
	return conn, closeOnError(conn, err)
}

// HandOver is Join for a tunnel that was opened with the promise to call it. A server on a unix socket is given visitor itself.
func HandOver(visitor, tunnel net.Conn) {
	local, isLocal := tunnel.(*net.UnixConn)
	if socket, ok := visitor.(syscall.Conn); ok && isLocal {
		_ = sendSocket(local, socket) // The caller's Close then ends the visitor's connection.
	} else {
		Join(visitor, tunnel)
	}
}

func takeOver(local *net.UnixConn) (net.Conn, error) {
	const patience = 10 * time.Second
	_, _ = io.WriteString(local, established) // The read meets any failure too.
	_ = local.SetDeadline(time.Now().Add(patience))
	rights := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := local.ReadMsgUnix(make([]byte, len(established)), rights)
	if err != nil || size == 0 {
		return nil, cmp.Or(err, errors.New("no socket was handed over"))
	}
	visitor, err := receive(rights[:size])
	if err != nil {
		return nil, err
	}
	return ResetUnlessEnded(visitor), nil
}

func closeOnError(conn net.Conn, err error) error {
	if err != nil {
		_ = conn.Close()
	}
	return err
}

// loopbackPair returns both ends of a new TCP connection.
func loopbackPair() (accepted, dialed *net.TCPConn, _ error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if dialed, err = net.DialTCP("tcp4", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		return nil, nil, err
	}
	if accepted, err = listener.AcceptTCP(); err == nil && accepted.RemoteAddr().String() != dialed.LocalAddr().String() {
		err = errors.Join(errors.New("another process has connected to a tunnel's port"), accepted.Close())
	}
	return accepted, dialed, closeOnError(dialed, err)
}

// socketOf returns the TCP socket under a connection, or nil.
func socketOf(conn net.Conn) *net.TCPConn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	socket, _ := conn.(*net.TCPConn)
	return socket
}

// PlainSocket returns the socket of a connection that ResetUnlessEnded has returned, unless it has TLS or is not TCP.
func PlainSocket(conn net.Conn) (socket *net.TCPConn) {
	if s, ok := conn.(*stream); ok {
		socket, _ = s.Conn.(*net.TCPConn)
	}
	return socket
}

type stream struct {
	net.Conn
	socket *net.TCPConn
	ended  atomic.Bool
}

// ResetUnlessEnded returns a connection that Close resets, unless CloseWrite has been called. So does the death of this process.
func ResetUnlessEnded(conn net.Conn) net.Conn {
	socket := socketOf(conn)
	if socket == nil || socket.SetLinger(0) != nil {
		return conn
	}
	return &stream{Conn: conn, socket: socket}
}

func (s *stream) CloseWrite() error {
	s.ended.Store(true)
	err := s.socket.SetLinger(-1)
	CloseWrite(s.Conn)
	return err
}

func (s *stream) Close() error {
	if s.ended.Load() {
		return s.Conn.Close()
	}
	return s.socket.Close()
}
