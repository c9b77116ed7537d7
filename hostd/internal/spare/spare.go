// Package spare makes things ahead of need, so that a wake does not wait for what is slow to make.
package spare

import (
	"context"
	"slices"
	"sync"
	"time"
)

// refillDelay postpones making the next spare, so that the work does not slow the wake that took the last one.
const refillDelay = 250 * time.Millisecond

// Shelf is a pool that holds one spare of each of the most recently requested kinds.
type Shelf[K comparable, T any] struct {
	kinds   int
	make    func(context.Context, K) (*T, error)
	discard func(*T)
	workers sync.WaitGroup

	mu     sync.Mutex    // guards all below, and the slots
	slots  []*slot[K, T] // the most recently used last
	closed bool
}

// slot holds the spare of one kind.
type slot[K comparable, T any] struct {
	kind  K
	due   bool       // a refill is on its way
	spare *making[T] // nil until the refill
}

// making is a spare that may not be finished. Its fields may be read once done is closed.
type making[T any] struct {
	done   chan struct{}
	cancel context.CancelFunc
	thing  *T // nil after a failure
}

// NewShelf returns an empty shelf with room for that many kinds.
func NewShelf[K comparable, T any](kinds int, make func(context.Context, K) (*T, error), discard func(*T)) *Shelf[K, T] {
	return &Shelf[K, T]{kinds: kinds, make: make, discard: discard}
}

// Prefill starts making a spare before anything has asked for its kind.
func (s *Shelf[K, T]) Prefill(kind K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fill(s.slotFor(kind))
}

// Take returns the spare of a kind, or a new one if there is none.
func (s *Shelf[K, T]) Take(ctx context.Context, kind K) (*T, error) {
	s.mu.Lock()
	slot := s.slotFor(kind)
	taken := slot.spare
	slot.spare = nil
	if !slot.due {
		slot.due = true
		time.AfterFunc(refillDelay, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			slot.due = false
			s.fill(slot)
		})
	}
	s.mu.Unlock()
	if taken != nil {
		defer context.AfterFunc(ctx, taken.cancel)()
		if <-taken.done; taken.thing != nil {
			return taken.thing, nil
		}
	}
	return s.make(ctx, kind) // If making the spare failed, this reports the error to the caller.
}

// slotFor returns the slot of a kind, and marks it as the most recently used. If the shelf is full, a new slot
// replaces the least recently used one.
func (s *Shelf[K, T]) slotFor(kind K) *slot[K, T] {
	found := &slot[K, T]{kind: kind}
	if at := slices.IndexFunc(s.slots, func(other *slot[K, T]) bool { return other.kind == kind }); at >= 0 {
		found = s.slots[at]
		s.slots = slices.Delete(s.slots, at, at+1)
	}
	if s.slots = append(s.slots, found); len(s.slots) > s.kinds {
		s.empty(s.slots[0])
		s.slots = slices.Delete(s.slots, 0, 1)
	}
	return found
}

func (s *Shelf[K, T]) fill(slot *slot[K, T]) {
	if s.closed || slot.spare != nil || !slices.Contains(s.slots, slot) {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	m := &making[T]{done: make(chan struct{}), cancel: cancel}
	slot.spare = m
	s.workers.Go(func() {
		defer close(m.done)
		defer cancel()
		if thing, err := s.make(ctx, slot.kind); err == nil {
			m.thing = thing
		}
	})
}

func (s *Shelf[K, T]) empty(slot *slot[K, T]) {
	if m := slot.spare; m != nil {
		slot.spare = nil
		m.cancel()
		s.workers.Go(func() {
			if <-m.done; m.thing != nil {
				s.discard(m.thing)
			}
		})
	}
}

// Close discards the spares and makes no more.
func (s *Shelf[K, T]) Close() {
	s.mu.Lock()
	s.closed = true
	for _, slot := range s.slots {
		s.empty(slot)
	}
	s.mu.Unlock()
	s.workers.Wait()
}

// Keeper is a shelf for things of one kind.
type Keeper[T any] struct{ *Shelf[struct{}, T] }

// Keep starts making the first spare.
func Keep[T any](make func() (*T, error), discard func(*T)) Keeper[T] {
	shelf := NewShelf(1, func(context.Context, struct{}) (*T, error) { return make() }, discard)
	shelf.Prefill(struct{}{})
	return Keeper[T]{shelf}
}

// Take returns the spare, or a new one if there is none.
func (k Keeper[T]) Take() (*T, error) { return k.Shelf.Take(context.Background(), struct{}{}) }
