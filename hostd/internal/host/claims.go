package host

import (
	"context"
	"encoding/json"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// replyTimeout is how long an edge has to answer a notice before it loses its claim.
const replyTimeout = 2 * time.Second

// claim is the host's side of an edge's claim. It is granted, and is sent
// notices, only in a turn, so neither can overlap a transition.
type claim struct {
	conn    net.Conn
	replies chan hostapi.Reply // closed when the connection ends
}

// Claim wakes a persistent sleeper and then calls accept for the connection
// that is the claim. It returns when the claim ends. An error means that accept was not called.
func (h *Host) Claim(ctx context.Context, id uuid.UUID, demand sandbox.Demand, accept func() (net.Conn, error)) error {
	b, err := h.find(id)
	if err != nil {
		return err
	}
	earlierWake := b.record().LastWake
	var c *claim
	_, err = b.inTurn(ctx, func(ctx context.Context) error {
		if err := b.wakeOnDemand(ctx, demand); err != nil {
			return err
		}
		if !demand.Passive {
			b.touch(demand.Request)
		}
		grant := hostapi.Grant{Report: b.report()}
		if wake := b.record().LastWake; wake != earlierWake {
			grant.WokeFrom = wake.From
		}
		if conn, err := accept(); err == nil {
			c = b.grant(conn, grant)
		}
		return nil
	})
	if c == nil {
		return err
	}
	b.hold(c)
	return nil
}

// wakeOnDemand is wake for traffic, which wakes only persistent sandboxes, and those that were meant to be running.
func (b *box) wakeOnDemand(ctx context.Context, demand sandbox.Demand) error {
	record := b.record()
	if err := demand.Admits(&record); err != nil {
		return err
	}
	b.because(sandbox.ByTraffic, demand.Request)
	if record.State == sandbox.Creating || record.State != sandbox.Running && !record.Persistent && !b.manifest().ResumeOnStart {
		return sandbox.Errorf(sandbox.CodeNotRunning, "the sandbox is %s and is not persistent; resume it, or make it persistent so that requests wake it", record.State)
	}
	return b.wake(ctx)
}

func (b *box) grant(conn net.Conn, grant hostapi.Grant) *claim {
	c := &claim{conn: conn, replies: make(chan hostapi.Reply, 1)}
	c.send(grant)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.claims == nil {
		b.claims = map[*claim]struct{}{}
	}
	b.claims[c] = struct{}{}
	return c
}

// hold reads the edge's replies until the claim ends.
func (b *box) hold(c *claim) {
	var reply hostapi.Reply
	for decoder := json.NewDecoder(c.conn); !reply.Released; {
		if reply = (hostapi.Reply{}); decoder.Decode(&reply) != nil {
			b.touch("the loss of an edge") // The edge may have taken activity with it.
			break
		}
		select {
		case c.replies <- reply:
		default:
		}
	}
	_ = c.conn.Close()
	b.mu.Lock()
	delete(b.claims, c)
	b.mu.Unlock()
	close(c.replies)
}

func (c *claim) send(message any) {
	_ = c.conn.SetWriteDeadline(time.Now().Add(replyTimeout))
	if json.NewEncoder(c.conn).Encode(message) != nil {
		_ = c.conn.Close()
	}
}

// ask sends a notice and returns the reply. Silence reads as activity, and ends the claim.
func (c *claim) ask(notice hostapi.Notice, extra time.Duration) hostapi.Reply {
	c.send(notice)
	overdue := time.AfterFunc(replyTimeout+extra, func() { _ = c.conn.Close() })
	defer overdue.Stop()
	reply := <-c.replies
	if reply.Released {
		<-c.replies // The claim is off the list before the turn goes on.
	}
	return reply
}

func (b *box) eachClaim(fn func(*claim)) {
	var all sync.WaitGroup
	b.mu.Lock()
	for c := range b.claims {
		all.Go(func() { fn(c) })
	}
	b.mu.Unlock()
	all.Wait()
}

// recall asks for every claim back, and reports whether all were given.
func (b *box) recall(recall sandbox.Recall) bool {
	var refused atomic.Bool
	b.eachClaim(func(c *claim) {
		reply := c.ask(hostapi.Notice{Recall: &recall}, recall.Grace)
		b.touchAt(time.Now().Add(-reply.Idle), "")
		if !reply.Released {
			refused.Store(true)
		}
	})
	return !refused.Load()
}

// announce gives every edge with a claim the new record.
func (b *box) announce(record sandbox.Record) {
	b.eachClaim(func(c *claim) { c.ask(hostapi.Notice{Update: &record}, 0) })
}
