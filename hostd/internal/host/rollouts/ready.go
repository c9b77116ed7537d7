package rollouts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/internal/retry"
)

const (
	defaultWait = time.Minute
	// With no wait given, a rollout is given up once a request has been held for heldLimit, which leaves the rest of the
	// hold to go back in. It has at least leastWait, and twice what the app took last time.
	heldLimit, leastWait = 6 * time.Second, 3 * time.Second
	// maxEnds is how often a service may end before it counts as broken.
	maxEnds = 3
	// steadyTime is how long a service must have run to count as ready. Until then the port may be another process's, which it is about to fail on.
	steadyTime = 200 * time.Millisecond
)

// expectation is what a new release must do to count as ready.
type expectation struct {
	spec     sandbox.Spec
	services []string
	ports    []int
	// wait is the user's limit, or 0. tookBefore is how long the app last took to get ready, or 0 if that is not known.
	wait, tookBefore time.Duration
}

// await returns nil once the services run steadily and the ports answer.
func (e expectation) await(t *instance.Turn) error {
	r, began, limit := t.Run(), time.Now(), cmp.Or(e.wait, defaultWait)
	ctx, unbind := r.Bind(t.Life)
	defer unbind()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	awaitedSince := &t.AwaitedSince
	defer retry.Every(50*time.Millisecond, func() {
		held, took := awaitedSince.Load(), time.Since(began)
		if took > limit {
			giveUp(fmt.Errorf("it was not ready within %v", limit))
		} else if e.wait == 0 && e.tookBefore > 0 && held != nil && time.Since(*held) > heldLimit && took > max(leastWait, 2*e.tookBefore) {
			giveUp(fmt.Errorf("it was not ready after %v, and requests were waiting; if it needs longer, give it a wait", took.Round(time.Second)))
		}
	})()

	obstacle := errors.New("the sandbox does not answer")
	for steadySince, lastEnds := began, 0; ctx.Err() == nil; retry.Pause(ctx, 25*time.Millisecond) {
		err := e.checkPorts(ctx, r.Agent)
		inside, inspectErr := r.Agent.Inspect(ctx)
		if inspectErr != nil {
			continue
		}
		var ends int
		for _, name := range e.services {
			status := inside.Services[name]
			status.LastExit = t.Registry.Redactor(new(t.Manifest()))(status.LastExit)
			if ends += status.Restarts; status.Restarts >= maxEnds {
				return sandbox.Errorf(sandbox.CodeNotReady, "the command keeps ending, and must stay in the foreground: %.2500s", status.LastExit)
			} else if !status.Running {
				err, steadySince = fmt.Errorf("the command has ended: %.2500s", status.LastExit), time.Now()
			}
		}
		if ends != lastEnds {
			steadySince, lastEnds = time.Now(), ends
		}
		if err == nil && time.Since(steadySince) >= steadyTime {
			return nil
		}
		obstacle = cmp.Or(err, obstacle)
	}
	return sandbox.Errorf(sandbox.CodeNotReady, "%s: %v", t.ForTenant(context.Cause(ctx).Error()), obstacle)
}

func (e expectation) checkPorts(ctx context.Context, agent *agentapi.Client) error {
	for _, port := range e.ports {
		settings := e.spec.SettingsOf(port)
		if err := agent.AwaitReady(ctx, port, settings.ReadyPath, 100*time.Millisecond); err != nil {
			return err
		}
		if settings.ReadyPath != "" {
			continue
		}
		if err := probe(ctx, agent, port, settings.Protocol); err != nil {
			return err
		}
	}
	return nil
}

// probe checks that a port listens and, if it speaks HTTP, that it answers. A server such as gunicorn listens before it has loaded its app.
func probe(ctx context.Context, agent *agentapi.Client, port int, protocol string) error {
	isHTTP := protocol != sandbox.TCP && protocol != sandbox.H2C
	inside, err := agent.Inspect(ctx)
	if !isHTTP && err == nil && slices.Contains(inside.Listening, port) {
		return nil
	}
	if err == nil && len(inside.Listening) > 0 && !slices.Contains(inside.Listening, port) {
		return fmt.Errorf("the app listens on port %d, and not on %d", inside.Listening[0], port)
	}
	conn, err := agent.Connect(ctx, agentapi.Connection{Port: port})
	if err != nil {
		return err
	}
	defer conn.Close()
	if !isHTTP {
		return nil
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, _ = fmt.Fprintf(conn, "HEAD / HTTP/1.1\r\nHost: localhost:%d\r\nConnection: close\r\n\r\n", port) // A failure shows in the answer.
	if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
		return fmt.Errorf("port %d takes connections, and does not answer a request", port)
	}
	return nil
}
