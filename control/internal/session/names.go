package session

import (
	"sync"

	"github.com/google/uuid"
)

// names remembers which sandbox had a name, so that a warm call by name needs no Redis. Each use checks that it still has it.
type names struct {
	mu  sync.RWMutex
	ids map[[2]string]uuid.UUID
}

const maxNames = 10_000

func (n *names) get(key [2]string) (uuid.UUID, bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	id, ok := n.ids[key]
	return id, ok
}

func (n *names) put(key [2]string, id uuid.UUID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ids == nil || len(n.ids) >= maxNames {
		n.ids = map[[2]string]uuid.UUID{}
	}
	n.ids[key] = id
}
