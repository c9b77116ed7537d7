package relays

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/rouse-proxy/rouse/hostd/internal/keptconn"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

// keptEnd copies between a socket that is kept through sleep and the far side of its relay.
type keptEnd struct {
	socket *keptconn.Socket
	moved  func()
	done   chan struct{}
	// writing is set while bytes from the far side wait to be written to the socket, and ended once that side has sent all.
	writing, ended atomic.Bool
	closing        sync.Once
}

func (e *keptEnd) join(far net.Conn) {
	var directions sync.WaitGroup
	directions.Go(func() {
		err := pump(far, func(data []byte) error {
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
		err := pump(e.socket, func(data []byte) error {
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

// pump passes on all that from yields. Its buffer grows only for a connection that fills it.
func pump(from io.Reader, write func([]byte) error) error {
	const least, most = 4 << 10, 256 << 10
	for buffer := make([]byte, least); ; {
		n, err := from.Read(buffer)
		if n > 0 {
			if err := write(buffer[:n]); err != nil {
				return deliveryError{err}
			}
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
