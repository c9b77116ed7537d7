package store

import (
	"context"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// quotaLua defines exceeds, which returns the name and the limit of a quota if it has no room for more.
const quotaLua = `
local function exceeds(quotas, name, used, more)
	local limit = redis.call('HGET', quotas, name)
	if limit and tonumber(used or 0) + more > tonumber(limit) then return {name, limit} end
end
local function count_live(index) return redis.call('ZLEXCOUNT', index, '(` + liveTag + `|', '(` + liveTag + `}') end
`

// overQuota turns the reply of exceeds into its error.
func overQuota(reply []any) error {
	if reply[0] == "creates_per_minute" {
		return sandbox.Errorf(sandbox.CodeRateLimited, "this would exceed the workspace's quota creates_per_minute, which is %v", reply[1])
	}
	return sandbox.Errorf(sandbox.CodeQuota, "this would exceed the workspace's quota %v, which is %v; delete something, or ask the operator", reply[0], reply[1])
}

func quotaFields(q *sandbox.Quotas) map[string]**int64 {
	return map[string]**int64{"sandboxes": &q.Sandboxes, "memory_mb": &q.MemoryMB, "snapshots": &q.Snapshots, "creates_per_minute": &q.CreatesPerMinute}
}

// SetQuotas replaces a workspace's quotas.
func (s accessStore) SetQuotas(ctx context.Context, workspace string, quotas sandbox.Quotas) error {
	_, err := s.redis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.Del(ctx, quotasKey(workspace))
		for name, field := range quotaFields(&quotas) {
			if *field != nil {
				pipe.HSet(ctx, quotasKey(workspace), name, **field)
			}
		}
		return nil
	})
	return unavailable(err)
}

var quotasScript = redis.NewScript(quotaLua + `
local function number(key) return tonumber(redis.call('GET', key) or 0) end
return {redis.call('HGETALL', KEYS[1]), count_live(KEYS[2]), number(KEYS[3]), count_live(KEYS[4]), number(KEYS[5])}
`)

// Quotas returns a workspace's quotas, and how much of each it has used.
func (s accessStore) Quotas(ctx context.Context, workspace string) (limits, used sandbox.Quotas, err error) {
	keys := []string{quotasKey(workspace), indexKey(workspace), memoryKey(workspace), snapshotIndexKey(workspace), createsKey(workspace)}
	reply, err := quotasScript.Run(ctx, s.redis, keys).Slice()
	if err != nil {
		return limits, used, unavailable(err)
	}
	for pairs := reply[0].([]any); len(pairs) > 0; pairs = pairs[2:] {
		if field := quotaFields(&limits)[pairs[0].(string)]; field != nil {
			limit, _ := strconv.ParseInt(pairs[1].(string), 10, 64)
			*field = &limit
		}
	}
	count := func(i int) *int64 { return new(reply[i].(int64)) }
	return limits, sandbox.Quotas{Sandboxes: count(1), MemoryMB: count(2), Snapshots: count(3), CreatesPerMinute: count(4)}, nil
}
