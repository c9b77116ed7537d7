package hostapi

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Tests change these.
var (
	// earlyLife is how long an early connection has to be opened and taken.
	earlyLife = 500 * time.Millisecond
	// earlyWait is how long a dial waits for the early connection. That connection can be slow, because a paused app whose
	// accept queue was full has dropped its first packet.
	earlyWait = 25 * time.Millisecond
)

// early is a connection to a paused guest. It is opened in parallel with the claim that wakes the guest, to save time.
type early struct {
	epoch int64
	port  int
	// conn yields the connection once, if it could be opened. The channel is then closed.
	conn   chan net.Conn
	cancel context.CancelFunc
}

// ClaimPaused is Claim for a sandbox that its record shows as paused. It connects to
// the demand's port meanwhile, and the claim's first plain Dial of that port gets the connection.
func (c *Client) ClaimPaused(ctx context.Context, record sandbox.Record, demand sandbox.Demand) (sandbox.Claim, sandbox.Report, error) {
	waiting, cancel := context.WithTimeout(ctx, earlyLife)
	e := &early{record.Epoch, demand.Port, make(chan net.Conn), cancel}
	go e.connect(waiting, c, fmt.Sprintf("%s/epochs/%d/early/%d", pathOf(record.ID), e.epoch, e.port))
	granted, report, err := c.Claim(ctx, record.ID, demand)
	// If anything but the unpause has changed the sandbox, the server behind the early connection may have been replaced.
	if err != nil || report.Record.Epoch != e.epoch || report.Record.Version > record.Version+1 {
		e.drop()
	} else {
		granted.(*claim).early = e
	}
	return granted, report, err
}

func (e *early) connect(ctx context.Context, c *Client, target string) {
	defer close(e.conn)
	defer e.cancel()
	conn, err := c.open(ctx, target)
	if err != nil {
		return // The ordinary dial will report the cause.
	}
	select {
	case e.conn <- conn:
	case <-ctx.Done():
		_ = conn.Close()
	}
}

// take returns nil unless there is an early connection that suits the dial.
func (e *early) take(dial sandbox.Dial) net.Conn {
	if e == nil || e.port != dial.Port {
		return nil
	} else if dial.Relayed {
		e.drop() // An unused connection would block a server that takes one connection at a time.
	}
	defer time.AfterFunc(earlyWait, e.cancel).Stop()
	return <-e.conn
}

// drop closes the early connection unless a dial has taken it, and returns once it is closed.
func (e *early) drop() {
	if e != nil {
		e.cancel()
		for conn := range e.conn {
			_ = conn.Close()
		}
	}
}
