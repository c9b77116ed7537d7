package host

import (
	"context"
	"crypto/rand"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/relay"
	"github.com/rouse-proxy/rouse/hostd/internal/wsconn"
)

// Relay connects to a port through the agent, then calls accept for the
// client's side. It returns when the connection ends. An error means that accept was not called.
func (g Guest) Relay(ctx context.Context, port int, wait time.Duration, terms sandbox.Terms, accept func() (net.Conn, error)) error {
	r := &relayed{Terms: terms, port: port}
	return g.relay(r, accept, func() (net.Conn, error) {
		return g.connect(ctx, port, wait, func(ctx context.Context) (net.Conn, error) { return g.openRelay(ctx, r, wait) })
	})
}

// openRelay returns the first link to an End that is connected to the app.
func (g Guest) openRelay(ctx context.Context, r *relayed, wait time.Duration) (net.Conn, error) {
	features, err := g.run.agent.Features(ctx)
	if err != nil {
		return nil, err
	}
	to := g.connection(r.port, wait)
	if to.Relay = r.id; features.Has(sandbox.FeatureVisitorAddress) {
		return g.run.agent.Connect(ctx, to)
	}
	// An older agent would make the visitor look local. The other End is then on the host too, and ends with the machine.
	app, err := g.Dial(ctx, r.port, wait)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	r.untilSleep, r.farEnd = true, relay.New(app, func() {})
	r.farEnd.Attach(far)
	return near, nil
}

// Stream is Relay for one of the agent's own streams.
func (g Guest) Stream(ctx context.Context, path string, query url.Values, untilSleep bool, accept func() (net.Conn, error)) error {
	r := &relayed{untilSleep: untilSleep, awaitsExit: g.isPlainCommand(ctx, path)}
	return g.relay(r, accept, func() (link net.Conn, err error) {
		ctx, unbind := g.run.bind(ctx)
		defer unbind()
		err = g.box.call(ctx, func(ctx context.Context) (err error) {
			link, err = g.run.agent.OpenStream(ctx, r.id, path, query)
			return err
		})
		return link, g.explain(err)
	})
}

// isPlainCommand reports whether a stream is that of a process with no terminal. Its client is waiting for it to end.
func (g Guest) isPlainCommand(ctx context.Context, path string) bool {
	var process sandbox.Process
	pid, isProcess := strings.CutPrefix(path, "processes/")
	// If there is no such process, the opening of its stream says so.
	return isProcess && g.box.call(ctx, func(ctx context.Context) (err error) {
		process, err = g.run.agent.Process(ctx, pid)
		return err
	}) == nil && !process.PTY
}

func (g Guest) relay(r *relayed, accept func() (net.Conn, error), open func() (net.Conn, error)) error {
	b := g.box
	r.id, r.nudge = rand.Text(), make(chan struct{}, 1)
	b.opening.RLock()
	opened := sync.OnceFunc(b.opening.RUnlock)
	defer opened()
	link, err := open()
	if err != nil {
		return err
	}
	if r.farEnd != nil {
		defer r.farEnd.Close()
	}
	client, err := accept()
	if err != nil {
		_ = link.Close()
		return nil // The client has gone. The agent drops its end at the next wake.
	}
	if r.WebSocket {
		r.frames = wsconn.New(client, func() bool { return b.record().State != sandbox.Running }, r.moved)
		client = r.frames
	} else {
		client = watchedConn{client, r.moved}
	}
	r.end = relay.New(client, func() { signal(r.nudge) })
	defer r.close()
	r.end.Attach(link)
	if b.track(r, g.run) {
		opened()
		defer b.untrack(r)
		if r.awaitsExit {
			defer b.countWaiter()()
		}
		b.tend(r)
	}
	return nil
}

// countWaiter makes the sandbox active until the function that it returns is called.
func (b *box) countWaiter() (done func()) {
	add := func(n int) {
		b.touch("a wait for the end of a command")
		b.mu.Lock()
		defer b.mu.Unlock()
		b.waiters += n
	}
	add(1)
	return func() { add(-1) }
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
	var expired <-chan time.Time
	if r.Token != "" {
		expired = time.After(time.Until(sandbox.TokenExpiry(r.Token)))
	}
	for {
		select {
		case <-r.end.Done():
			return
		case <-expired:
			_, _ = b.inTurn(context.Background(), func(ctx context.Context) error {
				if b.closeBarredRelays(); b.unconfigured.Load() && b.record().State == sandbox.Running {
					return b.configure(ctx, b.current()) // That closes the app's end.
				}
				return nil
			})
		case <-r.nudge:
		}
		used := r.used.Swap(false) && !r.Passive
		if used {
			b.touch(r.String())
		}
		// The touch comes first: a sleep that begins after it is called off, and
		// one that began before it holds the turn.
		if linked, _, _ := r.end.State(); linked && len(b.turn) == 0 && b.record().State == sandbox.Running {
			continue
		}
		_, err := b.inTurn(context.Background(), func(ctx context.Context) error {
			select {
			case <-r.end.Done():
				return net.ErrClosed // A stop has closed it meanwhile, and must not be undone for it.
			default:
			}
			_, pending, ended := r.end.State()
			used = used || r.used.Load() && !r.Passive
			// What came during the sleep may have been delivered, but cannot have been answered.
			if heard := r.heardAt.Load(); used && (pending || heard != nil && heard.After(b.retiredAt)) {
				if err := b.wakeOnDemand(ctx, sandbox.Demand{Request: r.String()}); err != nil {
					return err
				}
			}
			if b.record().State == sandbox.Running {
				b.relink(ctx, r)
			} else if ended {
				// A client that only hangs up wakes nothing. The agent hears of it at the next wake.
				r.end.Close()
				b.unconfigured.Store(true)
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

func (b *box) warnRelays() {
	for _, r := range b.listRelays() {
		r.warn()
	}
}

func (b *box) closeRelays() {
	for _, r := range b.listRelays() {
		r.close()
	}
}

// closeBarredRelays ends the connections to ports that are no longer public, or whose tokens have lapsed. It runs in a turn.
func (b *box) closeBarredRelays() {
	record := b.record()
	for _, r := range b.listRelays() {
		if !r.allowedBy(&record) {
			r.close()
			b.untrack(r) // The next word to the agent must not list it.
			b.unconfigured.Store(true)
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
		r.close()
	}
}
