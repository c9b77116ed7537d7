package store

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Reserve stores a record that its host is about to be asked to create, and takes
// its name. The workspace's quotas must have room for batch such sandboxes, this one included.
// The host's load must stay within the fields of room that are not 0.
func (s recordStore) Reserve(ctx context.Context, record sandbox.Record, batch int, room hostapi.Capacity) error {
	_, err := s.put(ctx, "edge", sandbox.Report{Record: record, Alarm: s.CreateLease}, batch, room)
	return err
}

// Renew extends the CreateLease of a reserved record that no host has reported yet.
func (s recordStore) Renew(ctx context.Context, record sandbox.Record) error {
	return unavailable(renewScript.Run(ctx, s.redis, []string{sandboxKey(record.ID), dueKey}, record.ID.String(), milliseconds(s.CreateLease)).Err())
}

// unreportedLua ends a script unless KEYS[1] is a record as Reserve left it.
const unreportedLua = `
local reserved = redis.call('HMGET', KEYS[1], 'state', 'generation', 'host', 'weight', 'domains')
if reserved[1] ~= 'creating' or reserved[2] ~= '0' then return 0 end
`

var renewScript = redis.NewScript(nowLua + unreportedLua + `
redis.call('HSET', KEYS[1], 'alarm_at', now + ARGV[2])
return redis.call('ZADD', KEYS[2], now + ARGV[2], ARGV[1])
`)

var unreserveScript = redis.NewScript(loadLua + unreportedLua + `
local hash, due, names, index, memory, creates, loads, awake, domains = unpack(KEYS)
local id, name, cursor, tags, memory_mb = unpack(ARGV)
weigh(loads, awake, id, reserved[3], reserved[1], reserved[4], -1)
redis.call('DEL', hash)
for address in reserved[5]:gmatch('%S+') do
	if redis.call('HGET', domains, address) == id then redis.call('HDEL', domains, address) end
end
redis.call('ZREM', due, id)
if redis.call('HGET', names, name) == id then redis.call('HDEL', names, name) end
for tag in tags:gmatch('%S+') do redis.call('ZREM', index, tag .. '|' .. cursor) end
if redis.call('DECRBY', memory, memory_mb) == 0 then redis.call('DEL', memory) end
if redis.call('GET', creates) and redis.call('DECRBY', creates, 1) <= 0 then redis.call('DEL', creates) end
return 1
`)

// Unreserve undoes Reserve without a trace, and reports whether it could: it cannot once a host has reported the sandbox.
func (s recordStore) Unreserve(ctx context.Context, record sandbox.Record) (bool, error) {
	w := record.Workspace
	keys := []string{sandboxKey(record.ID), dueKey, namesKey(w), indexKey(w), memoryKey(w), createsKey(w), loadsKey, awakeKey, domainsKey}
	tags := strings.Join(append(fixedTagsOf(record), liveTag, "state:"+string(sandbox.Creating)), " ")
	undone, err := unreserveScript.Run(ctx, s.redis, keys, record.ID.String(), fold(record.Name), cursorOf(record), tags, record.MemoryMB).Bool()
	return undone, unavailable(err)
}
