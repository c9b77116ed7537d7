// Package spare makes things ahead of need, so that a wake does not wait for what is slow to make.
package spare

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// refillDelay postpones making the next spare, so that the work does not slow the wake that took the last one.
const refillDelay = 250 * time.Millisecond

// demandLife is how long extra spares are kept after the last one was asked for.
const demandLife = 15 * time.Second

// Shelf is a pool that holds a spare of each of the most recently requested kinds, and more of a kind while those are
// asked for faster than they are replaced.
type Shelf[K comparable, T any] struct {
	kinds, most int
	make        func(context.Context, K) (*T, error)
	discard     func(*T)
	workers     sync.WaitGroup
	// making counts the takers that found no spare, and are making their own.
	making atomic.Int32

	mu     sync.Mutex    // guards all below, and the slots
	slots  []*slot[K, T] // the most recently used last
	closed bool
}

// slot holds the spares of one kind.
type slot[K comparable, T any] struct {
	kind   K
	due    bool // a refill is on its way
	spares []*making[T]
	// wanted is how many a refill brings it to. relax sets that back to 1.
	wanted int
	relax  *time.Timer
}

// making is a spare that may not be finished. Its fields may be read once done is closed.
type making[T any] struct {
	done   chan struct{}
	cancel context.CancelFunc
	thing  *T // nil after a failure
}

// NewShelf returns an empty shelf with room for that many kinds, and for up to most spares of each.
func NewShelf[K comparable, T any](kinds, most int, make func(context.Context, K) (*T, error), discard func(*T)) *Shelf[K, T] {
	return &Shelf[K, T]{kinds: kinds, most: most, make: make, discard: discard}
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
	var taken *making[T]
	if len(slot.spares) > 0 {
		taken, slot.spares = slot.spares[0], slot.spares[1:]
	} else if slot.due {
		slot.wanted = min(slot.wanted+1, s.most)
	}
	s.relaxLater(slot)
	if !slot.due {
		s.refillLater(slot)
	}
	s.mu.Unlock()
	if taken != nil {
		defer context.AfterFunc(ctx, taken.cancel)()
		if <-taken.done; taken.thing != nil {
			return taken.thing, nil
		}
	}
	s.making.Add(1)
	defer s.making.Add(-1)
	return s.make(ctx, kind) // If making the spare failed, this reports the error to the caller.
}

// refillLater refills a slot after refillDelay, or later still if that would take the CPUs from takers who are waiting.
func (s *Shelf[K, T]) refillLater(slot *slot[K, T]) {
	slot.due = true
	time.AfterFunc(refillDelay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if slot.due = false; s.making.Load() > 0 {
			s.refillLater(slot)
		} else {
			s.fill(slot)
		}
	})
}

// relaxLater discards a slot's extra spares once none has been asked for in a while.
func (s *Shelf[K, T]) relaxLater(slot *slot[K, T]) {
	if slot.relax != nil {
		slot.relax.Stop()
	}
	if slot.wanted > 1 {
		slot.relax = time.AfterFunc(demandLife, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			slot.wanted = 1
			s.reduce(slot, 1)
		})
	}
}

// slotFor returns the slot of a kind, and marks it as the most recently used. If the shelf is full, a new slot
// replaces the least recently used one.
func (s *Shelf[K, T]) slotFor(kind K) *slot[K, T] {
	found := &slot[K, T]{kind: kind, wanted: 1}
	if at := slices.IndexFunc(s.slots, func(other *slot[K, T]) bool { return other.kind == kind }); at >= 0 {
		found = s.slots[at]
		s.slots = slices.Delete(s.slots, at, at+1)
	}
	if s.slots = append(s.slots, found); len(s.slots) > s.kinds {
		s.reduce(s.slots[0], 0)
		s.slots = slices.Delete(s.slots, 0, 1)
	}
	return found
}

func (s *Shelf[K, T]) fill(slot *slot[K, T]) {
	for !s.closed && len(slot.spares) < slot.wanted && slices.Contains(s.slots, slot) {
		s.addSpare(slot)
	}
}

func (s *Shelf[K, T]) addSpare(slot *slot[K, T]) {
	ctx, cancel := context.WithCancel(context.Background())
	m := &making[T]{done: make(chan struct{}), cancel: cancel}
	slot.spares = append(slot.spares, m)
	s.workers.Go(func() {
		defer close(m.done)
		defer cancel()
		if thing, err := s.make(ctx, slot.kind); err == nil {
			m.thing = thing
		}
	})
}

// reduce discards all but keep of a slot's spares.
func (s *Shelf[K, T]) reduce(slot *slot[K, T], keep int) {
	for len(slot.spares) > keep {
		m := slot.spares[len(slot.spares)-1]
		slot.spares = slot.spares[:len(slot.spares)-1]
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
		s.reduce(slot, 0)
	}
	s.mu.Unlock()
	s.workers.Wait()
}

// Keeper is a shelf for things of one kind.
type Keeper[T any] struct{ *Shelf[struct{}, T] }

// Keep starts making the first spare.
func Keep[T any](make func() (*T, error), discard func(*T)) Keeper[T] {
	shelf := NewShelf(1, 1, func(context.Context, struct{}) (*T, error) { return make() }, discard)
	shelf.Prefill(struct{}{})
	return Keeper[T]{shelf}
}

// Take returns the spare, or a new one if there is none.
func (k Keeper[T]) Take() (*T, error) { return k.Shelf.Take(context.Background(), struct{}{}) }
