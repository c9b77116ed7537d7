package store

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Lease is how long a host counts as alive after a heartbeat.
const Lease = 30 * time.Second

// Host is a registered host.
type Host struct {
	hostapi.HostInfo
	// Lost is true once its lease has run out, and Redis has been there for a whole lease to renew it in.
	Lost bool
}

var registerScript = redis.NewScript(nowLua + `
local previous = redis.call('HGET', KEYS[2], ARGV[1])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('HSET', KEYS[2], ARGV[1], ARGV[3])
redis.call('ZADD', KEYS[3], now + ARGV[4], ARGV[1])
return previous or ''
`)

// Register stores a host, renews its lease, and returns the beat that it stored last.
func (s *Store) Register(ctx context.Context, host hostapi.HostInfo, beat string) (string, error) {
	data, err := json.Marshal(host)
	if err != nil {
		return "", err
	}
	previous, err := registerScript.Run(ctx, s.redis, []string{hostsKey, beatsKey, leasesKey}, host.ID, data, beat, Lease.Milliseconds()).Text()
	return previous, unavailable(err)
}

var hostsScript = redis.NewScript(nowLua + `
local sweep = redis.call('HMGET', KEYS[3], 'at', 'calm_since')
local calm = sweep[1] and now - sweep[1] <= tonumber(ARGV[3]) and now - sweep[2] >= tonumber(ARGV[2])
local reply = {}
for _, id in ipairs(ARGV[1] == '' and redis.call('HKEYS', KEYS[1]) or {ARGV[1]}) do
	local info = redis.call('HGET', KEYS[1], id)
	if info then
		reply[#reply + 1] = info
		reply[#reply + 1] = calm and now > tonumber(redis.call('ZSCORE', KEYS[2], id) or 0) and 'lost' or ''
	end
end
return reply
`)

func (s *Store) hosts(ctx context.Context, only string) ([]Host, error) {
	reply, err := hostsScript.Run(ctx, s.redis, []string{hostsKey, leasesKey, sweepKey}, only, Lease.Milliseconds(), outage.Milliseconds()).StringSlice()
	if err != nil {
		return nil, unavailable(err)
	}
	hosts := make([]Host, len(reply)/2)
	for i := range hosts {
		hosts[i].Lost = reply[2*i+1] != ""
		err = errors.Join(err, json.Unmarshal([]byte(reply[2*i]), &hosts[i].HostInfo))
	}
	return hosts, err
}

// Hosts lists every registered host.
func (s *Store) Hosts(ctx context.Context) ([]Host, error) { return s.hosts(ctx, "") }

// Host returns one host.
func (s *Store) Host(ctx context.Context, id string) (Host, error) {
	hosts, err := s.hosts(ctx, id)
	if err != nil {
		return Host{}, err
	}
	if len(hosts) == 0 || id == "" {
		return Host{}, sandbox.Errorf(sandbox.CodeHostUnavailable, "the sandbox's host has not registered")
	}
	return hosts[0], nil
}
