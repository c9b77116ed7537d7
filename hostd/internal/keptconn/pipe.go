package keptconn

import (
	"cmp"
	"errors"
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// Pipe moves bytes from a Socket to another socket without copying them. io.Copy would do that too, but it could not
// be interrupted by a Hold while the other socket is full.
type Pipe struct{ out, in, held int }

const pipeBytes = 1 << 20

// NewPipe returns an empty pipe, which the caller must close.
func NewPipe() (*Pipe, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, err
	}
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, pipeBytes) // A smaller pipe only takes more calls.
	return &Pipe{out: ends[0], in: ends[1]}, nil
}

// Close drops what the pipe holds.
func (p *Pipe) Close() { _, _ = unix.Close(p.out), unix.Close(p.in) }

// Fill is Socket.Read into an empty pipe.
func (p *Pipe) Fill(from *Socket) (_ int, err error) {
	p.held, err = from.receive(func(conn *net.TCPConn) (int, error) {
		n, err := splice(conn, syscall.RawConn.Read, func(fd int) (int64, error) {
			return unix.Splice(fd, nil, p.in, nil, pipeBytes, unix.SPLICE_F_NONBLOCK)
		})
		if n == 0 && err == nil {
			return 0, io.EOF
		}
		return n, err
	}, func(unread []byte) (int, error) {
		n, err := unix.Write(p.in, unread)
		return max(n, 0), err
	})
	return p.held, err
}

// Empty writes all that the pipe holds.
func (p *Pipe) Empty(to *net.TCPConn) error {
	for p.held > 0 {
		n, err := splice(to, syscall.RawConn.Write, func(fd int) (int64, error) { return unix.Splice(p.out, nil, fd, nil, p.held, unix.SPLICE_F_NONBLOCK) })
		if p.held -= n; err != nil {
			return err
		}
	}
	return nil
}

// splice makes a call once the socket is ready for it.
func splice(conn *net.TCPConn, whenReady func(syscall.RawConn, func(uintptr) bool) error, call func(fd int) (int64, error)) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var n int64
	var inner error
	if err = whenReady(raw, func(fd uintptr) bool {
		n, inner = call(int(fd))
		return !errors.Is(inner, unix.EAGAIN)
	}); err != nil || inner != nil {
		return 0, cmp.Or(err, inner)
	}
	return int(n), nil
}
