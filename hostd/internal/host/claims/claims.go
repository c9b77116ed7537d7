// Package claims is the host's side of the claims that edges have on one sandbox.
package claims

import (
	"encoding/json"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// replyTimeout is how long an edge has to answer a notice before it loses its claim.
const replyTimeout = 2 * time.Second

// Set is the claims on one sandbox. The zero value has none. Claims are granted and sent notices only in the sandbox's
// turn, so neither a grant nor a notice can overlap a transition.
type Set struct {
	mu     sync.Mutex // guards claims
	claims map[*claim]struct{}
}

type claim struct {
	conn    net.Conn
	replies chan hostapi.Reply // closed when the connection ends
}

// Grant makes conn a claim. The caller must then call serve outside the turn, which returns when the claim has
// ended. If the edge went away without giving the claim back, serve calls onLoss first.
func (s *Set) Grant(conn net.Conn, grant hostapi.Grant) (serve func(onLoss func())) {
	c := &claim{conn: conn, replies: make(chan hostapi.Reply, 1)}
	c.send(grant)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.claims == nil {
		s.claims = map[*claim]struct{}{}
	}
	s.claims[c] = struct{}{}
	return func(onLoss func()) {
		if !c.readReplies() {
			onLoss()
		}
		_ = c.conn.Close()
		s.mu.Lock()
		delete(s.claims, c)
		s.mu.Unlock()
		close(c.replies)
	}
}

func (c *claim) readReplies() (released bool) {
	for decoder := json.NewDecoder(c.conn); !released; {
		var reply hostapi.Reply
		if decoder.Decode(&reply) != nil {
			return false
		}
		select {
		case c.replies <- reply:
		default:
		}
		released = reply.Released
	}
	return true
}

func (c *claim) send(message any) {
	_ = c.conn.SetWriteDeadline(time.Now().Add(replyTimeout))
	if json.NewEncoder(c.conn).Encode(message) != nil {
		_ = c.conn.Close()
	}
}

// ask sends a notice and returns the reply. An edge that is silent loses its claim, and its empty reply reads as activity just now.
func (c *claim) ask(notice hostapi.Notice, extra time.Duration) hostapi.Reply {
	c.send(notice)
	overdue := time.AfterFunc(replyTimeout+extra, func() { _ = c.conn.Close() })
	defer overdue.Stop()
	reply := <-c.replies
	if reply.Released {
		<-c.replies // Wait until the claim has left the set, before the turn goes on.
	}
	return reply
}

func (s *Set) list() []*claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.claims))
}

// Ask sends a notice to every edge with a claim at once, and returns their replies. Each edge has
// replyTimeout plus extra to answer.
func (s *Set) Ask(notice hostapi.Notice, extra time.Duration) []hostapi.Reply {
	all := s.list()
	replies := make([]hostapi.Reply, len(all))
	var asking sync.WaitGroup
	for n, c := range all {
		asking.Go(func() { replies[n] = c.ask(notice, extra) })
	}
	asking.Wait()
	return replies
}

// Close ends every claim with no notice.
func (s *Set) Close() {
	for _, c := range s.list() {
		_ = c.conn.Close()
	}
}
