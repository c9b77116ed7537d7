package relays

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/relay"
	"github.com/rouse-proxy/rouse/hostd/internal/wsconn"
	"github.com/rouse-proxy/rouse/internal/notify"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

// Relay is one upgraded connection. It holds no claim: it counts as activity while
// bytes move, stays open while the sandbox sleeps, and wakes it with the client's next bytes.
type Relay struct {
	sandbox.Terms
	ID   string
	Port int // 0 for one of the agent's own streams
	// UntilSleep ends the relay with its machine.
	UntilSleep bool
	// End is the host's end. The other one is in the agent.
	End *relay.End
	// Changed gets a value when bytes have moved, or the link or the client has ended.
	Changed chan struct{}
	// Used is set when bytes other than keep-alives have moved, and HeardAt is when the client last sent such bytes.
	Used    atomic.Bool
	HeardAt atomic.Pointer[time.Time]

	frames *wsconn.Conn // nil unless it is a WebSocket
}

// Start relays between a client and a link to the other end. While asleep returns true, the host answers a WebSocket's pings itself.
func (r *Relay) Start(client, link net.Conn, asleep func() bool) {
	if r.WebSocket {
		r.frames = wsconn.New(client, asleep, r.noteBytes)
		client = r.frames
	} else {
		client = watchedConn{client, r.noteBytes}
	}
	r.Changed = make(chan struct{}, 1)
	r.End = relay.New(client, func() { notify.Send(r.Changed) })
	r.End.Attach(link)
}

func (r *Relay) noteBytes(fromClient bool) {
	if r.Used.Store(true); fromClient {
		r.HeardAt.Store(new(time.Now()))
	}
}

// Link joins the relay to the agent unless it is already linked. It closes a relay that the agent no longer has.
func (r *Relay) Link(ctx context.Context, agent *agentapi.Client) {
	if linked, _, _ := r.End.State(); linked {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	if link, err := agent.JoinRelay(ctx, r.ID); err == nil {
		r.End.Attach(link)
	} else {
		r.Close()
	}
}

func (r *Relay) prepareClose() {
	if r.frames != nil {
		r.frames.Leave()
	}
}

// Close ends the relay, and a WebSocket with a close frame.
func (r *Relay) Close() {
	r.prepareClose()
	r.End.Close()
}

// AllowedBy reports whether the relay may stay open under the record.
func (r *Relay) AllowedBy(record sandbox.Record) bool {
	return r.Port == 0 || r.ByOperator || record.IsPublic(r.Port) ||
		r.TokenGeneration == record.TokenGeneration && time.Now().Before(sandbox.TokenExpiry(r.Token)) && !slices.Contains(record.RevokedTokens, r.Token)
}

// watchedConn reports each read and write.
type watchedConn struct {
	net.Conn
	noteBytes func(fromClient bool)
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.noteBytes(true)
	}
	return n, err
}

func (c watchedConn) Write(p []byte) (int, error) {
	c.noteBytes(false)
	return c.Conn.Write(p)
}

func (c watchedConn) CloseWrite() error {
	tunnel.CloseWrite(c.Conn)
	return nil
}
