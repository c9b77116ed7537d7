// Package keptconn keeps the host's end of a TCP connection to a guest while the guest has no machine.
//
// The guest's end is part of its memory image. The host's end is a socket in the machine's gateway, which ends with the machine. So its
// state is read out with Linux's TCP_REPAIR, and put into a new socket in the next gateway. Neither end sends a packet for this, and
// between sleeps the connection is an ordinary one, as fast as any.
package keptconn

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"
)

// Namespace runs a function in a gateway's network namespace.
type Namespace interface {
	Inside(fn func() error) error
}

// Ends names a connection. Its JSON form is stored in manifests.
type Ends struct {
	Host  netip.AddrPort `json:"host"`
	Guest netip.AddrPort `json:"guest"`
}

// Socket is the host's end. One goroutine may read while another writes. For a hibernation call Hold before the guest's
// memory is saved, and Park before its machine ends. For a wake call Restore before the guest runs, and Release once it does.
// Release also undoes a Hold.
type Socket struct {
	Ends

	mu      sync.Mutex // guards all below
	changed sync.Cond
	conn    *net.TCPConn // nil while parked
	held    bool
	calls   int // reads and writes in progress on conn
	closed  bool
	// saved is set from Park until Release.
	saved *state
	// unread has what the guest had sent when the socket was parked, and readErr ends it.
	unread  []byte
	readErr error
	// wasFull means that the guest may have had more to send when the socket was parked.
	wasFull   bool
	writeDone bool
}

// Keep takes over a connection to a guest. A wide one is faster in bulk, and can take more memory.
func Keep(conn *net.TCPConn, wide bool) *Socket {
	plain := func(address net.Addr) netip.AddrPort {
		both := address.(*net.TCPAddr).AddrPort()
		return netip.AddrPortFrom(both.Addr().Unmap(), both.Port())
	}
	s := &Socket{Ends: Ends{plain(conn.LocalAddr()), plain(conn.RemoteAddr())}, conn: conn}
	s.changed.L = &s.mu
	receiveBytes := bufferBytes
	if wide {
		receiveBytes = wideBytes
	}
	_ = control(conn, func(fd int) error { return prepare(fd, receiveBytes) }) // The defaults only use more memory.
	return s
}

// use waits until the socket is released, and runs call without the lock. It returns os.ErrDeadlineExceeded if a Hold
// has interrupted call, and errSkipped if skip came true during the wait. The caller holds s.mu.
func (s *Socket) use(skip func() bool, call func(*net.TCPConn) (int, error)) (int, error) {
	for s.held && !s.closed && !skip() {
		s.changed.Wait()
	}
	if s.closed {
		return 0, net.ErrClosed
	} else if skip() {
		return 0, errSkipped
	}
	conn := s.conn
	s.calls++
	s.mu.Unlock()
	n, err := call(conn)
	s.mu.Lock()
	if s.calls--; s.held {
		s.changed.Broadcast()
	}
	return n, err
}

var errSkipped = errors.New("the socket was not used")

// Read returns what the guest sent before it slept without waiting for a wake.
func (s *Socket) Read(p []byte) (int, error) {
	return s.receive(func(conn *net.TCPConn) (int, error) { return conn.Read(p) }, func(unread []byte) (int, error) { return copy(p, unread), nil })
}

// receive takes the guest's next bytes with one of two functions, for those in the socket and those that a Park has read.
func (s *Socket) receive(fromSocket func(*net.TCPConn) (int, error), fromUnread func([]byte) (int, error)) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		n, err := s.use(func() bool { return len(s.unread) > 0 || s.readErr != nil }, fromSocket)
		switch {
		case errors.Is(err, errSkipped) && len(s.unread) > 0:
			n, err = fromUnread(s.unread)
			if s.unread = s.unread[n:]; len(s.unread) == 0 {
				s.unread = nil
			}
			return n, err
		case errors.Is(err, errSkipped):
			return 0, s.readErr
		case !errors.Is(err, os.ErrDeadlineExceeded):
			if err != nil {
				s.readErr = err
			}
			return n, err
		}
	}
}

