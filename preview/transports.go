package preview

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/activator"
	"github.com/rouse-proxy/rouse/preview/internal/pool"
)

// idleConnLife is below the keep-alive time of common servers (gunicorn's is
// 2 s), so that a request is not written to a connection that the app is closing.
const idleConnLife = 1500 * time.Millisecond

var limits = pool.Limits{IdleConns: 256, IdleLife: idleConnLife, HeaderBytes: 256 << 10, ContinueWait: time.Second}

// termsKey is where a request's context has the sandbox.Terms of its upgraded connection.
type termsKey struct{}

// transports are the connections to one port of one claimed sandbox.
type transports struct {
	plain *pool.Pool
	// h2c pools its connections, and upgrades opens a relayed one for each request.
	h2c, upgrades *http.Transport
}

func newTransports(port *activator.Port) activator.Pool {
	transport := func(relayed bool) *http.Transport {
		return &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				terms, _ := ctx.Value(termsKey{}).(*sandbox.Terms)
				return port.Dial(ctx, terms)
			},
			DisableKeepAlives:      relayed,
			DisableCompression:     true,
			MaxIdleConnsPerHost:    limits.IdleConns,
			IdleConnTimeout:        limits.IdleLife,
			ExpectContinueTimeout:  limits.ContinueWait,
			MaxResponseHeaderBytes: limits.HeaderBytes,
		}
	}
	t := &transports{pool.New(port.Life(), func() (net.Conn, error) { return port.Dial(port.Life(), nil) }, limits), transport(false), transport(true)}
	t.h2c.Protocols = new(http.Protocols)
	t.h2c.Protocols.SetUnencryptedHTTP2(true)
	return t
}

// CloseIdle implements activator.Pool.
func (t *transports) CloseIdle() {
	t.plain.CloseIdle()
	t.h2c.CloseIdleConnections()
}
