package activator

import (
	"context"
	"net"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/retry"
)

// Connection asks for a TCP connection that stays open while its sandbox sleeps.
type Connection struct {
	ID   uuid.UUID
	Port int
	// From names the client, for the record of a wake.
	From string
	// Terms decide whether the connection is let in, before any wake, and how long it may stay.
	Terms sandbox.Terms
	// Workspace, if set, is the only one that the sandbox may be in.
	Workspace string
	// Names, if there are any, are those of which the sandbox must have one, in lower case.
	Names []string
}

// Connect holds a connection and wakes its sandbox as for any other visit, and connects to the port.
// From then on the host counts the connection's bytes as activity.
func (a *Activator) Connect(ctx context.Context, c Connection) (net.Conn, error) {
	// The demand names no port, because the wait for one that requests share would cost the app an empty connection.
	v := &Visit{Context: ctx, Demand: sandbox.Demand{Cause: sandbox.Cause{Kind: sandbox.CauseConnection, Name: c.From, Port: c.Port}}}
	v.Allow = func(record *sandbox.Record) error {
		if !c.Terms.Allow(record, c.Port) || c.Workspace != "" && c.Workspace != record.Workspace || c.Names != nil && !slices.Contains(c.Names, strings.ToLower(record.Name)) {
			return sandbox.NotFound()
		}
		return nil
	}
	if err := v.Arrive(a, c.ID); err != nil {
		return nil, err
	}
	defer v.Leave()
	for c.Terms.TCP = true; ; {
		if err := v.Acquire(); err != nil {
			return nil, err
		}
		conn, err := v.dialHeld(sandbox.Dial{Port: c.Port, Wait: max(v.HoldLeft(), 0), Relayed: true, Terms: c.Terms})
		// These mean that the machine or its host daemon has gone, which ends the claim too. No byte has been sent.
		mayReturn := sandbox.Is(err, sandbox.CodeStaleEpoch) || sandbox.Is(err, sandbox.CodeHostUnavailable)
		if !mayReturn || v.HoldLeft() <= 0 || !retry.Pause(ctx, hostRetry/10) {
			return conn, err
		}
	}
}

// dialHeld counts the visit as held while the host waits for the port.
func (v *Visit) dialHeld(dial sandbox.Dial) (net.Conn, error) {
	r := v.route
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.activator.countHeld(r.held); err != nil {
		return nil, err
	}
	defer r.activator.held.Add(-1)
	r.held++
	r.mu.Unlock()
	conn, err := v.lease.claim.Dial(v.UseContext(), dial)
	r.mu.Lock()
	r.held--
	return conn, err
}
