package host

import (
	"sync"

	"github.com/google/uuid"
)

// Changes is a set of sandboxes and snapshots, in which uuid.Nil stands for the host itself.
type Changes struct {
	signal chan struct{}

	mu  sync.Mutex // guards ids
	ids map[uuid.UUID]struct{}
}

// NewChanges returns an empty set.
func NewChanges() *Changes {
	return &Changes{signal: make(chan struct{}, 1), ids: map[uuid.UUID]struct{}{}}
}

// Add puts id in the set.
func (c *Changes) Add(id uuid.UUID) {
	c.mu.Lock()
	c.ids[id] = struct{}{}
	c.mu.Unlock()
	signal(c.signal)
}

// signal gives a channel with room for one value that value, unless it has it.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Added gets a value after each Add, or after several.
func (c *Changes) Added() <-chan struct{} { return c.signal }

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
