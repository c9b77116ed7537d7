package store

import (
	"context"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// takeDomainScript also notes the domain in the sandbox's hash, so the next status that does not list the domain releases it.
var takeDomainScript = redis.NewScript(`
local state = redis.call('HMGET', KEYS[2], 'version', 'deleted', 'domains')
if not state[1] or state[2] then return '' end
if redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2]) == 1 then
	redis.call('HSET', KEYS[2], 'domains', (state[3] or '') .. ' ' .. ARGV[1])
end
return redis.call('HGET', KEYS[1], ARGV[1])
`)

// TakeDomain gives a custom domain, or any other address, to a sandbox whose record is about to list it, unless another has it.
func (s domainStore) TakeDomain(ctx context.Context, domain string, id uuid.UUID) error {
	switch holder, err := takeDomainScript.Run(ctx, s.redis, []string{domainsKey, sandboxKey(id)}, domain, id.String()).Text(); {
	case err != nil:
		return unavailable(err)
	case holder == "":
		return sandbox.NotFound()
	case holder != id.String():
		return sandbox.AddressTaken(domain)
	}
	return nil
}

// Domain returns the ID of the sandbox that has a custom domain, or any other address.
func (s domainStore) Domain(ctx context.Context, domain string) (uuid.UUID, error) {
	return decodeID(s.redis.HGet(ctx, domainsKey, domain))
}

var releaseDomainScript = redis.NewScript(`
local record = redis.call('HGET', KEYS[2], 'record')
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] or record and (cjson.decode(record).domains or {})[ARGV[1]] then return 0 end
return redis.call('HDEL', KEYS[1], ARGV[1])
`)

// ReleaseDomain undoes TakeDomain, unless the sandbox's record lists the custom domain. Any other
// address that it lists is taken again by its next status.
func (s domainStore) ReleaseDomain(ctx context.Context, domain string, id uuid.UUID) error {
	return unavailable(releaseDomainScript.Run(ctx, s.redis, []string{domainsKey, sandboxKey(id)}, domain, id.String()).Err())
}

// FreeEdgePorts returns the ports from first to last that no sandbox has.
func (s domainStore) FreeEdgePorts(ctx context.Context, first, last int) (free []int, _ error) {
	var addresses []string
	for port := first; port <= last; port++ {
		addresses = append(addresses, sandbox.EdgePortAddress(port))
	}
	holders, err := s.redis.HMGet(ctx, domainsKey, addresses...).Result()
	for n, holder := range holders {
		if holder == nil {
			free = append(free, first+n)
		}
	}
	return free, unavailable(err)
}

// takeNameScript notes both names in the sandbox's hash, so its next status releases the one that it does not have.
var takeNameScript = redis.NewScript(`
local state = redis.call('HMGET', KEYS[2], 'version', 'deleted', 'names')
if not state[1] or state[2] then return '' end
if redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2]) == 1 or not state[3] then
	redis.call('HSET', KEYS[2], 'names', (state[3] or ARGV[3]) .. ' ' .. ARGV[1])
end
return redis.call('HGET', KEYS[1], ARGV[1])
`)

// TakeName gives a name to a sandbox whose record is about to have it, unless another has it.
func (s domainStore) TakeName(ctx context.Context, record sandbox.Record, name string) error {
	id := record.ID.String()
	switch holder, err := takeNameScript.Run(ctx, s.redis, []string{namesKey(record.Workspace), sandboxKey(record.ID)}, fold(name), id, fold(record.Name)).Text(); {
	case err != nil:
		return unavailable(err)
	case holder == "":
		return sandbox.NotFound()
	case holder != id:
		return sandbox.Errorf(sandbox.CodeNameTaken, "another sandbox is named %q", name)
	}
	return nil
}

// passOnScript passes on the name in ARGV[3], and each address after it. The first address stands for the right to do so.
var passOnScript = redis.NewScript(`
if redis.call('HGET', KEYS[2], ARGV[4]) ~= ARGV[2] then return 0 end
for at = 3, #ARGV do
	local key = at == 3 and KEYS[1] or KEYS[2]
	if redis.call('HGET', key, ARGV[at]) == ARGV[1] then redis.call('HSET', key, ARGV[at], ARGV[2]) end
end
return 1
`)

// PassOn makes a sandbox's name and addresses lead to another, whose record has it as an alias. Of two such, only the first to be stored gets them.
func (s domainStore) PassOn(ctx context.Context, from sandbox.Record, to uuid.UUID) error {
	args := []any{from.ID.String(), to.String(), fold(from.Name), sandbox.AliasAddress(from.ID)}
	for _, address := range from.Addresses() {
		args = append(args, address)
	}
	passed, err := passOnScript.Run(ctx, s.redis, []string{namesKey(from.Workspace), domainsKey}, args...).Bool()
	if err == nil && !passed {
		return sandbox.Errorf(sandbox.CodeNameTaken, "the fork is promoted, but another is taking over from its parent")
	}
	return unavailable(err)
}
