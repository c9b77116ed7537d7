package wsconn

import (
	"bytes"
	"regexp"
	"sync/atomic"
	"time"
)

// Socket.IO's heartbeats are text messages of one character. From version 4 of its transport, Engine.IO, the server
// pings, and a client that misses a ping connects again, which would wake the sandbox. Before that the client pings.
const enginePing, enginePong = "2", "3"

// standInPeriod is how often the host pings for a sleeping server. The server's own period is in a handshake that
// the host may not see, so this is below any that is in use.
const standInPeriod = time.Second

var engineRequest = regexp.MustCompile(`^GET \S*[?&]EIO=(\d)`)

// heartbeats is the state of a connection that speaks Engine.IO.
type heartbeats struct {
	on, stopped atomic.Bool
	// owed counts the pongs that the client has yet to send for the host's own pings.
	owed atomic.Int64
}

func (h *heartbeats) stop() { h.stopped.Store(true) }

// isHeartbeat relies on peekSmall, which returns a text frame only if the connection speaks Engine.IO.
func (f smallFrame) isHeartbeat() bool {
	return f.opcode == opText && (string(f.payload) == enginePing || string(f.payload) == enginePong)
}

// isAppsHeartbeat reports whether the app's present frame is a heartbeat. The caller holds c.mu.
func (c *Conn) isAppsHeartbeat() bool {
	return c.heartbeats.on.Load() && c.down.opcode == opText && c.down.size == 1
}

// noteRequest looks for Engine.IO at the start of the client's request. Compressed heartbeats cannot be read, and only an edge of
// an earlier release lets a client ask for those.
func (c *Conn) noteRequest(start []byte) {
	if bytes.Contains(start, []byte("permessage-deflate")) {
		return
	}
	if version := engineRequest.FindSubmatch(start); version != nil && !c.heartbeats.on.Swap(true) && version[1][0] >= '4' {
		time.AfterFunc(standInPeriod, c.pingWhileAsleep)
	}
}

// pingWhileAsleep repeats itself until the connection is closed.
func (c *Conn) pingWhileAsleep() {
	if c.heartbeats.stopped.Load() {
		return
	}
	if c.asleep() {
		if c.heartbeats.owed.Add(1); !c.send(opText, []byte(enginePing)) {
			c.heartbeats.owed.Add(-1)
		}
	}
	time.AfterFunc(standInPeriod, c.pingWhileAsleep)
}

// takeHeartbeat reports whether a heartbeat from the client is the host's to deal with, and deals with it.
func (c *Conn) takeHeartbeat(text string) bool {
	if text == enginePing {
		return c.asleep() && c.send(opText, []byte(enginePong))
	}
	if c.heartbeats.owed.Load() <= 0 {
		return false
	}
	c.heartbeats.owed.Add(-1)
	return true
}
