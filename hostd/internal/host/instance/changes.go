package instance

import (
	"context"
	"sync"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/internal/notify"
)

// Changes is a set of the IDs of sandboxes and snapshots, in which uuid.Nil stands for the host itself.
type Changes struct {
	added chan struct{}

	mu  sync.Mutex // guards ids
	ids map[uuid.UUID]struct{}
}

// NewChanges returns an empty set.
func NewChanges() *Changes {
	return &Changes{added: make(chan struct{}, 1), ids: map[uuid.UUID]struct{}{}}
}

// Add puts id in the set.
func (c *Changes) Add(id uuid.UUID) {
	c.mu.Lock()
	c.ids[id] = struct{}{}
	c.mu.Unlock()
	notify.Send(c.added)
}

// Added gets a value after each Add, or after several.
func (c *Changes) Added() <-chan struct{} { return c.added }

// Take removes any one member.
func (c *Changes) Take() (uuid.UUID, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.ids {
		delete(c.ids, id)
		return id, true
	}
	return uuid.Nil, false
}

// Await is Take that waits for a member until ctx ends. Several goroutines may call it.
func (c *Changes) Await(ctx context.Context) (uuid.UUID, bool) {
	for ctx.Err() == nil {
		if id, ok := c.Take(); ok {
			notify.Send(c.added) // Wake another goroutine to take the next member.
			return id, true
		}
		select {
		case <-c.added:
		case <-ctx.Done():
		}
	}
	return uuid.Nil, false
}
