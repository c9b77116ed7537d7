package host

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/relay"
)

// relayed is an upgraded connection, such as a WebSocket. It holds no claim:
// it counts as activity while bytes move, stays open while the sandbox sleeps,
// and wakes it with the client's next bytes.
type relayed struct {
	id   string
	port int // 0 for one of the agent's own streams
	// untilSleep ends it with its machine.
	untilSleep bool
	end        *relay.End
	nudge      chan struct{}
}

// Relay connects to a port through the agent, then calls accept for the
// client's side. It returns when the connection ends. An error means that accept was not called.
func (g Guest) Relay(ctx context.Context, port int, wait time.Duration, accept func() (net.Conn, error)) error {
	return g.relay(&relayed{port: port}, accept, func(id string) (net.Conn, error) {
		return g.connect(ctx, port, wait, func(ctx context.Context) (net.Conn, error) { return g.run.agent.OpenRelay(ctx, id, port, wait) })
	})
}

// Stream is Relay for one of the agent's own streams.
func (g Guest) Stream(ctx context.Context, path string, query url.Values, untilSleep bool, accept func() (net.Conn, error)) error {
	return g.relay(&relayed{untilSleep: untilSleep}, accept, func(id string) (link net.Conn, err error) {
		ctx, unbind := g.run.bind(ctx)
		defer unbind()
		err = g.box.call(ctx, func(ctx context.Context) (err error) {
			link, err = g.run.agent.OpenStream(ctx, id, path, query)
			return err
		})
		return link, g.explain(err)
	})
}

func (g Guest) relay(r *relayed, accept func() (net.Conn, error), open func(id string) (net.Conn, error)) error {
	b := g.box
	r.id, r.nudge = rand.Text(), make(chan struct{}, 1)
	b.opening.RLock()
	opened := sync.OnceFunc(b.opening.RUnlock)
	defer opened()
	link, err := open(r.id)
	if err != nil {
		return err
	}
	client, err := accept()
	if err != nil {
		_ = link.Close()
		return nil // The client has gone. The agent drops its end at the next wake.
	}
	r.end = relay.New(client, r.poke)
	defer r.end.Close()
	r.end.Attach(link)
	if b.track(r, g.run) {
		opened()
		defer b.untrack(r)
		b.tend(r)
	}
	return nil
}

// allowedBy reports whether the connection may stay open under the record.
func (r *relayed) allowedBy(record *sandbox.Record) bool {
	return r.port == 0 || record.IsPublic(r.port)
}

func (r *relayed) String() string {
	if r.port == 0 {
		return "input to a process"
	}
	return fmt.Sprintf("a message on an open connection to port %d", r.port)
}

func (r *relayed) poke() {
	select {
	case r.nudge <- struct{}{}:
	default:
	}
}

// track lists r, unless its machine has ended or its port has closed in the meantime.
func (b *box) track(r *relayed, opened *run) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.relays == nil {
		b.relays = map[*relayed]struct{}{}
	}
	valid := b.run == opened && r.allowedBy(&b.man.Record)
	if valid {
		b.relays[r] = struct{}{}
	}
	return valid
}

func (b *box) untrack(r *relayed) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.relays, r)
}

// tend keeps the sandbox awake for r's bytes until r ends.
func (b *box) tend(r *relayed) {
	for {
		select {
		case <-r.end.Done():
			return
		case <-r.nudge:
		}
		linked, pending, ended := r.end.State()
		if pending || !ended {
			b.touch()
		}
		// The touch comes first: a sleep that begins after it is called off, and
		// one that began before it holds the turn.
		if linked && len(b.turn) == 0 && b.record().State == sandbox.Running {
			continue
		}
		_, err := b.inTurn(context.Background(), func(ctx context.Context) error {
			_, pending, ended := r.end.State()
			if pending {
				if err := b.wakeOnDemand(ctx, sandbox.Demand{Request: r.String()}); err != nil {
					return err
				}
			}
			if b.record().State == sandbox.Running {
				b.relink(ctx, r)
			} else if ended {
				// A client that only hangs up wakes nothing. The agent hears of it at the next wake.
				r.end.Close()
				b.unconfigured = true
			}
			return nil
		})
		if err != nil {
			return
		}
	}
}

func (b *box) listRelays() []*relayed {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.relays))
}

func (b *box) closeRelays() {
	for _, r := range b.listRelays() {
		r.end.Close()
	}
}

// closePrivateRelays ends the connections to ports that are no longer public. It runs in a turn.
func (b *box) closePrivateRelays(record sandbox.Record) {
	for _, r := range b.listRelays() {
		if !r.allowedBy(&record) {
			r.end.Close()
			b.unconfigured = true
		}
	}
}

func (b *box) unlinkRelays() {
	for _, r := range b.listRelays() {
		if r.end.Attach(nil); r.untilSleep {
			r.end.Close()
		}
	}
}

// relinkRelays joins each open relay to the machine, so that the app can speak first.
func (b *box) relinkRelays(ctx context.Context) {
	for _, r := range b.listRelays() {
		b.relink(ctx, r)
	}
}

func (b *box) relink(ctx context.Context, r *relayed) {
	if linked, _, _ := r.end.State(); linked {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if link, err := b.current().agent.JoinRelay(ctx, r.id); err == nil {
		r.end.Attach(link)
	} else {
		r.end.Close()
	}
}
