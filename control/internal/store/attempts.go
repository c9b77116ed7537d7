package store

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// AttemptLease is how long an attempt stays its owner's without being renewed.
	AttemptLease = 5 * time.Second
	attemptLife  = 24 * time.Hour
)

// Attempt is what Redis knows of the requests with one idempotency key.
type Attempt struct {
	// Fingerprint identifies the content of the first request, and First is the ID of that request's try. Owner is the ID
	// of the try that is at work now.
	Fingerprint, First, Owner string
	// Result is set once the work is done.
	Result []byte
}

var beginScript = redis.NewScript(nowLua + `
local old = redis.call('HMGET', KEYS[1], 'fingerprint', 'owner', 'until', 'result')
if not old[1] then
	redis.call('HSET', KEYS[1], 'fingerprint', ARGV[1], 'first', ARGV[2])
	redis.call('PEXPIRE', KEYS[1], ARGV[4])
end
if not old[1] or old[1] == ARGV[1] and not old[4] and (old[2] == ARGV[2] or now > tonumber(old[3])) then
	redis.call('HSET', KEYS[1], 'owner', ARGV[2], 'until', now + ARGV[3])
end
return redis.call('HMGET', KEYS[1], 'fingerprint', 'first', 'owner', 'result')
`)

// Begin makes owner the try at work on a key, unless another try holds the lease or has finished. It also renews owner's lease.
func (s attemptStore) Begin(ctx context.Context, key, fingerprint, owner string) (Attempt, error) {
	reply, err := beginScript.Run(ctx, s.redis, []string{attemptKey(key)}, fingerprint, owner, AttemptLease.Milliseconds(), attemptLife.Milliseconds()).Slice()
	if err != nil {
		return Attempt{}, unavailable(err)
	}
	result, _ := reply[3].(string)
	return Attempt{Fingerprint: reply[0].(string), First: reply[1].(string), Owner: reply[2].(string), Result: []byte(result)}, nil
}

var finishScript = redis.NewScript(`
if redis.call('HGET', KEYS[1], 'owner') ~= ARGV[1] then return 0 end
if ARGV[2] == '' then return redis.call('DEL', KEYS[1]) end
return redis.call('HSET', KEYS[1], 'result', ARGV[2])
`)

// Finish stores the result of owner's work. If result is empty, the key is free again.
func (s attemptStore) Finish(ctx context.Context, key, owner string, result []byte) error {
	return unavailable(finishScript.Run(ctx, s.redis, []string{attemptKey(key)}, owner, string(result)).Err())
}

var suspendScript = redis.NewScript(`
if redis.call('HGET', KEYS[1], 'owner') ~= ARGV[1] then return 0 end
return redis.call('HSET', KEYS[1], 'until', 0)
`)

// Suspend ends owner's lease, and leaves the work for the next request with the key.
func (s attemptStore) Suspend(ctx context.Context, key, owner string) error {
	return unavailable(suspendScript.Run(ctx, s.redis, []string{attemptKey(key)}, owner).Err())
}
