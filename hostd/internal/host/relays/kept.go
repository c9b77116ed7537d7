package relays

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rouse-proxy/rouse/hostd/internal/keptconn"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

// keptEnd copies between a socket that is kept through sleep and the far side of its relay.
type keptEnd struct {
	socket *keptconn.Socket
	isWide bool
	moved  func()
	done   chan struct{}
	// writing is set while bytes from the far side wait to be written to the socket, and ended once that side has sent all.
	writing, ended atomic.Bool
	closing        sync.Once
}

func (e *keptEnd) join(far watchedConn) {
	var directions sync.WaitGroup
	directions.Go(func() {
		err := pump(far, nil, func(data []byte) error {
			e.writing.Store(true)
			defer e.writing.Store(false)
			e.moved()
			_, err := e.socket.Write(data)
			return err
		})
		e.ended.Store(true)
		if e.moved(); err == nil {
			_ = e.socket.CloseWrite() // The other direction meets any failure too.
		} else if !errors.As(err, new(deliveryError)) {
			e.Close()
		}
	})
	directions.Go(func() {
		err := pump(e.socket, func() error { return e.splice(far) }, func(data []byte) error {
			defer e.moved()
			_, err := far.Write(data)
			return err
		})
		if err != nil {
			e.Close()
			return
		}
		tunnel.CloseWrite(far)
		e.moved()
	})
	go func() { directions.Wait(); e.end(false) }()
	go func() { <-e.done; _ = far.Close() }()
}

// deliveryError is pump's failure to write. What the guest sent before it stopped reading is still to be passed on.
type deliveryError struct{ error }

// splice passes on the rest of what the guest sends without copying it. It returns nil, having read nothing, if the bytes must be seen or there is no pipe.
func (e *keptEnd) splice(far watchedConn) error {
	to := tunnel.PlainSocket(far.Conn)
	if !e.isWide || to == nil || far.relay.answers.needsBytes() {
		return nil
	}
	pipe, err := keptconn.NewPipe()
	if err != nil {
		return nil
	}
	defer pipe.Close()
	for told := time.Now(); ; {
		if _, err := pipe.Fill(e.socket); err != nil {
			return err
		}
		// Each telling wakes a goroutine, which costs more than the splice.
		wasAwaited := !far.relay.AskedAt().IsZero()
		if far.noteWrite(nil); wasAwaited || time.Since(told) > 10*time.Millisecond {
			told = time.Now()
			e.moved()
		}
		if err := pipe.Empty(to); err != nil {
			return err
		}
	}
}

// pump passes on all that from yields. Its buffer grows only for a connection that fills it. Once reads are large, inBulk
// may take over, and returns an error, such as io.EOF, if it has.
func pump(from io.Reader, inBulk func() error, write func([]byte) error) error {
	const least, most = 4 << 10, 256 << 10
	for buffer := make([]byte, least); ; {
		n, err := from.Read(buffer)
		if n > 0 {
			if err := write(buffer[:n]); err != nil {
				return deliveryError{err}
			}
		}
		if n >= most/4 && err == nil && inBulk != nil {
			err, inBulk = inBulk(), nil
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case n == len(buffer) && n < most:
			buffer = make([]byte, 4*n)
		}
	}
}

func (e *keptEnd) release() {
	if !e.socket.Release() {
		e.Close()
	}
}

func (e *keptEnd) State() (linked, pending, ended bool) {
	linked, stuck := e.socket.State()
	return linked, stuck || e.writing.Load(), e.ended.Load()
}

func (e *keptEnd) Done() <-chan struct{} { return e.done }

// Close cuts the connection. The guest sees a clean end only if the far side had ended its stream.
func (e *keptEnd) Close() { e.end(!e.ended.Load()) }

func (e *keptEnd) end(reset bool) {
	e.closing.Do(func() {
		e.socket.Close(reset)
		close(e.done)
	})
}
