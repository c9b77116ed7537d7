package store

import (
	"context"
	"encoding/json"
	"regexp"
	"sync"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// eventsLua appends the events that a sandbox's stream lacks. The events come as pairs of a version and a document from
// ARGV[first] on. Each gets the same ID in the sandbox's stream and the workspace's. Version 0 marks an event that an edge
// made, which is always appended.
//
// It queues the workspace's webhooks, and a sandbox whose stream has outgrown crowdedBytes. The first release did not count a stream's bytes.
const eventsLua = `
local function add_events(hash, own, all, crowded, webhooks, deliveries, id, workspace, first)
	local known = redis.call('HMGET', hash, 'event_version', 'event_bytes')
	local latest, bytes, added = tonumber(known[1] or 0), tonumber(known[2] or known[1] and ` + crowdedBytes + ` or 0), false
	for i = first, #ARGV, 2 do
		if tonumber(ARGV[i]) > latest or ARGV[i] == '0' then
			local entry = redis.call('XADD', all, 'MAXLEN', '~', 10000, '*', 'event', ARGV[i + 1])
			redis.pcall('XADD', own, 'MAXLEN', 1000, entry, 'event', ARGV[i + 1])
			if ARGV[i] ~= '0' then redis.call('HSET', hash, 'event_version', ARGV[i]) end
			bytes, added = bytes + #ARGV[i + 1], true
		end
	end
	if bytes >= ` + crowdedBytes + ` then redis.call('ZADD', crowded, 'NX', 0, id) end
	if not added then return end
	redis.call('HSET', hash, 'event_bytes', bytes)
	redis.pcall('PUBLISH', '` + eventsChannel + `', workspace)
	for _, webhook in ipairs(redis.call('ZRANGE', webhooks, 0, -1)) do redis.call('ZADD', deliveries, 'NX', now, webhook) end
end
`

var eventID = regexp.MustCompile(`^\d{1,15}-\d{1,15}$`)

func streamOf(workspace string, id uuid.UUID) string {
	if id == uuid.Nil {
		return workspaceEventsKey(workspace)
	}
	return sandboxEventsKey(id)
}

// Events returns up to limit events after the given one, or from the oldest. An id of uuid.Nil means the whole workspace.
func (s eventStore) Events(ctx context.Context, workspace string, id uuid.UUID, after string, limit int) ([]sandbox.Event, error) {
	start := "-"
	if after != "" {
		if !eventID.MatchString(after) {
			return nil, sandbox.Invalid("cursor", "or Last-Event-ID must be the id of an event, not %.40q", after)
		}
		start = "(" + after
	}
	entries, err := s.redis.XRangeN(ctx, streamOf(workspace, id), start, "+", int64(limit)).Result()
	if err != nil {
		return nil, unavailable(err)
	}
	return decodeEvents(entries)
}

func decodeEvents(entries []redis.XMessage) ([]sandbox.Event, error) {
	events := make([]sandbox.Event, len(entries))
	for i, entry := range entries {
		text, _ := entry.Values["event"].(string)
		if err := json.Unmarshal([]byte(text), &events[i]); err != nil {
			return nil, err
		}
		events[i].ID = entry.ID
	}
	return events, nil
}

// LatestEvent returns the ID of a workspace's latest event. Every later event, of any of its sandboxes, has a greater ID.
func (s eventStore) LatestEvent(ctx context.Context, workspace string) (string, error) {
	entries, err := s.redis.XRevRangeN(ctx, workspaceEventsKey(workspace), "+", "-", 1).Result()
	if len(entries) == 0 {
		return "0-0", unavailable(err)
	}
	return entries[0].ID, nil
}

// listeners shares one subscription among all who follow events on this edge.
type listeners struct {
	mu          sync.Mutex // guards all below
	pubsub      *redis.PubSub
	byWorkspace map[string]map[chan struct{}]struct{}
}

// Listen returns a channel that gets a value when a workspace may have new events, until stop is called.
func (s eventStore) Listen(workspace string) (signal <-chan struct{}, stop func()) {
	l, own := &s.listeners, make(chan struct{}, 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pubsub == nil {
		l.pubsub, l.byWorkspace = s.redis.Subscribe(context.Background(), eventsChannel), map[string]map[chan struct{}]struct{}{}
		go l.pass(l.pubsub.ChannelWithSubscriptions()) // Ends with Close.
	}
	if l.byWorkspace[workspace] == nil {
		l.byWorkspace[workspace] = map[chan struct{}]struct{}{}
	}
	l.byWorkspace[workspace][own] = struct{}{}
	return own, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.byWorkspace[workspace], own)
	}
}

func (l *listeners) pass(messages <-chan any) {
	for message := range messages {
		l.mu.Lock()
		if published, ok := message.(*redis.Message); ok {
			notify(l.byWorkspace[published.Payload])
		} else {
			// A new subscription means a new connection, and messages may have been missed before it.
			for _, all := range l.byWorkspace {
				notify(all)
			}
		}
		l.mu.Unlock()
	}
}

func notify(all map[chan struct{}]struct{}) {
	for listener := range all {
		select {
		case listener <- struct{}{}:
		default:
		}
	}
}

func (l *listeners) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pubsub != nil {
		_ = l.pubsub.Close() // Nobody is left to tell.
	}
}
