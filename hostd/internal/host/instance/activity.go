package instance

import (
	"sync"
	"time"
)

// Activity is when a sandbox was last used, as far as its host knows, and for what.
type Activity struct {
	mu   sync.Mutex // guards all below
	last LastActivity
}

// LastActivity is one reading of an Activity.
type LastActivity struct {
	At time.Time
	// What describes the activity, for awake_because.
	What string
	// Waiters counts the clients that are waiting for the end of a command, or for an answer over TCP. While there is one, the sandbox is in use.
	Waiters int
}

// Note records activity now.
func (a *Activity) Note(what string) { a.NoteAt(time.Now(), what) }

// NoteAt records activity at an earlier time. An empty description keeps the one before.
func (a *Activity) NoteAt(at time.Time, what string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// An edge may report the same request several times, with slightly different times. So a report that is up to 10 ms
	// older than the last one still sets the description.
	if at.After(a.last.At.Add(-10*time.Millisecond)) && what != "" {
		a.last.What = what
	}
	if at.After(a.last.At) {
		a.last.At = at
	}
}

// AddWaiters adds n, which may be negative, to the number of waiting clients. what describes the wait.
func (a *Activity) AddWaiters(n int, what string) {
	a.Note(what)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last.Waiters += n
}

// Last returns the latest activity.
func (a *Activity) Last() LastActivity {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.last
}
