package host

import (
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/relay"
	"github.com/rouse-proxy/rouse/hostd/internal/wsconn"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

// relayed is an upgraded connection, such as a WebSocket. It holds no claim:
// it counts as activity while bytes move, stays open while the sandbox sleeps,
// and wakes it with the client's next bytes.
type relayed struct {
	sandbox.Terms
	id   string
	port int // 0 for one of the agent's own streams
	// untilSleep ends it with its machine.
	untilSleep bool
	// awaitsExit makes it activity for as long as it is open, as an exec is.
	awaitsExit bool
	end        *relay.End
	farEnd     *relay.End   // nil if that is in the agent
	frames     *wsconn.Conn // nil unless it is a WebSocket
	nudge      chan struct{}
	// used is set when more than keep-alives has moved, and heardAt is when the client last sent that.
	used    atomic.Bool
	heardAt atomic.Pointer[time.Time]
}

func (r *relayed) moved(fromClient bool) {
	if r.used.Store(true); fromClient {
		r.heardAt.Store(new(time.Now()))
	}
}

// watchedConn tells of every byte.
type watchedConn struct {
	net.Conn
	moved func(fromClient bool)
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.moved(true)
	}
	return n, err
}

func (c watchedConn) Write(p []byte) (int, error) {
	c.moved(false)
	return c.Conn.Write(p)
}

func (c watchedConn) CloseWrite() error {
	tunnel.CloseWrite(c.Conn)
	return nil
}

// warn has a WebSocket end with a close frame, whether the app or the host ends it.
func (r *relayed) warn() {
	if r.frames != nil {
		r.frames.Leave()
	}
}

func (r *relayed) close() {
	r.warn()
	r.end.Close()
}

// allowedBy reports whether the connection may stay open under the record.
func (r *relayed) allowedBy(record *sandbox.Record) bool {
	return r.port == 0 || r.ByOperator || record.IsPublic(r.port) ||
		r.TokenGeneration == record.TokenGeneration && time.Now().Before(sandbox.TokenExpiry(r.Token)) && !slices.Contains(record.RevokedTokens, r.Token)
}

func (r *relayed) String() string {
	if r.port == 0 {
		return "a terminal or a watch"
	}
	return fmt.Sprintf("a message on an open connection to port %d", r.port)
}
