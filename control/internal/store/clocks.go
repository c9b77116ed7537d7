package store

import (
	"context"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	// RetryDue is how long a sandbox that Due has handed out is kept from other sweepers.
	RetryDue = 3 * time.Second
	// outage is the gap between two sweeps beyond which Redis, or every edge, counts as having been down.
	outage = 3 * time.Second
)

// scheduleLua records activity idle milliseconds ago, puts the sandbox in the
// due set for its earliest clock, and returns its idle time.
const scheduleLua = `
local function schedule(hash, due, id, idle)
	local clocks = redis.call('HMGET', hash, 'active_at', 'idle_limit', 'alarm_at')
	local active_at = math.max(tonumber(clocks[1] or 0), now - idle)
	local idle_limit, at = tonumber(clocks[2]), tonumber(clocks[3])
	if idle_limit > 0 and (at == 0 or active_at + idle_limit < at) then at = active_at + idle_limit end
	redis.call('HSET', hash, 'active_at', active_at)
	if at > 0 then redis.call('ZADD', due, at, id) else redis.call('ZREM', due, id) end
	return now - active_at
end
`

var touchScript = redis.NewScript(nowLua + scheduleLua + `
for i = 2, #KEYS do
	local state = redis.call('HMGET', KEYS[i], 'version', 'deleted')
	if state[1] and not state[2] then schedule(KEYS[i], KEYS[1], ARGV[2 * i - 3], tonumber(ARGV[2 * i - 2])) end
end
return 0
`)

// Touch records that each sandbox was last active the given time ago.
func (s scheduleStore) Touch(ctx context.Context, idle map[uuid.UUID]time.Duration) error {
	const batch = 256
	keys, args := []string{dueKey}, []any{}
	left := len(idle)
	for id, ago := range idle {
		keys, args = append(keys, sandboxKey(id)), append(args, id.String(), ago.Milliseconds())
		if left--; left%batch == 0 {
			if err := touchScript.Run(ctx, s.redis, keys, args...).Err(); err != nil {
				return unavailable(err)
			}
			keys, args = keys[:1], args[:0]
		}
	}
	return nil
}

var dueScript = redis.NewScript(nowLua + `
local due, sweep = KEYS[1], KEYS[2]
local last = redis.call('HMGET', sweep, 'at', 'calm_since')
local calm_since = last[2]
if not calm_since or math.abs(now - last[1]) > tonumber(ARGV[3]) then
	calm_since = now
	redis.call('HSET', sweep, 'at', now, 'calm_since', now)
elseif now - last[1] >= 1000 then
	-- Not at every sweep, so that an idle system writes little to the AOF.
	redis.call('HSET', sweep, 'at', now)
end
local first = redis.call('ZRANGE', due, 0, 0, 'WITHSCORES')[2]
local ids = redis.call('ZRANGE', due, '-inf', now, 'BYSCORE', 'LIMIT', 0, ARGV[1])
for _, id in ipairs(ids) do redis.call('ZADD', due, now + ARGV[2], id) end
return {math.max(now - calm_since, 0), ids, math.max(now - (first or now), 0)}
`)

// Sweep is what one look at the clocks has found.
type Sweep struct {
	IDs []uuid.UUID
	// SinceOutage is how long sweeps have run without an outage, and Lag is how long the first sandbox has been due.
	SinceOutage, Lag time.Duration
}

// Due hands out up to limit sandboxes whose time has come. Each comes due again after RetryDue unless it is rescheduled.
func (s scheduleStore) Due(ctx context.Context, limit int) (Sweep, error) {
	reply, err := dueScript.Run(ctx, s.redis, []string{dueKey, sweepKey}, limit, RetryDue.Milliseconds(), outage.Milliseconds()).Slice()
	if err != nil {
		return Sweep{}, unavailable(err)
	}
	sweep := Sweep{SinceOutage: time.Duration(reply[0].(int64)) * time.Millisecond, Lag: time.Duration(reply[2].(int64)) * time.Millisecond}
	for _, member := range reply[1].([]any) {
		if id, ok := sandbox.ParseID(member.(string)); ok {
			sweep.IDs = append(sweep.IDs, id)
		}
	}
	return sweep, nil
}

var postponeScript = redis.NewScript(nowLua + `
if redis.call('ZSCORE', KEYS[2], ARGV[3]) == '0' then redis.call('ZADD', KEYS[1], 'XX', now + ARGV[2], ARGV[1]) end
return 0
`)

// Postpone makes a sandbox due after wait, unless its host is back.
func (s scheduleStore) Postpone(ctx context.Context, record sandbox.Record, wait time.Duration) error {
	return unavailable(postponeScript.Run(ctx, s.redis, []string{dueKey, leasesKey}, record.ID.String(), milliseconds(wait), record.Host).Err())
}

var unscheduleScript = redis.NewScript(`
if redis.call('HEXISTS', KEYS[2], 'deleted') == 0 then redis.call('ZREM', KEYS[1], ARGV[1]) end
return 0
`)

// Unschedule takes a sandbox out of the due set, unless it has been deleted meanwhile. Its host's next report puts it back.
func (s scheduleStore) Unschedule(ctx context.Context, id uuid.UUID) error {
	return unavailable(unscheduleScript.Run(ctx, s.redis, []string{dueKey, sandboxKey(id)}, id.String()).Err())
}

var purgeScript = redis.NewScript(nowLua + `
local purge_at = redis.call('HGET', KEYS[1], 'purge_at')
if not purge_at then return 0 end
if now >= tonumber(purge_at) then
	redis.call('DEL', KEYS[1], KEYS[4])
	redis.call('ZREM', KEYS[2], ARGV[1])
	for tag in ARGV[3]:gmatch('%S+') do redis.call('ZREM', KEYS[3], tag .. '|' .. ARGV[2]) end
end
return 1
`)

// Purge removes a deleted record that has been readable for its time. It
// reports whether the host has acknowledged the deletion; if not, the record stays.
func (s scheduleStore) Purge(ctx context.Context, record sandbox.Record) (acknowledged bool, err error) {
	keys := []string{sandboxKey(record.ID), dueKey, indexKey(record.Workspace), sandboxEventsKey(record.ID)}
	tags := strings.Join(append(fixedTagsOf(record), "state:"+string(sandbox.Deleted)), " ")
	acknowledged, err = purgeScript.Run(ctx, s.redis, keys, record.ID.String(), cursorOf(record), tags).Bool()
	return acknowledged, unavailable(err)
}
