package activator

import (
	"context"
	"net"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	// The wait for a port is made in rounds. A round that fails returns the list of the ports that do listen, for the
	// error message. The first round is short, so that even a short hold gets that list.
	firstPortWait, portWait = 200 * time.Millisecond, time.Second
	// spareLife is how long the connection that showed a port to be ready is kept for a request to use.
	spareLife = 500 * time.Millisecond
)

// Port is one port of a claimed sandbox.
type Port struct {
	lease  *lease
	number int

	// route.mu guards all below.
	ready   bool
	waiting *attempt
	waiters int
	pace    pace // paces the requests that waited
	pool    Pool
	// spare is the connection that showed the port to be ready. The first
	// request uses it, which spares the app an empty probe.
	spare net.Conn
}

// Pool is the connections to one Port that a way in keeps for its next requests.
type Pool interface {
	// CloseIdle closes the connections that are not in use. It is called when the claim ends.
	CloseIdle()
}

// Life ends when the host takes the machine away.
func (p *Port) Life() context.Context { return p.lease.life }

// Dial connects to the port. With terms, the connection is relayed, and stays open while the sandbox sleeps. An error is a DialError.
func (p *Port) Dial(ctx context.Context, terms *sandbox.Terms) (net.Conn, error) {
	dial := sandbox.Dial{Port: p.number}
	p.lease.route.mu.Lock()
	if terms != nil {
		dial.Relayed, dial.Terms = true, *terms
		p.dropSpare() // An unused spare would block a server that takes one connection at a time.
	}
	spare := p.spare
	p.spare = nil
	p.lease.route.mu.Unlock()
	if spare != nil {
		return spare, nil
	}
	conn, err := p.lease.claim.Dial(ctx, dial)
	if err != nil {
		return nil, DialError{err}
	}
	return conn, nil
}

// DialError is a failure to connect, after which a Visit can go back to waiting.
type DialError struct{ error }

func (e DialError) Unwrap() error { return e.error }

// port returns the state of a port. The caller holds route.mu.
func (l *lease) port(number int) *Port {
	if l.ports[number] == nil {
		l.ports[number] = &Port{lease: l, number: number}
	}
	return l.ports[number]
}

func (p *Port) dropSpare() {
	if p.spare != nil {
		_ = p.spare.Close()
		p.spare = nil
	}
}

// startPortWait returns the one wait that all requests for the port share. The caller holds route.mu.
func (l *lease) startPortWait(number int, wokeFrom sandbox.State) *attempt {
	p := l.port(number)
	if p.waiting == nil {
		a := newAttempt(stillWaking())
		if p.waiting = a; p.pace == nil || len(p.pace) > firstPace {
			p.pace = newPace()
		}
		l.route.activator.workers.Go(func() { l.awaitPort(a, p, number) })
	}
	if wokeFrom != "" {
		p.waiting.wokeFrom = wokeFrom
	}
	return p.waiting
}

func (l *lease) awaitPort(a *attempt, p *Port, number int) {
	mu := &l.route.mu
	for wait := firstPortWait; ; wait = portWait {
		began := time.Now()
		conn, err := l.claim.Dial(l.life, sandbox.Dial{Port: number, Wait: wait})
		if err != nil && l.life.Err() == nil {
			time.Sleep(hostRetry - time.Since(began)) // A refusal that comes at once must not make waiters spin.
		}
		mu.Lock()
		if sandbox.Is(err, sandbox.CodeNotListening) && p.waiters > 0 && l.route.lease == l {
			a.obstacle = err
			mu.Unlock()
			continue
		}
		p.dropSpare()
		p.waiting, p.ready, p.spare, a.err = nil, err == nil, conn, err
		close(a.done)
		mu.Unlock()
		if conn != nil {
			time.AfterFunc(spareLife, func() {
				mu.Lock()
				defer mu.Unlock()
				if p.spare == conn {
					p.dropSpare()
				}
			})
		}
		return
	}
}
