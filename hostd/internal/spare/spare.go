// Package spare keeps one of something ready that a wake needs and that is slow to make.
package spare

import (
	"sync"
	"time"
)

// refillDelay keeps the making of the next spare out of the wake that took the last.
const refillDelay = 250 * time.Millisecond

// Keeper holds the spare.
type Keeper[T any] struct {
	make    func() (*T, error)
	discard func(*T)

	mu     sync.Mutex // guards all below
	spare  *T
	refill *time.Timer
	closed bool
}

// Keep starts making the first spare.
func Keep[T any](make func() (*T, error), discard func(*T)) *Keeper[T] {
	k := &Keeper[T]{make: make, discard: discard}
	k.refill = time.AfterFunc(0, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.spare == nil && !k.closed {
			k.spare, _ = make() // Take tries again, and has a caller to tell.
		}
	})
	return k
}

// Take returns the spare, or a new one if there is none.
func (k *Keeper[T]) Take() (*T, error) {
	k.mu.Lock()
	taken := k.spare
	k.spare = nil
	k.refill.Reset(refillDelay)
	k.mu.Unlock()
	if taken == nil {
		return k.make()
	}
	return taken, nil
}

// Close discards the spare and makes no more.
func (k *Keeper[T]) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.refill.Stop(); k.spare != nil {
		k.discard(k.spare)
	}
	k.spare, k.closed = nil, true
}
