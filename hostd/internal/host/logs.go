package host

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/logfile"
)

const (
	// followPeriod is how often logs are collected while somebody follows them.
	followPeriod = 100 * time.Millisecond
	// followerLag is how many batches a follower may fall behind before it is dropped.
	followerLag = 16
)

// logs is a box's hold on its log file.
type logs struct {
	mu        sync.Mutex // guards the file and followers
	followers map[chan []sandbox.LogLine]struct{}
}

// collectLogs moves the services' new lines from the guest to the file.
func (b *box) collectLogs(ctx context.Context, r *run) error {
	select {
	case r.takingLogs <- struct{}{}:
		defer func() { <-r.takingLogs }()
	case <-ctx.Done():
		return ctx.Err()
	}
	lines, err := r.agent.TakeLogs(ctx)
	if err != nil {
		return r.agent.Ping(ctx) // A guest whose logs cannot be read may still be well.
	} else if len(lines) == 0 {
		return nil
	}
	b.logs.mu.Lock()
	defer b.logs.mu.Unlock()
	if b.life.Err() == nil {
		if err := logfile.Append(b.dir, lines); err != nil {
			b.log.Warn("could not keep the services' output", "error", err)
		}
	}
	for follower := range b.logs.followers {
		select {
		case follower <- lines:
		default:
			close(follower)
			delete(b.logs.followers, follower)
		}
	}
	return nil
}

// freshenLogs collects from a guest that can answer, and gives up quickly on one that cannot.
func (b *box) freshenLogs() {
	if r := b.current(); r != nil && !r.Paused() {
		// Lines that are on their way would be lost if a reader's hanging up cut the call.
		ctx, cancel := context.WithTimeout(r.life, b.host.CallTimeout/30)
		defer cancel()
		_ = b.collectLogs(ctx, r) // The file is still worth reading.
	}
}

// Logs passes a sandbox's past lines to send, and then, to a follower, each new batch. It wakes nothing.
func (h *Host) Logs(ctx context.Context, id uuid.UUID, query sandbox.LogQuery, send func([]sandbox.LogLine)) error {
	b, err := h.find(id)
	if err != nil {
		return err
	}
	b.freshenLogs()
	batches := make(chan []sandbox.LogLine, followerLag)
	b.logs.mu.Lock()
	past, err := logfile.Read(b.dir, query)
	if b.logs.followers == nil {
		b.logs.followers = map[chan []sandbox.LogLine]struct{}{}
	}
	b.logs.followers[batches] = struct{}{}
	b.logs.mu.Unlock()
	defer func() {
		b.logs.mu.Lock()
		defer b.logs.mu.Unlock()
		delete(b.logs.followers, batches)
	}()
	if err != nil {
		return err
	}
	send(past)
	for ticks := time.Tick(followPeriod); query.Follow; {
		select {
		case lines, open := <-batches:
			if !open {
				return nil
			}
			send(slices.DeleteFunc(slices.Clone(lines), func(line sandbox.LogLine) bool { return !query.Selects(line) }))
		case <-ticks:
			b.freshenLogs()
		case <-b.life.Done():
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}
