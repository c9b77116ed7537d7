package relays

import (
	"sync"
	"time"
)

// answers follows whether a TCP client is waiting for its app. In general it is if it has spoken last.
type answers struct {
	mu       sync.Mutex // guards all below
	asked    time.Time
	ended    bool
	postgres postgres
}

func (a *answers) fromClient(data []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.postgres.fromClient(data); !a.ended {
		a.asked = time.Now()
	}
}

func (a *answers) fromApp(data []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.postgres.is || a.postgres.fromServer(data) {
		a.asked = time.Time{}
	}
}

// needsBytes reports whether fromApp must be given the app's bytes, and not only be called.
func (a *answers) needsBytes() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.postgres.is
}

// end notes that the app will send no more.
func (a *answers) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.asked, a.ended = time.Time{}, true
}

func (a *answers) askedAt() time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.asked
}
