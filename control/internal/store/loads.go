package store

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// loadLua keeps each host's load, the sum of the sizes of its sandboxes. A record counts from the moment that it is
// reserved, in the script that checks for room, so concurrent creates cannot oversubscribe a host. A weight is one
// sandbox's size, as "MEMORY CPU DISK".
const loadLua = `
local kinds = {'memory', 'cpu', 'disk'}
local function parts(weight) return {weight:match('(%d+) (%d+) (%d+)')} end
local function weigh(loads, awake, id, host, state, weight, sign)
	if not host or state == 'deleted' then return end
	local machine = state == 'running' or state == 'paused'
	redis.call('HINCRBY', loads, state, sign)
	for i, amount in ipairs(parts(weight)) do
		if amount ~= '0' and (machine or state == 'creating' or kinds[i] == 'disk') then redis.call('HINCRBY', loads, host .. ':' .. kinds[i], sign * amount) end
	end
	if machine and sign > 0 then redis.call('ZADD', awake, 0, host .. '|' .. id) elseif machine then redis.call('ZREM', awake, host .. '|' .. id) end
end
local function overflows(loads, host, weight, room)
	for i, limit in ipairs(parts(room)) do
		local free, need = limit - (redis.call('HGET', loads, host .. ':' .. kinds[i]) or 0), tonumber(parts(weight)[i])
		if limit ~= '0' and need > free then return {'full', kinds[i], math.max(free, 0), need} end
	end
end
`

// weightOf gives CPU in thousandths, since Redis counts in whole numbers.
func weightOf(c hostapi.Capacity) string {
	return fmt.Sprint(c.MemoryMB, int64(math.Round(c.CPU*1000)), c.DiskGB)
}

// hostFull turns the reply of overflows into its error.
func hostFull(reply []any) error {
	free, need := float64(reply[2].(int64)), float64(reply[3].(int64))
	unit, what := map[any]string{"memory": " MB", "disk": " GB"}[reply[1]], reply[1]
	if what == "cpu" {
		free, need = free/1000, need/1000
	}
	return sandbox.Errorf(sandbox.CodeHostFull, "no host has room: the last one tried has %.10g%s of %s left for sandboxes, and this one needs %.10g%s", free, unit, what, need, unit)
}

// Census counts the sandboxes in each state but deleted.
func (s hostStore) Census(ctx context.Context) (map[sandbox.State]int, error) {
	states := []string{"creating", "running", "paused", "hibernated", "stopped", "failed"}
	counts, err := s.redis.HMGet(ctx, loadsKey, states...).Result()
	census := map[sandbox.State]int{}
	for i, count := range counts {
		text, _ := count.(string)
		census[sandbox.State(states[i])], _ = strconv.Atoi(text) // A missing counter is 0.
	}
	return census, unavailable(err)
}
