// Package wsconn follows the frames on the client's side of a relayed
// WebSocket. That lets the host tell messages from keep-alives, stand in for an
// app that is asleep, and close the socket cleanly.
package wsconn

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rouse-proxy/rouse/internal/tunnel"
)

const (
	opClose, opPing, opPong = 8, 9, 10
	maxControlPayload       = 125
	// ownFrameTimeout bounds the wait for a client that has stopped reading.
	ownFrameTimeout = time.Second
)

// framing follows one direction: an HTTP head, and then frames.
type framing struct {
	headEnd  int    // how much of the blank line that ends the head has been seen
	header   []byte // of the frame that is starting
	left     uint64 // of its payload
	opcode   byte
	sawClose bool
}

const blankLine = "\r\n\r\n"

func (f *framing) betweenFrames() bool {
	return f.headEnd == len(blankLine) && len(f.header) == 0 && f.left == 0
}

// headerSize returns the size of a header from its second byte.
func headerSize(second byte) int {
	size := 2 + int(second>>7)*4
	switch second & 0x7f {
	case 126:
		size += 2
	case 127:
		size += 8
	}
	return size
}

// step takes bytes up to the end of the head or of a frame. It returns their number, and whether they are
// anything other than a control frame.
func (f *framing) step(data []byte) (n int, message bool) {
	if f.headEnd < len(blankLine) {
		for ; n < len(data) && f.headEnd < len(blankLine); n++ {
			if data[n] != blankLine[f.headEnd] {
				f.headEnd = 0
			}
			if data[n] == blankLine[f.headEnd] {
				f.headEnd++
			}
		}
		return n, true
	}
	for f.left == 0 && n < len(data) {
		f.header, n = append(f.header, data[n]), n+1
		f.opcode = f.header[0] & 0x0f
		if len(f.header) >= 2 && len(f.header) == headerSize(f.header[1]) {
			switch f.left = uint64(f.header[1] & 0x7f); f.left {
			case 126:
				f.left = uint64(binary.BigEndian.Uint16(f.header[2:]))
			case 127:
				f.left = binary.BigEndian.Uint64(f.header[2:])
			}
			f.header, f.sawClose = f.header[:0], f.sawClose || f.opcode == opClose
			break
		}
	}
	payload := min(f.left, uint64(len(data)-n))
	f.left -= payload
	return n + int(payload), f.opcode < opClose
}

// Conn is the client's connection. Read and Write must each have one caller.
type Conn struct {
	net.Conn
	asleep func() bool
	moved  func(fromClient bool)
	// leaving is set once the host means to end the connection.
	leaving atomic.Bool

	in *bufio.Reader
	up framing

	mu     sync.Mutex // guards writes and all below
	status []byte     // the start of the app's answer
	down   framing
}

// New returns conn with its frames followed. It calls moved for all bytes but those of control frames.
func New(conn net.Conn, asleep func() bool, moved func(fromClient bool)) *Conn {
	return &Conn{Conn: conn, asleep: asleep, moved: moved, in: bufio.NewReader(conn)}
}

func (c *Conn) Read(p []byte) (int, error) {
	for {
		start, err := c.in.Peek(1)
		if err != nil {
			return 0, err
		}
		if opcode := start[0] & 0x0f; !c.up.betweenFrames() || opcode != opPing && opcode != opClose || !c.asleep() || !c.answer(opcode) {
			break
		} else if opcode == opClose {
			return 0, io.EOF
		}
	}
	data, _ := c.in.Peek(min(len(p), c.in.Buffered())) // The bytes are buffered, so this cannot fail.
	n, message := c.up.step(data)
	if message {
		c.moved(true)
	}
	return c.in.Read(p[:n])
}

// answer takes the client's ping or close, and replies as the app would. It reports whether it could.
func (c *Conn) answer(opcode byte) bool {
	const maskedHeader = 6
	header, err := c.in.Peek(2)
	if err != nil || header[1] < 0x80 || header[1] > 0x80|maxControlPayload {
		return false
	}
	frame, err := c.in.Peek(maskedHeader + int(header[1]&0x7f))
	if err != nil {
		return false
	}
	payload := bytes.Clone(frame[maskedHeader:])
	for i := range payload {
		payload[i] ^= frame[2+i%4]
	}
	if opcode == opPing {
		opcode = opPong
	}
	sent := c.send(opcode, payload)
	if sent {
		_, _ = c.in.Discard(len(frame)) // The bytes are buffered, so this cannot fail.
	}
	return sent
}

// send writes a frame of our own, if the app's stream is between two frames and has not sent a close.
func (c *Conn) send(opcode byte, payload []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if string(c.status) != switched || !c.down.betweenFrames() || c.down.sawClose {
		return false
	}
	c.down.sawClose = opcode == opClose
	_, err := c.Conn.Write(append([]byte{0x80 | opcode, byte(len(payload))}, payload...))
	return err == nil
}

const switched = "HTTP/1.1 101"

func (c *Conn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status = append(c.status, data[:min(len(data), len(switched)-len(c.status))]...)
	for rest := data; len(rest) > 0; {
		n, message := c.down.step(rest)
		if rest = rest[n:]; message || string(c.status) != switched {
			c.moved(false)
		}
	}
	return c.Conn.Write(data)
}

// Leave has the connection end with a close frame, unless the app sends its own or is cut in the middle of a frame.
func (c *Conn) Leave() { c.leaving.Store(true) }

func (c *Conn) sayGoodbye() {
	const goingAway = 1001
	if c.leaving.Load() {
		c.send(opClose, binary.BigEndian.AppendUint16(nil, goingAway))
	}
}

// CloseWrite ends the app's direction.
func (c *Conn) CloseWrite() error {
	c.sayGoodbye()
	tunnel.CloseWrite(c.Conn)
	return nil
}

// Close does not wait for the client, and closes within a second.
func (c *Conn) Close() error {
	if !c.leaving.Load() {
		return c.Conn.Close()
	}
	go func() {
		c.sayGoodbye()
		_ = c.Conn.Close() // Nobody is left to tell.
	}()
	return c.SetWriteDeadline(time.Now().Add(ownFrameTimeout))
}
