// Package wsconn follows the frames on the client's side of a relayed
// WebSocket. That lets the host tell messages from keep-alives, stand in for an
// app that is asleep, and close the socket cleanly.
package wsconn

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rouse-proxy/rouse/internal/tunnel"
)

const (
	opText, opClose, opPing, opPong = 1, 8, 9, 10
	maxControlPayload               = 125
	// ownFrameTimeout bounds the wait for a client that has stopped reading.
	ownFrameTimeout = time.Second
)

// Conn is the client's connection. Read and Write must each have one caller.
type Conn struct {
	net.Conn
	asleep func() bool
	moved  func(fromClient bool)
	// leaving is set once the host means to end the connection.
	leaving atomic.Bool

	// clientClose is the payload of the client's close frame, once Read has returned all of that.
	clientClose atomic.Pointer[[]byte]
	heartbeats  heartbeats

	in *bufio.Reader
	up framing
	// small is the frame that Read is in, if that may be a keep-alive or a close.
	small smallFrame

	mu     sync.Mutex // guards writes and all below
	status []byte     // the start of the app's answer
	down   framing
}

// smallFrame is a whole frame from the client, unmasked. size includes its header.
type smallFrame struct {
	opcode  byte
	payload []byte
	size    int
}

// New returns conn with its frames followed. It calls moved for all bytes but those of control frames and heartbeats.
func New(conn net.Conn, asleep func() bool, moved func(fromClient bool)) *Conn {
	return &Conn{Conn: conn, asleep: asleep, moved: moved, in: bufio.NewReader(conn)}
}

func (c *Conn) Read(p []byte) (int, error) {
	for {
		if _, err := c.in.Peek(1); err != nil {
			return 0, err
		}
		if !c.up.betweenFrames() {
			break
		}
		if c.small = c.peekSmall(); !c.standIn(c.small) {
			break
		}
		_, _ = c.in.Discard(c.small.size) // The bytes are buffered, so this cannot fail.
	}
	data, _ := c.in.Peek(min(len(p), c.in.Buffered())) // The same holds here.
	if c.up.headEnd == 0 {
		c.noteRequest(data)
	}
	n, message := c.up.step(data)
	if message && !c.small.isHeartbeat() {
		c.moved(true)
	}
	if c.small.opcode == opClose && c.up.betweenFrames() {
		if c.clientClose.Store(new(c.small.payload)); c.asleep() {
			c.AnswerClose()
		}
	}
	return c.in.Read(p[:n])
}

// peekSmall returns the client's next frame if it is a control frame or has the size of a heartbeat, and otherwise none.
func (c *Conn) peekSmall() smallFrame {
	const maskedHeader = 6
	header, err := c.in.Peek(2)
	if err != nil || header[1] < 0x80 || header[1] > 0x80|maxControlPayload {
		return smallFrame{}
	}
	opcode, length := header[0]&0x0f, int(header[1]&0x7f)
	if opcode < opClose && (header[0] != 0x80|opText || length != 1 || !c.heartbeats.on.Load()) {
		return smallFrame{}
	}
	frame, err := c.in.Peek(maskedHeader + length)
	if err != nil {
		return smallFrame{}
	}
	payload := bytes.Clone(frame[maskedHeader:])
	for i := range payload {
		payload[i] ^= frame[2+i%4]
	}
	return smallFrame{opcode, payload, len(frame)}
}

// standIn replies to a keep-alive as the sleeping app would. It reports whether the app is then not to get the frame.
func (c *Conn) standIn(frame smallFrame) bool {
	if frame.isHeartbeat() {
		return c.takeHeartbeat(string(frame.payload))
	}
	return frame.opcode == opPing && c.asleep() && c.send(opPong, frame.payload)
}

// AnswerClose completes the closing handshake for an app that sleeps, if the client has begun it. Read has passed
// the client's frame on, for the app to get at its next wake.
func (c *Conn) AnswerClose() {
	if payload := c.clientClose.Load(); payload != nil {
		c.closeAfter(func() { c.send(opClose, *payload) })
	}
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
		if rest = rest[n:]; message && !c.isAppsHeartbeat() || string(c.status) != switched {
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
	if c.heartbeats.stop(); !c.leaving.Load() {
		return c.Conn.Close()
	}
	c.closeAfter(c.sayGoodbye)
	return nil
}

// closeAfter sends a last frame and closes the connection, in the background and within a second.
func (c *Conn) closeAfter(lastFrame func()) {
	_ = c.SetWriteDeadline(time.Now().Add(ownFrameTimeout)) // It fails only on a connection that is closed.
	go func() {
		lastFrame()
		_ = c.Conn.Close() // Nobody is left to tell.
	}()
}
