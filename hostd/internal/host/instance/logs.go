package instance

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

// Logs guards a sandbox's log file, its followers and its file of events. Whoever removes the sandbox's files must hold this lock, so that a
// late line cannot create the file again.
type Logs struct {
	sync.Mutex
	followers map[chan []sandbox.LogLine]struct{}
}

// CollectLogs moves the services' new lines from the guest to the file. It fails only if the agent does not answer.
func (i *Instance) CollectLogs(ctx context.Context, r *Run) error {
	select {
	case r.takingLogs <- struct{}{}:
		defer func() { <-r.takingLogs }()
	case <-ctx.Done():
		return ctx.Err()
	}
	lines, err := r.Agent.TakeLogs(ctx)
	if err != nil {
		return r.Agent.Ping(ctx) // A guest whose logs cannot be read may still be well.
	}
	if slices.ContainsFunc(lines, func(line sandbox.LogLine) bool { return line.Stream == "system" }) {
		r.ServiceEnded.Store(true)
	}
	i.AddLogs(lines)
	return nil
}

// AddLogs appends lines to the file, and passes them to its followers.
func (i *Instance) AddLogs(lines []sandbox.LogLine) {
	if len(lines) == 0 {
		return
	}
	redact := i.Registry.Redactor(new(i.Manifest()))
	for n := range lines {
		lines[n].Line = redact(lines[n].Line)
	}
	i.Logs.Lock()
	defer i.Logs.Unlock()
	if i.Life.Err() == nil {
		if err := logfile.Append(i.Dir, lines); err != nil {
			i.Log.Warn("could not keep the services' output", "error", err)
		}
	}
	for follower := range i.Logs.followers {
		select {
		case follower <- lines:
		default:
			close(follower)
			delete(i.Logs.followers, follower)
		}
	}
}

// RefreshLogs collects the logs of a guest that is running, and gives up quickly if the guest does not answer.
func (i *Instance) RefreshLogs() {
	if r := i.Run(); r != nil && !r.Paused() {
		// This does not use a reader's context: lines that are on their way would be lost if the reader hung up.
		ctx, cancel := context.WithTimeout(r.Life, i.Registry.CallTimeout/30)
		defer cancel()
		_ = i.CollectLogs(ctx, r) // The file is still worth reading.
	}
}

// Logs passes a sandbox's past lines to send, and then, to a follower, each new batch. It wakes nothing.
func (r *Registry) Logs(ctx context.Context, id uuid.UUID, query sandbox.LogQuery, send func([]sandbox.LogLine)) error {
	i, err := r.Find(id)
	if err != nil {
		return err
	}
	i.RefreshLogs()
	batches := make(chan []sandbox.LogLine, followerLag)
	i.Logs.Lock()
	past, err := logfile.Read(i.Dir, query)
	if i.Logs.followers == nil {
		i.Logs.followers = map[chan []sandbox.LogLine]struct{}{}
	}
	i.Logs.followers[batches] = struct{}{}
	i.Logs.Unlock()
	defer func() {
		i.Logs.Lock()
		defer i.Logs.Unlock()
		delete(i.Logs.followers, batches)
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
			i.RefreshLogs()
		case <-i.Life.Done():
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}
