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
	"github.com/rouse-proxy/rouse/hostd/internal/keptconn"
	"github.com/rouse-proxy/rouse/hostd/internal/relay"
)

// joinTimeout bounds the linking of one relay to a guest.
const joinTimeout = 5 * time.Second

// MaxOpen is the number of relays at which a sandbox gets no more TCP connections, in either direction.
const MaxOpen = 4096

// Set is the open relays of one sandbox. The zero value has none.
type Set struct {
	// Opening is held for reading from when a relay is opened in the agent until it is in the set. It is held for writing
	// while the agent is told which relays are open, or the agent would close a new relay that is missing from that list.
	Opening sync.RWMutex

	mu     sync.Mutex // guards all below
	relays map[*Relay]struct{}
	// held is set from Hold until Release or Unlink. A connection that was added meanwhile would miss the Hold.
	held bool
	// farewells are waiting for the next wake.
	farewells map[string]relay.Rest
}

// AddIf adds r if valid returns true. It calls valid under the set's lock, so whoever makes valid false later
// finds r in the set afterwards.
func (s *Set) AddIf(r *Relay, valid func() bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !valid() || s.held && r.kept != nil {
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

// Abandon ends a relay whose client has left while the guest sleeps. It keeps a WebSocket's close frame for the app.
func (s *Set) Abandon(r *Relay) {
	const maxFarewell = 256
	defer r.End.Close()
	if r.frames == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if rest := r.viaAgent.Rest(); len(rest.Data) > 0 && len(rest.Data) <= maxFarewell && len(s.farewells) < MaxOpen {
		if s.farewells == nil {
			s.farewells = map[string]relay.Rest{}
		}
		s.farewells[r.ID] = rest
	}
}

// TakeFarewells returns what Abandon has kept, by relay.
func (s *Set) TakeFarewells() map[string]relay.Rest {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.farewells
	s.farewells = nil
	return taken
}

// All returns the relays.
func (s *Set) All() []*Relay {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.relays))
}

// Len returns the number of relays.
func (s *Set) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.relays)
}

// PrepareClose has each WebSocket end with a close frame, whether the app or the host ends it.
func (s *Set) PrepareClose() {
	for _, r := range s.All() {
		r.prepareClose()
	}
}

// Close ends every relay.
func (s *Set) Close() {
	s.TakeFarewells()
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
		if r.kept != nil {
			r.kept.socket.Park()
			r.noteChange()
		} else if r.viaAgent.Attach(nil); r.UntilSleep {
			r.End.Close()
		}
	}
	s.setHeld(false)
}

func (s *Set) setHeld(held bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = held
}

func (s *Set) kept() (ends []*keptEnd) {
	for _, r := range s.All() {
		if r.kept != nil {
			ends = append(ends, r.kept)
		}
	}
	return ends
}

// KeptEnds names the direct connections, which a memory image that is taken now will hold.
func (s *Set) KeptEnds() (all []keptconn.Ends) {
	for _, end := range s.kept() {
		all = append(all, end.socket.Ends)
	}
	return all
}

// Hold stills the direct connections before a hibernation saves the guest's memory, and names them. Release or Unlink must follow.
func (s *Set) Hold() (held []keptconn.Ends) {
	s.setHeld(true)
	for _, end := range s.kept() {
		end.socket.Hold()
		held = append(held, end.socket.Ends)
	}
	return held
}

// Restore puts the direct connections in the gateway of a machine that has yet to run.
func (s *Set) Restore(gateway keptconn.Namespace) {
	for _, end := range s.kept() {
		end.socket.Restore(gateway)
	}
}

// Release lets the direct connections speak to their guest, after Hold or Restore.
func (s *Set) Release() {
	s.setHeld(false)
	for _, end := range s.kept() {
		end.release()
	}
}

// ResetOthers ends those of a restored guest's connections whose far side has left, or belongs to the sandbox that it was copied from.
func (s *Set) ResetOthers(gateway keptconn.Namespace, inImage []keptconn.Ends) error {
	open := map[keptconn.Ends]bool{}
	for _, end := range s.kept() {
		open[end.socket.Ends] = end.socket.IsConnected()
	}
	return keptconn.Reset(gateway, slices.DeleteFunc(slices.Clone(inImage), func(ends keptconn.Ends) bool { return open[ends] }))
}

// Link joins each relay to a machine that has woken, so that the app can speak first.
func (s *Set) Link(ctx context.Context, agent *agentapi.Client) {
	for _, r := range s.All() {
		r.Link(ctx, agent)
	}
}
