package connections

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
)

const (
	// connectTimeout bounds a connection to a guest, beyond the wait for its port.
	connectTimeout = 5 * time.Second
	// redialAfterBoot is how long after a boot a refused dial is tried again from
	// outside. The agent's own wait for the port would take CPU from an app that is starting.
	redialAfterBoot = 100 * time.Millisecond
)

// Guest is the machine of a running sandbox at one epoch. It is an edge's only way to a guest.
type Guest struct {
	server      *Server
	sandbox     *instance.Instance
	run         *instance.Run
	redialUntil time.Time
}

// Dial connects to a port, which has until wait to start listening.
func (g Guest) Dial(ctx context.Context, port int, wait time.Duration) (net.Conn, error) {
	return g.connect(ctx, port, wait, func(ctx context.Context) (net.Conn, error) {
		conn, err := g.run.Dial(ctx, port)
		for wait > 0 && errors.Is(err, syscall.ECONNREFUSED) && time.Now().Before(g.redialUntil) {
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
	record := g.sandbox.Record()
	return agentapi.Connection{Port: port, Wait: wait, RefuseLoopback: record.SettingsOf(port).RefuseLoopback}
}

// dialInside has the agent connect, which can wait for the port and reach loopback.
func (g Guest) dialInside(ctx context.Context, port int, wait time.Duration) (net.Conn, error) {
	features, err := g.run.Agent.Features(ctx)
	if err != nil {
		return nil, err
	}
	to := g.connection(port, wait)
	inside, err := g.run.Agent.Connect(ctx, to)
	if err != nil || features.Has(sandbox.FeatureVisitorAddress) {
		return inside, err
	}
	// An older agent may have connected from loopback, which makes the visitor look local. So its connection is used only
	// if the app cannot be reached from outside.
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
	ctx, unbind := g.run.Bind(ctx)
	defer unbind()
	ctx, cancel := context.WithTimeout(ctx, 2*wait+connectTimeout)
	defer cancel()
	var conn net.Conn
	err := g.awaitReady(ctx, port, wait)
	if err == nil {
		conn, err = dial(ctx)
	}
	if err == nil {
		g.sandbox.NoteDial(port)
	}
	switch {
	case err == nil || sandbox.Is(err, sandbox.CodeNotListening):
		return conn, err
	case g.run.Life.Err() != nil:
		return nil, staleEpoch()
	}
	return nil, sandbox.Errorf(sandbox.CodeNotListening, "port %d of the sandbox is not accepting connections", port).Because(err)
}

// awaitReady waits for the checks of a port that has any, unless they have passed on this machine.
func (g Guest) awaitReady(ctx context.Context, port int, wait time.Duration) error {
	record := g.sandbox.Record()
	if isReady(record, g.run, port) {
		return nil
	}
	settings, configuration := record.SettingsOf(port), g.run.Configurations.Load()
	err := g.run.Agent.AwaitReady(ctx, port, settings.ReadyPath, wait)
	if err == nil {
		g.run.ReadyPorts.Store(sandbox.Port{Port: port, PortSettings: settings}, configuration)
	}
	return err
}

func isReady(record sandbox.Record, r *instance.Run, port int) bool {
	if !record.ChecksReadiness(port) {
		return true
	}
	passedAt, _ := r.ReadyPorts.Load(sandbox.Port{Port: port, PortSettings: record.SettingsOf(port)})
	return passedAt == r.Configurations.Load()
}

// explain names the cause of a call to the agent that got no answer, or only part of one.
func (g Guest) explain(err error) error {
	if _, answered := errors.AsType[*sandbox.Error](err); answered || err == nil {
		return err
	}
	if cause := context.Cause(g.run.Life); cause != nil && !errors.Is(cause, context.Canceled) {
		return sandbox.Errorf(sandbox.CodeInterrupted, "the request was cut, because the sandbox failed: %s", g.sandbox.ForTenant(cause.Error()))
	}
	return sandbox.Errorf(sandbox.CodeBadGateway, "the sandbox stopped answering during the call").Because(err)
}

// Call passes a user's call to the agent, and copies the answer to out. Whatever
// the call has written is on disk before the answer begins or, for one that streams, before it ends.
func (g Guest) Call(ctx context.Context, method, target string, body io.Reader, streams bool, out io.Writer) error {
	ctx, unbind := g.run.Bind(ctx)
	defer unbind()
	resp, err := g.run.Agent.Do(ctx, method, target, body)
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
