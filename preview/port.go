package preview

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/preview/internal/pool"
)

const (
	// The wait for a port is renewed in slices, each of which ends with the list
	// of the ports that do listen. The first is short, so that even a short hold has one.
	firstPortWait, portWait = 200 * time.Millisecond, time.Second
	// spareLife is how long the connection that found a port waits for a request.
	spareLife = 500 * time.Millisecond
	// idleConnLife is below the keep-alive time of common servers (gunicorn's is
	// 2 s), so that a request is not written to a connection that the app is closing.
	idleConnLife = 1500 * time.Millisecond
)

var limits = pool.Limits{IdleConns: 256, IdleLife: idleConnLife, HeaderBytes: 256 << 10, ContinueWait: time.Second}

// port is what a lease knows about one port. route.mu guards it.
type port struct {
	ready   bool
	waiting *attempt
	waiters int
	pace    pace // of those that waited
	pool    *pool.Pool
	// spare is the connection that showed the port to be ready. The first
	// request uses it, which spares the app an empty probe.
	spare net.Conn
}

func (p *port) dropSpare() {
	if p.spare != nil {
		_ = p.spare.Close()
		p.spare = nil
	}
}

// port returns the state of a port. The caller holds route.mu.
func (l *lease) port(number int) *port {
	if l.ports[number] == nil {
		dial := func() (net.Conn, error) { return l.dial(l.life, sandbox.Dial{Port: number}) }
		l.ports[number] = &port{pool: pool.New(l.life, dial, limits)}
	}
	return l.ports[number]
}

// startPortWait returns the one wait that all requests for the port share. The caller holds route.mu.
func (l *lease) startPortWait(number int, wokeFrom sandbox.State) *attempt {
	p := l.port(number)
	if p.waiting == nil {
		a := newAttempt(stillWaking())
		if p.waiting = a; p.pace == nil || len(p.pace) > firstPace {
			p.pace = newPace()
		}
		l.route.gate.workers.Go(func() { l.awaitPort(a, p, number) })
	}
	if wokeFrom != "" {
		p.waiting.wokeFrom = wokeFrom
	}
	return p.waiting
}

func (l *lease) awaitPort(a *attempt, p *port, number int) {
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

// dialError marks a failure before any byte of the request was sent.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// upstream is the URL by which a lease's transports know a port.
func upstream(u *url.URL, number int) {
	u.Scheme, u.Host = "http", "guest:"+strconv.Itoa(number)
}

// termsKey is where a request's context has the sandbox.Terms of its upgraded connection.
type termsKey struct{}

func (l *lease) newTransport(relayed bool) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			_, text, _ := net.SplitHostPort(address)
			number, _ := strconv.Atoi(text)
			terms, _ := ctx.Value(termsKey{}).(sandbox.Terms)
			return l.dial(ctx, sandbox.Dial{Port: number, Relayed: relayed, Terms: terms})
		},
		DisableKeepAlives:      relayed,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    limits.IdleConns,
		IdleConnTimeout:        limits.IdleLife,
		ExpectContinueTimeout:  limits.ContinueWait,
		MaxResponseHeaderBytes: limits.HeaderBytes,
	}
}

func (l *lease) dial(ctx context.Context, dial sandbox.Dial) (net.Conn, error) {
	l.route.mu.Lock()
	p := l.port(dial.Port)
	if dial.Relayed {
		p.dropSpare() // It would block a server that takes one connection at a time.
	}
	spare := p.spare
	p.spare = nil
	l.route.mu.Unlock()
	if spare != nil {
		return spare, nil
	}
	conn, err := l.claim.Dial(ctx, dial)
	if err != nil {
		return nil, dialError{err}
	}
	return conn, nil
}
