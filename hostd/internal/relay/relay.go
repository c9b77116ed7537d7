// Package relay carries one connection over a succession of links, so that it
// can outlive the guest's network.
//
// The host holds one End and the agent the other. Each End keeps what it has
// sent until the other has delivered it, and sends it again on the next link.
// Frames carry their byte offset, which lets the receiver drop repeats.
package relay

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/internal/tunnel"
)

const (
	// window bounds the undelivered bytes in each direction, and so an End's memory.
	window   = 256 << 10
	maxFrame = 32 << 10
)

// A frame is a kind, an offset and a length, then that many bytes. The format
// is fixed: agents inside hibernated guests speak it.
const (
	frameData  byte = iota + 1 // bytes from offset on
	frameEnd                   // the stream ends at offset; the end itself counts as one byte
	frameAck                   // everything before offset is delivered
	frameReset                 // the local peer has gone, and takes no more

	headerSize = 1 + 8 + 4
)

// End joins a local connection to the far End.
type End struct {
	local net.Conn
	moved func()
	done  chan struct{}

	mu      sync.Mutex // guards all below
	changed *sync.Cond
	link    net.Conn
	closed  bool

	out      []byte // read from local and not acknowledged
	outAt    uint64 // the offset of out[0]
	outEnded bool
	outDone  bool // the end is acknowledged

	in        []byte // received and not yet handed to local
	received  uint64
	inEnded   bool
	delivered uint64
	refused   bool // local takes no more
	filled    bool // the last frame filled the window, so the far End is likely holding more
}

// New starts relaying local, which the End now owns. It calls moved, which
// must not block, whenever bytes enter or leave local.
func New(local net.Conn, moved func()) *End {
	e := &End{local: local, moved: moved, done: make(chan struct{})}
	e.changed = sync.NewCond(&e.mu)
	go e.readLocal()
	go e.writeLocal()
	return e
}

// Attach makes link the way to the far End, in place of any earlier one. A nil link only detaches.
func (e *End) Attach(link net.Conn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.setLink(link)
	if link == nil {
		return
	}
	if e.closed {
		e.setLink(nil)
		return
	}
	go e.send(link)
	go func() {
		_ = e.receive(link) // Whatever the cause, the next link starts from the acknowledged offset.
		e.drop(link)
	}()
}

// State reports whether the End has a link, whether bytes are waiting on the far
// End, in either direction, and whether local has finished sending.
func (e *End) State() (linked, pending, ended bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.link != nil, len(e.out) > 0 || e.filled && !e.outEnded, e.outEnded
}

// Rest is the end of a stream whose sender has gone: the bytes that the far End has not acknowledged, from Offset on.
type Rest struct {
	Offset uint64 `json:"offset"`
	Data   []byte `json:"data"`
}

// Rest returns what the far End has yet to acknowledge.
func (e *End) Rest() Rest {
	e.mu.Lock()
	defer e.mu.Unlock()
	return Rest{e.outAt, bytes.Clone(e.out)}
}

// Finish delivers the Rest of a far End that has been closed, and closes this one once local has had time to read it.
func (e *End) Finish(rest Rest) {
	const readingTime = 5 * time.Second
	if e.accept(frameData, rest.Offset, rest.Data) == nil && e.accept(frameEnd, rest.Offset+uint64(len(rest.Data)), nil) == nil {
		time.AfterFunc(readingTime, e.Close)
	}
}

// Done is closed once the End is.
func (e *End) Done() <-chan struct{} { return e.done }

// Close closes the local connection and the link.
func (e *End) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.close()
}

func (e *End) close() {
	if !e.closed {
		e.closed = true
		e.setLink(nil)
		_ = e.local.Close()
		close(e.done)
	}
}

func (e *End) setLink(link net.Conn) {
	if e.link != nil {
		_ = e.link.Close()
	}
	e.link = link
	e.changed.Broadcast()
}

func (e *End) drop(link net.Conn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.link == link {
		e.setLink(nil)
		if e.finished() || e.refused && e.outDone {
			e.close()
		}
	}
}

// finished reports whether both streams have ended and been delivered.
func (e *End) finished() bool { return e.outDone && e.delivered > e.received }

func (e *End) readLocal() {
	buf := make([]byte, maxFrame)
	for {
		n, err := e.local.Read(buf)
		e.mu.Lock()
		for len(e.out)+n > window && !e.closed {
			e.changed.Wait()
		}
		e.out = append(e.out, buf[:n]...)
		e.outEnded = err != nil
		e.changed.Broadcast()
		e.mu.Unlock()
		e.moved()
		if err != nil {
			return
		}
	}
}

