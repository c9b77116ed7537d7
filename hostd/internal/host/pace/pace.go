// Package pace decides whose turn it is to use the host's CPUs and disk. Machines start a few at a time, and work that can wait gives way to them.
package pace

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/internal/retry"
)

const (
	// longestStart is how long a start keeps its place. One that takes longer is waiting for something other than a CPU.
	longestStart = time.Second
	// afterglow is how long background work still waits after a start, while the guest answers its first request.
	afterglow = 150 * time.Millisecond
	// longestYield bounds one wait of background work, so that it also gets done on a host that is never quiet.
	longestYield = 250 * time.Millisecond
)

// Priority orders the starts that are waiting.
type Priority int

// A start that somebody's request is held for goes before all others.
const (
	Held Priority = iota
	Other
)

// Pacer is one host's queue of starts. With more at once than there are CPUs, each would take as long as the last.
type Pacer struct {
	// StartsAtOnce is at least 1.
	StartsAtOnce int

	mu       sync.Mutex // guards all below
	starting int
	waiting  [2][]chan struct{} // by priority, in order of arrival
	urgent   int
	calmAt   time.Time
}

// Start waits for the caller's turn to start a machine. The caller must call done.
func (p *Pacer) Start(ctx context.Context, priority Priority) (done func(), _ error) {
	end, admitted := p.Urgent(), make(chan struct{})
	p.mu.Lock()
	p.waiting[priority] = append(p.waiting[priority], admitted)
	p.admit()
	p.mu.Unlock()
	leave := sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if at := slices.Index(p.waiting[priority], admitted); at >= 0 {
			p.waiting[priority] = slices.Delete(p.waiting[priority], at, at+1)
		} else {
			p.starting--
		}
		p.admit()
	})
	select {
	case <-admitted:
		overdue := time.AfterFunc(longestStart, leave)
		return func() { overdue.Stop(); leave(); end() }, nil
	case <-ctx.Done():
		leave()
		end()
		return nil, context.Cause(ctx)
	}
}

// admit fills the free places. The caller holds p.mu.
func (p *Pacer) admit() {
	for priority := range p.waiting {
		for ; len(p.waiting[priority]) > 0 && p.starting < p.StartsAtOnce; p.starting++ {
			close(p.waiting[priority][0])
			p.waiting[priority] = p.waiting[priority][1:]
		}
	}
}

// Queue returns how many machines are starting, and how many wait for their turn to.
func (p *Pacer) Queue() (starting, waiting int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.starting, len(p.waiting[Held]) + len(p.waiting[Other])
}

// Urgent makes background work give way until end is called.
func (p *Pacer) Urgent() (end func()) {
	add := func(n int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.urgent, p.calmAt = p.urgent+n, time.Now().Add(afterglow)
	}
	add(1)
	return func() { add(-1) }
}

// Yield is for background work to call between its steps. It waits a while if there is urgent work, and returns ctx's error.
func (p *Pacer) Yield(ctx context.Context) error {
	for began := time.Now(); !p.isCalm() && time.Since(began) < longestYield && ctx.Err() == nil; {
		retry.Pause(ctx, 10*time.Millisecond)
	}
	return ctx.Err()
}

func (p *Pacer) isCalm() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.urgent == 0 && !time.Now().Before(p.calmAt)
}
