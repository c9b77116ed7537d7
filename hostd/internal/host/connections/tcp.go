package connections

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/relays"
	"github.com/rouse-proxy/rouse/internal/retry"
)

// errOnlyInside means that only the agent can reach a port, or say why nothing can.
var errOnlyInside = errors.New("the port takes no connection from outside the guest")

// connectDirectly serves a TCP client over a connection from the gateway, which is three times as fast as one through the agent.
func (g Guest) connectDirectly(ctx context.Context, r *relays.Relay, wait time.Duration, accept func() (net.Conn, error)) error {
	i := g.sandbox
	if i.Relays.Len() >= relays.MaxOpen {
		return sandbox.Errorf(sandbox.CodeTooManyHeld, "the limit of %d open connections for one sandbox is reached", relays.MaxOpen)
	}
	giveUp := time.Now().Add(wait)
	guest, err := g.connect(ctx, r.Port, wait, func(ctx context.Context) (net.Conn, error) { return g.dialKept(ctx, r.Port, giveUp) })
	if err != nil {
		return err
	}
	r.Keep(guest.(*net.TCPConn), i.Relays.Len())
	defer r.Close()
	// The relay is listed before its client can send a byte, so that a sleep finds it.
	if !i.Relays.AddIf(r, func() bool { record, run := i.RecordAndRun(); return run == g.run && r.AllowedBy(record) }) {
		return staleEpoch()
	}
	defer i.Relays.Remove(r)
	if client, err := accept(); err == nil {
		r.Join(client)
		g.server.followRelay(i, r)
	}
	return nil
}

// dialKept dials until the port accepts. It makes no other connection to the app, because some servers count an empty one against its client.
func (g Guest) dialKept(ctx context.Context, port int, giveUp time.Time) (net.Conn, error) {
	link := g.sandbox.Link.Load()
	for pauses, listens := retry.Doubling(time.Millisecond, 25*time.Millisecond), false; link != nil; {
		conn, err := link.DialKept(ctx, port)
		switch {
		case err == nil:
			return conn, nil
		case !errors.Is(err, syscall.ECONNREFUSED):
			return nil, err
		case listens || time.Now().After(giveUp):
			return nil, errOnlyInside
		case time.Now().After(g.redialUntil):
			inside, _ := g.run.Agent.Inspect(ctx) // A guest that does not answer has no port.
			listens = slices.Contains(inside.Listening, port)
		}
		if !listens && !retry.Pause(ctx, pauses.NextBackOff()) {
			return nil, ctx.Err()
		}
	}
	return nil, errOnlyInside
}

// awaitedAnswer keeps a sandbox awake while a TCP client waits for its app, as one does during a long query.
type awaitedAnswer struct {
	sandbox   *instance.Instance
	relay     *relays.Relay
	isAwaited bool
	// over fires when the client has waited for too long to count.
	over *time.Timer
	what string
}

func (a *awaitedAnswer) update(limit time.Duration) {
	left := time.Until(a.relay.AskedAt().Add(limit))
	if a.set(left > 0); left > 0 {
		a.over.Reset(left)
	}
}

func (a *awaitedAnswer) set(isAwaited bool) {
	if isAwaited == a.isAwaited {
		return
	} else if a.what == "" {
		a.what = fmt.Sprintf("a wait for an answer from port %d", a.relay.Port)
	}
	if a.isAwaited = isAwaited; isAwaited {
		a.sandbox.Activity.AddWaiters(1, a.what)
	} else {
		a.over.Stop()
		a.sandbox.Activity.AddWaiters(-1, a.what)
	}
}
