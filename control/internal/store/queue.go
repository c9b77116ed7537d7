package store

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// A queue is a sorted set of the work that any edge may do, by the time from which it may be taken.
var takeScript = redis.NewScript(nowLua + `
local taken = redis.call('ZRANGE', KEYS[1], '-inf', now, 'BYSCORE', 'LIMIT', 0, ARGV[1])
for _, member in ipairs(taken) do redis.call('ZADD', KEYS[1], now + ARGV[2], member) end
return taken
`)

// take hands out up to limit members of a queue. Each comes round again after lease, unless it is removed.
func (s *connection) take(ctx context.Context, queue string, limit int, lease time.Duration) ([]string, error) {
	taken, err := takeScript.Run(ctx, s.redis, []string{queue}, limit, lease.Milliseconds()).StringSlice()
	return taken, unavailable(err)
}
