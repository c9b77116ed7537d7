package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
)

const (
	// connectTimeout bounds a connection to a guest, beyond the wait for its port.
	connectTimeout = 5 * time.Second
	// bootRush is how long after a boot a refused dial is tried again from
	// outside. The agent's own wait would take CPU from an app that is starting.
	bootRush = 100 * time.Millisecond
)

// Guest is the machine of a running sandbox at one epoch. It is the only way to a guest.
type Guest struct {
	box      *box
	run      *run
	rushEnds time.Time
}

// Guest returns the machine that an edge has claimed, unless that machine is gone or paused.
func (h *Host) Guest(id uuid.UUID, epoch int64) (Guest, error) {
	b, err := h.find(id)
	if err != nil {
		return Guest{}, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.run == nil || b.man.Record.State != sandbox.Running || b.man.Record.Epoch != epoch {
		return Guest{}, staleEpoch()
	}
	guest := Guest{box: b, run: b.run}
	if record := b.man.Record; record.BootMode == sandbox.BootCold && (record.LastWake == nil || record.LastWake.From != sandbox.Paused) {
		guest.rushEnds = record.Since.Add(bootRush)
	}
	return guest, nil
}

// DialEarly connects to a port of a machine that is paused, or has just been unpaused, for an edge that is claiming it.
func (h *Host) DialEarly(ctx context.Context, id uuid.UUID, epoch int64, port int) (net.Conn, error) {
	b, err := h.find(id)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	record, r := b.man.Record, b.run
	b.mu.Unlock()
	// An open connection would keep the hook from a server that takes one at a time, and a change may replace the server.
	if r == nil || record.Epoch != epoch || !record.State.HasMachine() || record.AfterWake.Cmd != "" || b.unconfigured.Load() {
		return nil, staleEpoch()
	}
	if err := sandbox.CheckPort("port", port); err != nil {
		return nil, err
	}
	conn, err := r.Dial(ctx, port)
	if err != nil {
		return nil, sandbox.Errorf(sandbox.CodeNotListening, "port %d of the sandbox takes no early connection", port)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dialledEarly = true
	return conn, nil
}

func staleEpoch() error {
	return sandbox.Errorf(sandbox.CodeStaleEpoch, "the sandbox has slept or restarted meanwhile")
}

// Dial connects to a port, which has until wait to start listening.
func (g Guest) Dial(ctx context.Context, port int, wait time.Duration) (net.Conn, error) {
	return g.connect(ctx, port, wait, func(ctx context.Context) (net.Conn, error) {
		conn, err := g.run.Dial(ctx, port)
		for wait > 0 && errors.Is(err, syscall.ECONNREFUSED) && time.Now().Before(g.rushEnds) {
			time.Sleep(time.Millisecond)
			conn, err = g.run.Dial(ctx, port)
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			return g.dialInside(ctx, port, wait)
		}
		return conn, err
	})
}

func (g Guest) connection(port int, wait time.Duration) agentapi.Connection {
	record := g.box.record()
	return agentapi.Connection{Port: port, Wait: wait, RefuseLoopback: record.SettingsOf(port).RefuseLoopback}
}

// dialInside has the agent connect, which can wait for the port and reach loopback.
func (g Guest) dialInside(ctx context.Context, port int, wait time.Duration) (net.Conn, error) {
	features, err := g.run.agent.Features(ctx)
	if err != nil {
		return nil, err
	}
	to := g.connection(port, wait)
	inside, err := g.run.agent.Connect(ctx, to)
	if err != nil || features.Has(sandbox.FeatureVisitorAddress) {
		return inside, err
	}
	// An older agent may have come from loopback, so its connection is used only if there is no other way in.
	outside, err := g.run.Dial(ctx, port)
	if loopbackOnly := errors.Is(err, syscall.ECONNREFUSED); loopbackOnly && !to.RefuseLoopback {
		return inside, nil
	} else if loopbackOnly {
		err = agentapi.LoopbackRefused(port)
	}
	_ = inside.Close()
	return outside, err
}

func (g Guest) connect(ctx context.Context, port int, wait time.Duration, dial func(context.Context) (net.Conn, error)) (net.Conn, error) {
	if err := sandbox.CheckPort("port", port); err != nil {
		return nil, err
	}
	ctx, unbind := g.run.bind(ctx)
	defer unbind()
	ctx, cancel := context.WithTimeout(ctx, wait+connectTimeout)
	defer cancel()
	conn, err := dial(ctx)
	if err == nil {
		g.box.notePortWait(port)
	}
	switch {
	case err == nil || sandbox.Is(err, sandbox.CodeNotListening):
		return conn, err
	case g.run.life.Err() != nil:
		return nil, staleEpoch()
	}
	return nil, sandbox.Errorf(sandbox.CodeNotListening, "port %d of the sandbox is not accepting connections", port).Because(err)
}

// notePortWait completes the account of a wake, if this is the first connection to the port that it was for.
func (b *box) notePortWait(port int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wake := b.man.Record.LastWake
	if wake == nil || wake.From == sandbox.Paused && b.dialledEarly {
		return
	}
	if b.portWait == 0 && wake.At.After(b.host.opened) && strings.HasSuffix(wake.Request, fmt.Sprint(" on port ", port)) {
		b.portWait = time.Since(wake.At)
	}
}

// explain names the cause of a call to the agent that got no answer, or only part of one.
func (g Guest) explain(err error) error {
	if _, answered := errors.AsType[*sandbox.Error](err); answered || err == nil {
		return err
	}
	if cause := context.Cause(g.run.life); cause != nil && !errors.Is(cause, context.Canceled) {
		return sandbox.Errorf(sandbox.CodeInterrupted, "the request was cut, because the sandbox failed: %v", cause)
	}
	return sandbox.Errorf(sandbox.CodeBadGateway, "the sandbox stopped answering during the call").Because(err)
}

// Call passes a user's call to the agent, and copies the answer to out. Whatever
// the call has written is on disk before the answer begins or, for one that streams, before it ends.
func (g Guest) Call(ctx context.Context, method, target string, body io.Reader, streams bool, out io.Writer) error {
	ctx, unbind := g.run.bind(ctx)
	defer unbind()
	resp, err := g.run.agent.Do(ctx, method, target, body)
	if err != nil {
		return g.explain(err)
	}
	defer resp.Body.Close()
	if method != http.MethodGet && !streams {
		if err := g.sync(); err != nil {
			return err
		}
	}
	if _, err := io.Copy(out, resp.Body); err != nil || !streams {
		return g.explain(err)
	}
	return g.sync()
}

func (g Guest) sync() error {
	if err := g.run.Sync(); err != nil {
		return sandbox.Errorf(sandbox.CodeDiskFull, "the call ran, but the host could not put its writes on disk").Because(err)
	}
	return nil
}