// writeLocal delivers received bytes to local. It runs apart from receive, so that a local peer that is not reading cannot
// hold up the acknowledgements for what it writes.
func (e *End) writeLocal() {
	for {
		e.mu.Lock()
		for len(e.in) == 0 && !e.inEnded && !e.closed {
			e.changed.Wait()
		}
		data, closed := e.in, e.closed
		e.in = nil
		e.mu.Unlock()
		if closed {
			return
		}
		if len(data) == 0 {
			tunnel.CloseWrite(e.local)
			e.deliver(1, false)
			return
		}
		_, err := e.local.Write(data)
		if err == nil {
			e.moved()
		}
		e.deliver(len(data), err != nil)
	}
}

func (e *End) deliver(n int, refused bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.delivered += uint64(n)
	e.refused = e.refused || refused
	e.changed.Broadcast()
}

func (e *End) send(link net.Conn) {
	var sent, acked uint64
	var frame []byte
	var reset bool
	for {
		e.mu.Lock()
		for frame = frame[:0]; len(frame) == 0 && e.link == link; {
			sent = max(sent, e.outAt)
			switch end := e.outAt + uint64(len(e.out)); {
			case acked < e.delivered:
				acked = e.delivered
				frame = appendFrame(frame, frameAck, acked, nil)
			case sent < end:
				data := e.out[sent-e.outAt:][:min(end-sent, maxFrame)]
				frame = appendFrame(frame, frameData, sent, data)
				sent += uint64(len(data))
			case sent == end && e.outEnded:
				frame = appendFrame(frame, frameEnd, end, nil)
				sent++
			case e.refused && e.outDone && !reset:
				// The reset waits for outDone, so that whatever local sent before it closed is delivered.
				frame, reset = appendFrame(frame, frameReset, 0, nil), true
			case e.finished():
				e.close()
			default:
				e.changed.Wait()
			}
		}
		e.mu.Unlock()
		if len(frame) == 0 {
			return
		}
		if _, err := link.Write(frame); err != nil {
			return // receive fails too, once it has read what the link still holds.
		}
	}
}

func appendFrame(frame []byte, kind byte, offset uint64, data []byte) []byte {
	frame = binary.BigEndian.AppendUint64(append(frame, kind), offset)
	return append(binary.BigEndian.AppendUint32(frame, uint32(len(data))), data...)
}

func (e *End) receive(link io.Reader) error {
	reader := bufio.NewReader(link)
	buf := make([]byte, headerSize+maxFrame)
	for {
		if _, err := io.ReadFull(reader, buf[:headerSize]); err != nil {
			return err
		}
		size := binary.BigEndian.Uint32(buf[9:])
		if size > maxFrame {
			return fmt.Errorf("frame of %d bytes", size)
		}
		data := buf[headerSize:][:size]
		if _, err := io.ReadFull(reader, data); err != nil {
			return err
		}
		if err := e.accept(buf[0], binary.BigEndian.Uint64(buf[1:]), data); err != nil {
			return err
		}
	}
}

// accept applies one frame. The far End may be hostile, so a frame that breaks
// the protocol closes the relay.
func (e *End) accept(kind byte, offset uint64, data []byte) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer e.changed.Broadcast()
	end := e.outAt + uint64(len(e.out))
	switch {
	case kind == frameData && offset <= e.received:
		fresh := data[min(e.received-offset, uint64(len(data))):]
		if len(fresh) == 0 || !e.inEnded && e.received+uint64(len(fresh))-e.delivered <= window {
			e.in = append(e.in, fresh...)
			e.received += uint64(len(fresh))
			e.filled = e.received-e.delivered > window-maxFrame
			return nil
		}
	case kind == frameReset:
		e.close()
		return net.ErrClosed
	case kind == frameEnd && offset == e.received:
		e.inEnded = true
		return nil
	case kind == frameAck && (offset <= end || offset == end+1 && e.outEnded):
		e.outDone = e.outDone || offset > end
		if offset = min(offset, end); offset > e.outAt {
			e.out, e.outAt = e.out[offset-e.outAt:], offset
		}
		return nil
	}
	e.close()
	return fmt.Errorf("bad frame of kind %d at offset %d", kind, offset)
}