// Write waits while the guest has no machine.
func (s *Socket) Write(p []byte) (written int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		n, err := s.use(never, func(conn *net.TCPConn) (int, error) { return conn.Write(p[written:]) })
		if written += n; !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
	}
}

func never() bool { return false }

// CloseWrite tells the guest that no more bytes will come. It waits while the guest has no machine.
func (s *Socket) CloseWrite() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.use(never, func(conn *net.TCPConn) (int, error) { return 0, conn.CloseWrite() })
	s.writeDone = err == nil
	return err
}

// Close ends the connection. With reset, the guest sees an error and not a clean end. A guest that
// has no machine learns nothing until Reset is called for its Ends.
func (s *Socket) Close(reset bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.close(reset)
}

func (s *Socket) close(reset bool) {
	if s.conn != nil {
		if reset || s.held {
			_ = s.conn.SetLinger(0)
		}
		_ = s.conn.Close()
	}
	s.conn, s.saved, s.unread, s.closed = nil, nil, nil, true
	s.changed.Broadcast()
}

// State reports whether bytes can pass, and whether some are stuck in either direction until the guest runs again.
func (s *Socket) State() (released, stuck bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.held, s.saved != nil && (len(s.saved.unsent) > 0 || s.wasFull)
}

// IsConnected reports whether the connection has a socket in a gateway.
func (s *Socket) IsConnected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conn != nil
}

// Hold stops the socket from taking packets. Otherwise it could forget bytes that the guest acknowledges after its memory
// was saved, or accept bytes that the guest's image does not know to have been sent.
func (s *Socket) Hold() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold()
}

func (s *Socket) hold() {
	if s.held || s.closed {
		return
	}
	s.held = true
	_ = s.conn.SetDeadline(time.Unix(1, 0))
	for s.calls > 0 {
		s.changed.Wait()
	}
	if !s.closed && control(s.conn, dropPackets) != nil {
		s.close(true)
	}
}

// Park reads the socket's state, and closes the socket without a packet.
func (s *Socket) Park() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hold(); s.conn == nil {
		return
	}
	defer s.changed.Broadcast()
	var err error
	if s.saved == nil { // Otherwise a wake has failed since the last Park, and the state is the same.
		err = control(s.conn, func(fd int) (err error) {
			var ended bool
			had := len(s.unread)
			if s.unread, ended, err = drain(fd, s.unread); ended {
				s.readErr = io.EOF
			}
			if s.wasFull = len(s.unread) > had && !ended; err == nil {
				s.saved, err = save(fd, s.writeDone)
			}
			return err
		})
	}
	_ = s.conn.SetLinger(0) // In repair mode even this sends nothing.
	_ = s.conn.Close()
	if s.conn = nil; err != nil && s.readErr == nil {
		s.readErr = err // The connection had ended. What is unread is still delivered.
	}
}

// Restore gives a parked socket a place in a new gateway.
func (s *Socket) Restore(gateway Namespace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil || s.saved == nil {
		return
	}
	var err error
	if s.conn, err = s.saved.restore(gateway, s.Ends); err != nil {
		s.close(true)
	}
}

// Release lets bytes pass again. It returns false if the connection has ended.
func (s *Socket) Release() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.held || s.closed {
		return !s.closed
	}
	err := net.ErrClosed
	if s.conn != nil && s.saved != nil {
		err = control(s.conn, func(fd int) error { return s.saved.resume(fd, s.writeDone) })
	} else if s.conn != nil {
		err = errors.Join(control(s.conn, takePackets), s.conn.SetDeadline(time.Time{}))
	}
	if s.saved = nil; err != nil {
		s.close(true)
	}
	s.held = false
	s.changed.Broadcast()
	return err == nil
}
