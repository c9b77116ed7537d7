package keptconn

import (
	"cmp"
	"errors"
	"io"
	"net"
	"syscall"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

// Pipe moves bytes from a Socket to another socket without copying them. io.Copy would do that too, but it could not
// be interrupted by a Hold while the other socket is full.
type Pipe struct {
	out, in, held int
	// widened is the latest socket whose buffer was raised. Each wake makes a new one.
	widened *net.TCPConn
}

// A socket with a pipe has a larger receive buffer, which a fast guest needs. maxPipes bounds what all those cost this process.
const pipeBytes, wideBufferBytes, maxPipes = 1 << 20, 4 << 20, 128

var pipes = semaphore.NewWeighted(maxPipes)

// NewPipe returns an empty pipe, which the caller must close, or nil if there are too many.
func NewPipe() *Pipe {
	var ends [2]int
	if !pipes.TryAcquire(1) {
		return nil
	} else if unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		pipes.Release(1)
		return nil
	}
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, pipeBytes) // A smaller pipe only takes more calls.
	return &Pipe{out: ends[0], in: ends[1]}
}

// Close drops what the pipe holds.
func (p *Pipe) Close() {
	_, _ = unix.Close(p.out), unix.Close(p.in)
	pipes.Release(1)
}

// Fill is Socket.Read into an empty pipe.
func (p *Pipe) Fill(from *Socket) (_ int, err error) {
	p.held, err = from.receive(func(conn *net.TCPConn) (int, error) {
		if conn != p.widened {
			p.widened = conn
			_ = control(conn, func(fd int) error { return setBuffer(fd, unix.SO_RCVBUFFORCE, wideBufferBytes) }) // It is only faster.
		}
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
