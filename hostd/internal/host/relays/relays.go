// Package relays keeps the connections to one sandbox that stay open while it sleeps, such as WebSockets and terminals.
package relays

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
)

// joinTimeout bounds the linking of one relay to a guest.
const joinTimeout = 5 * time.Second

// Set is the open relays of one sandbox. The zero value has none.
type Set struct {
	// Opening is held for reading from when a relay is opened in the agent until it is in the set. It is held for writing
	// while the agent is told which relays are open, or the agent would close a new relay that is missing from that list.
	Opening sync.RWMutex

	mu     sync.Mutex // guards relays
	relays map[*Relay]struct{}
}

// AddIf adds r if valid returns true. It calls valid under the set's lock, so whoever makes valid false later
// finds r in the set afterwards.
func (s *Set) AddIf(r *Relay, valid func() bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !valid() {
		return false
	}
	if s.relays == nil {
		s.relays = map[*Relay]struct{}{}
	}
	s.relays[r] = struct{}{}
	return true
}

// Remove takes r out of the set.
func (s *Set) Remove(r *Relay) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.relays, r)
}

// All returns the relays.
func (s *Set) All() []*Relay {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.relays))
}

// PrepareClose has each WebSocket end with a close frame, whether the app or the host ends it.
func (s *Set) PrepareClose() {
	for _, r := range s.All() {
		r.prepareClose()
	}
}

// Close ends every relay.
func (s *Set) Close() {
	for _, r := range s.All() {
		r.Close()
	}
}

// CloseForbidden ends the relays to ports that are no longer public, or whose tokens have lapsed. It reports whether there were any.
func (s *Set) CloseForbidden(record sandbox.Record) (closed bool) {
	for _, r := range s.All() {
		if !r.AllowedBy(record) {
			r.Close()
			s.Remove(r) // The agent's next configuration must not list it.
			closed = true
		}
	}
	return closed
}

// Unlink detaches the relays from a machine that has ended, and closes those with UntilSleep.
func (s *Set) Unlink() {
	for _, r := range s.All() {
		if r.End.Attach(nil); r.UntilSleep {
			r.End.Close()
		}
	}
}

// Link joins each relay to a machine that has woken, so that the app can speak first.
func (s *Set) Link(ctx context.Context, agent *agentapi.Client) {
	for _, r := range s.All() {
		r.Link(ctx, agent)
	}
}
