package store

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// Unfit is the error for a Redis that answers, and is too old or gives its user too few permissions.
// Redis does not undo a script that it stops halfway, so no command is sent to such a server.
type Unfit string

func (u Unfit) Error() string { return string(u) }

// commandsInUse has each command that the store sends, itself or in a script, with arguments of the right
// number. K stands for a key and C for the channel. A test compares the list with the source.
const commandsInUse = `DECRBY K 1, DEL K, EVAL x 0, EVALSHA x 0, EXEC, EXPIRE K 1, GET K, HDEL K x, HEXISTS K x, HGET K x, HGETALL K, HINCRBY K x 1,
HKEYS K, HMGET K x, HSET K x x, HSETNX K x x, INCR K, INCRBY K 1, MULTI, PEXPIRE K 1, PING, PUBLISH C x, SET K x, SUBSCRIBE C, TIME, XADD K * x x, XRANGE K - +,
XREVRANGE K + -, ZADD K 0 x, ZCARD K, ZLEXCOUNT K - +, ZRANGE K 0 0, ZREM K x, ZREMRANGEBYSCORE K 0 0, ZSCORE K x`

// fitnessScript returns the commands that are not permitted, or "old" on a Redis before 7.0, which cannot say.
const fitnessScript = `
if not redis.acl_check_cmd then return {'old'} end
local refused = {}
for line in ARGV[1]:gmatch('[^,]+') do
	local words = {}
	for word in line:gmatch('%S+') do words[#words + 1] = ({K = ARGV[2], C = ARGV[3]})[word] or word end
	if not redis.acl_check_cmd(unpack(words)) then refused[#refused + 1] = words[1] end
end
return refused
`

// fitness checks each new connection until one has passed, so it also covers a Redis that comes up after the edge.
type fitness struct{ passed atomic.Bool }

func (f *fitness) check(ctx context.Context, conn *redis.Conn) error {
	if f.passed.Load() {
		return nil
	}
	refused, err := conn.Eval(ctx, fitnessScript, nil, commandsInUse, dueKey, eventsChannel).StringSlice()
	switch {
	case redis.HasErrorPrefix(err, "unknown command"):
		return nil // The server is a Sentinel, which has no EVAL.
	case redis.HasErrorPrefix(err, "NOPERM"):
		refused = []string{"EVAL"}
	case err != nil:
		return err
	}
	switch {
	case len(refused) == 0:
		f.passed.Store(true)
		return nil
	case refused[0] == "old":
		return Unfit("this Redis is too old; Rouse needs Redis 7.0 or later")
	}
	return Unfit(fmt.Sprintf("the Redis user's ACL does not permit %s; it needs those commands, the keys ~%s* and the channels &%[2]s*", strings.Join(refused, ", "), "{rouse}:"))
}
