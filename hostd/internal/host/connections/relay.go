package connections

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/relays"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
	"github.com/rouse-proxy/rouse/hostd/internal/relay"
)

// Relay makes a connection to a port that stays open during sleep, then calls accept for the
// client's side. It returns when the connection ends. An error means that accept was not called.
func (g Guest) Relay(ctx context.Context, port int, wait time.Duration, terms sandbox.Terms, accept func() (net.Conn, error)) error {
	r := &relays.Relay{ID: rand.Text(), Terms: terms, Port: port}
	if terms.TCP {
		if err := g.connectDirectly(ctx, r, wait, accept); !errors.Is(err, errOnlyInside) {
			return err
		}
		wait = 0
	}
	var endOnHost *relay.End
	defer func() {
		if endOnHost != nil {
			endOnHost.Close()
		}
	}()
	open := func(ctx context.Context) (net.Conn, error) {
		features, err := g.run.Agent.Features(ctx)
		if err != nil {
			return nil, err
		}
		to := g.connection(port, wait)
		if to.Relay = r.ID; features.Has(sandbox.FeatureVisitorAddress) {
			return g.run.Agent.Connect(ctx, to)
		}
		// An older agent would make the visitor look local. So the relay's other end is on the host too, and ends with the machine.
		app, err := g.Dial(ctx, port, wait)
		if err != nil {
			return nil, err
		}
		near, far := net.Pipe()
		r.UntilSleep, endOnHost = true, relay.New(app, func() {})
		endOnHost.Attach(far)
		return near, nil
	}
	return g.serveRelay(r, false, accept, func() (net.Conn, error) { return g.connect(ctx, port, wait, open) })
}

// Stream is Relay for one of the agent's own streams.
func (g Guest) Stream(ctx context.Context, path string, query url.Values, untilSleep bool, accept func() (net.Conn, error)) error {
	r := &relays.Relay{ID: rand.Text(), UntilSleep: untilSleep}
	return g.serveRelay(r, g.isPlainCommand(ctx, path), accept, func() (link net.Conn, err error) {
		ctx, unbind := g.run.Bind(ctx)
		defer unbind()
		err = g.sandbox.Call(ctx, func(ctx context.Context) (err error) {
			link, err = g.run.Agent.OpenStream(ctx, r.ID, path, query)
			return err
		})
		return link, g.explain(err)
	})
}

// isPlainCommand reports whether a stream is that of a process with no terminal. Its client is waiting for the process to end.
func (g Guest) isPlainCommand(ctx context.Context, path string) bool {
	var process sandbox.Process
	pid, isProcess := strings.CutPrefix(path, "processes/")
	// If there is no such process, opening its stream reports the error.
	return isProcess && g.sandbox.Call(ctx, func(ctx context.Context) (err error) {
		process, err = g.run.Agent.Process(ctx, pid)
		return err
	}) == nil && !process.PTY
}

// serveRelay opens the guest's side and then the client's. With keepsAwake the relay is activity for as long as it is open, as an exec is.
func (g Guest) serveRelay(r *relays.Relay, keepsAwake bool, accept, open func() (net.Conn, error)) error {
	i := g.sandbox
	i.Relays.Opening.RLock()
	opened := sync.OnceFunc(i.Relays.Opening.RUnlock)
	defer opened()
	link, err := open()
	if err != nil {
		return err
	}
	client, err := accept()
	if err != nil {
		_ = link.Close()
		return nil // The client has gone. The agent drops its end at the next wake.
	}
	r.Start(client, link, func() bool { return i.Record().State != sandbox.Running })
	defer r.Close()
	// The machine may have ended meanwhile, or the port may have become private.
	if !i.Relays.AddIf(r, func() bool { record, run := i.RecordAndRun(); return run == g.run && r.AllowedBy(record) }) {
		return nil
	}
	opened()
	defer i.Relays.Remove(r)
	if keepsAwake {
		const what = "a wait for the end of a command"
		i.Activity.AddWaiters(1, what)
		defer i.Activity.AddWaiters(-1, what)
	}
	g.server.followRelay(i, r)
	return nil
}

// followRelay counts a relay's bytes as activity, and wakes the sandbox for them, until the relay ends.
func (s *Server) followRelay(i *instance.Instance, r *relays.Relay) {
	demand := sandbox.Demand{Cause: sandbox.Cause{Kind: sandbox.CauseMessage, Port: r.Port}}
	what, answer := demand.String(), awaitedAnswer{sandbox: i, relay: r, over: time.NewTimer(0)}
	defer answer.set(false)
	var expired <-chan time.Time
	if r.Token != "" {
		expired = time.After(time.Until(sandbox.TokenExpiry(r.Token)))
	}
	for {
		select {
		case <-r.End.Done():
			return
		case <-expired:
			_, _ = i.InTurn(context.Background(), transition.ApplySettings)
		case <-r.Changed:
		case <-answer.over.C:
		}
		record := i.Record()
		answer.update(record.SettingsOf(r.Port).AnswerWait())
		used := r.Used.Swap(false) && !r.Passive
		if used {
			i.Activity.Note(what)
			if record.State == sandbox.Running {
				i.Visited.Store(true)
			}
		}
		// The activity is noted first. A sleep that begins later is therefore called off, and a sleep that began earlier
		// holds the turn, which Busy shows.
		if linked, _, _ := r.End.State(); linked && !i.Busy() && i.Record().State == sandbox.Running {
			continue
		}
		if _, err := i.InTurn(context.Background(), func(t *instance.Turn) error { return s.reconnect(t, r, used, answer.isAwaited, demand) }); err != nil {
			return
		}
	}
}

// reconnect wakes the sandbox if the relay's client has sent something that has had no answer, and links the relay again.
func (s *Server) reconnect(t *instance.Turn, r *relays.Relay, used, awaitsAnswer bool, demand sandbox.Demand) error {
	select {
	case <-r.End.Done():
		return net.ErrClosed // A stop has closed the relay meanwhile, so do not wake the sandbox for it.
	default:
	}
	_, pending, ended := r.End.State()
	used = used || r.Used.Load() && !r.Passive
	// Bytes that arrived after the sleep began may have been delivered, but the app cannot have answered them.
	if heard := r.HeardAt.Load(); used && (pending || heard != nil && heard.After(t.SleepBegan)) {
		if err := s.wake(t, demand); err != nil {
			return err
		}
	}
	if t.Record().State == sandbox.Running {
		r.Link(t.Life, t.Run().Agent)
	} else if ended && !awaitsAnswer {
		// A client that only hangs up wakes nothing. The guest is told at the next wake that the relay has closed.
		t.Relays.Abandon(r)
		t.AgentOutdated.Store(true)
	} else {
		r.AnswerClose() // The close may have come as the guest fell asleep.
	}
	return nil
}
