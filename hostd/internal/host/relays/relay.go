package relays

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/keptconn"
	"github.com/rouse-proxy/rouse/hostd/internal/relay"
	"github.com/rouse-proxy/rouse/hostd/internal/wsconn"
	"github.com/rouse-proxy/rouse/internal/notify"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

// Relay is one upgraded connection, or one TCP connection. It holds no claim: it counts as activity while
// bytes move, stays open while the sandbox sleeps, and wakes it with the client's next bytes.
type Relay struct {
	sandbox.Terms
	ID   string
	Port int // 0 for one of the agent's own streams
	// Outbound means that the guest opened the connection, to a peer in the network that Terms names.
	Outbound bool
	// UntilSleep ends the relay with its machine.
	UntilSleep bool
	End        End
	// Changed gets a value when bytes have moved, or the link or the client has ended.
	Changed chan struct{}
	// Used is set when bytes other than keep-alives have moved, and HeardAt is when the client last sent such bytes.
	Used    atomic.Bool
	HeardAt atomic.Pointer[time.Time]

	// One of these is End.
	viaAgent *relay.End
	kept     *keptEnd

	frames  *wsconn.Conn // nil unless it is a WebSocket
	answers answers      // used only with Terms.TCP
}

// End is the host's end of a relay. *relay.End documents each method.
type End interface {
	State() (linked, pending, ended bool)
	Done() <-chan struct{}
	Close()
}

// Start relays between a client and a link to an end in the agent. While asleep returns true, the host answers a WebSocket's pings itself.
func (r *Relay) Start(client, link net.Conn, asleep func() bool) {
	if r.WebSocket {
		r.frames = wsconn.New(client, asleep, r.noteBytes)
		client = r.frames
	} else {
		client = watchedConn{client, r}
	}
	r.Changed = make(chan struct{}, 1)
	r.viaAgent = relay.New(client, r.noteChange)
	r.End = r.viaAgent
	r.viaAgent.Attach(link)
}

// Keep makes the relay a direct connection to the guest, whose socket is kept through sleep. No bytes move until Join.
// others is the number of relays that the sandbox has.
func (r *Relay) Keep(guest *net.TCPConn, others int) {
	// A connection that is fast in bulk takes a large buffer and a pipe, so only a sandbox's first few are.
	const maxWide = 32
	isWide := others < maxWide
	r.Changed = make(chan struct{}, 1)
	r.kept = &keptEnd{socket: keptconn.Keep(guest, isWide), isWide: isWide, moved: r.noteChange, done: make(chan struct{})}
	r.End = r.kept
}

// Join gives a relay that Keep has made its client, or for an outbound one its peer.
func (r *Relay) Join(far net.Conn) { r.kept.join(watchedConn{far, r}) }

func (r *Relay) noteChange() { notify.Send(r.Changed) }

func (r *Relay) noteBytes(fromClient bool) {
	if r.Used.Store(true); fromClient {
		r.HeardAt.Store(new(time.Now()))
	}
}

// AskedAt returns when a TCP client sent the bytes that it is waiting to have answered, or the zero time.
func (r *Relay) AskedAt() time.Time { return r.answers.askedAt() }

// Link joins the relay to a guest that is running, unless it is already linked. It closes a relay that the guest no longer has.
func (r *Relay) Link(ctx context.Context, agent *agentapi.Client) {
	if linked, _, _ := r.End.State(); linked {
		return
	} else if r.kept != nil {
		r.kept.release()
		return
	}
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	if link, err := agent.JoinRelay(ctx, r.ID); err == nil {
		r.viaAgent.Attach(link)
	} else {
		r.Close()
	}
}

// AnswerClose answers for a sleeping app, if the relay is a WebSocket that its client has begun to close.
func (r *Relay) AnswerClose() {
	if r.frames != nil {
		r.frames.AnswerClose()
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
	if r.Outbound {
		return record.Network == r.Network
	}
	return r.Port == 0 || r.Allow(&record, r.Port)
}

// watchedConn tells its relay of each read and write.
type watchedConn struct {
	net.Conn
	relay *Relay
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && c.relay.TCP {
		c.relay.answers.fromClient(p[:n])
	}
	// The end of a stream that has had no answer may be what the app is waiting for.
	if n > 0 || errors.Is(err, io.EOF) && !c.relay.AskedAt().IsZero() {
		c.relay.noteBytes(true)
	}
	return n, err
}

func (c watchedConn) Write(p []byte) (int, error) {
	c.noteWrite(p)
	return c.Conn.Write(p)
}

func (c watchedConn) noteWrite(p []byte) {
	if c.relay.noteBytes(false); c.relay.TCP {
		c.relay.answers.fromApp(p)
	}
}

func (c watchedConn) CloseWrite() error {
	c.relay.answers.end()
	tunnel.CloseWrite(c.Conn)
	return nil
}
