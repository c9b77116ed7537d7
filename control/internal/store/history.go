package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Redis gives a stream its memory 4 KB at a time. A sandbox's stream is crowded before it needs a second such block, and
// is then cut down to its last keptBytes.
const (
	crowdedBytes = "3000"
	keptBytes    = 1000
)

// Crowded hands out up to limit sandboxes whose earlier events are to leave Redis. Each comes again after lease, until Thin is done with it.
func (s eventStore) Crowded(ctx context.Context, limit int, lease time.Duration) (ids []uuid.UUID, _ error) {
	members, err := s.take(ctx, crowdedKey, limit, lease)
	for _, member := range members {
		id, _ := sandbox.ParseID(member)
		ids = append(ids, id)
	}
	return ids, err
}

// Uncrowd takes a sandbox out of Crowded's queue until its next report.
func (s eventStore) Uncrowd(ctx context.Context, id uuid.UUID) error {
	return unavailable(s.redis.ZRem(ctx, crowdedKey, id.String()).Err())
}

// thinScript writes the stream anew, because a trimmed entry keeps its memory until its whole block is trimmed.
var thinScript = redis.NewScript(`
local hash, stream, crowded = unpack(KEYS)
local id, host, from = unpack(ARGV)
if redis.call('HGET', hash, 'host') ~= host then return 0 end
local kept, bytes = redis.call('XRANGE', stream, from, '+'), 0
redis.call('DEL', stream)
for _, entry in ipairs(kept) do
	redis.call('XADD', stream, entry[1], 'event', entry[2][2])
	bytes = bytes + #entry[2][2]
end
redis.call('HSET', hash, 'event_bytes', bytes)
if #kept > 1 and bytes >= ` + crowdedBytes + ` then return redis.call('ZADD', crowded, 0, id) end
return redis.call('ZREM', crowded, id)
`)

// Thin passes all but a sandbox's latest events to handOver, and then drops them, unless the sandbox has left the record's host meanwhile.
func (s eventStore) Thin(ctx context.Context, record sandbox.Record, handOver func([]sandbox.Event) error) error {
	entries, err := s.redis.XRange(ctx, sandboxEventsKey(record.ID), "-", "+").Result()
	if err != nil {
		return unavailable(err)
	}
	from, cut, bytes := "-", len(entries), 0
	for ; cut > 0; cut-- {
		text, _ := entries[cut-1].Values["event"].(string)
		if bytes += len(text); bytes > keptBytes && cut < len(entries) {
			break
		}
		from = entries[cut-1].ID
	}
	earlier, err := decodeEvents(entries[:cut])
	if err == nil && cut > 0 {
		err = handOver(earlier)
	}
	if err != nil {
		return err
	}
	return unavailable(thinScript.Run(ctx, s.redis, []string{sandboxKey(record.ID), sandboxEventsKey(record.ID), crowdedKey}, record.ID.String(), record.Host, from).Err())
}
