package store

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// DefaultLease is how long a host counts as alive after a heartbeat.
const DefaultLease = 30 * time.Second

// Host is a registered host.
type Host struct {
	hostapi.HostInfo
	// Lost is true once the host's lease has run out, provided that Redis has been up for a whole lease, so that the
	// host had the chance to renew it.
	Lost bool
	// Forgotten means that an operator has removed the host, and that only its ID is known.
	Forgotten bool
	// Load is what the records of its sandboxes add up to, those that are being created included.
	Load       hostapi.Capacity
	DrainError string
}

// Fleet is every registered host.
type Fleet struct {
	Hosts []Host
	// Born is when Redis's data began, which changes if it is emptied, and Age is the time since.
	Born int64
	Age  time.Duration
}

var registerScript = redis.NewScript(nowLua + `
local previous = redis.call('HGET', KEYS[2], ARGV[1])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('HSET', KEYS[2], ARGV[1], ARGV[3])
redis.call('ZADD', KEYS[3], now + ARGV[4], ARGV[1])
return previous or ''
`)

// Register stores a host, renews its lease, and returns the beat that it stored last.
func (s hostStore) Register(ctx context.Context, host hostapi.HostInfo, beat string) (string, error) {
	data, err := json.Marshal(host)
	if err != nil {
		return "", err
	}
	previous, err := registerScript.Run(ctx, s.redis, []string{hostsKey, beatsKey, leasesKey}, host.ID, data, beat, s.Lease.Milliseconds()).Text()
	return previous, unavailable(err)
}

// hostsScript lists the hosts, and also ends the leases that have run out. An ended lease is stored as
// 0, so that an outage does not revive it. The host's last beat is forgotten too, so that the host
// sends every record again if it returns.
var hostsScript = redis.NewScript(nowLua + `
local hosts, leases, sweep, beats, loads, drains = unpack(KEYS)
local clock = redis.call('HMGET', sweep, 'at', 'calm_since', 'born')
if not clock[3] then redis.call('HSET', sweep, 'born', now) end
local no_recent_outage = clock[1] and now - clock[1] <= tonumber(ARGV[3]) and now - clock[2] >= tonumber(ARGV[2])
local reply = {tostring(clock[3] or now), tostring(now)}
for _, id in ipairs(ARGV[1] == '' and redis.call('HKEYS', hosts) or {ARGV[1]}) do
	local lease = tonumber(redis.call('ZSCORE', leases, id))
	if lease and lease > 0 and no_recent_outage and now > lease then
		lease = 0
		redis.call('ZADD', leases, 0, id)
		redis.call('HDEL', beats, id)
	end
	if lease then
		local load = redis.call('HMGET', loads, id .. ':memory', id .. ':cpu', id .. ':disk')
		for _, value in ipairs({id, redis.call('HGET', hosts, id) or '', tostring(lease), load[1] or '', load[2] or '', load[3] or '', redis.call('HGET', drains, id) or ''}) do
			reply[#reply + 1] = value
		end
	end
end
return reply
`)

func (s hostStore) fleet(ctx context.Context, only string) (fleet Fleet, _ error) {
	keys := []string{hostsKey, leasesKey, sweepKey, beatsKey, loadsKey, drainsKey}
	reply, err := hostsScript.Run(ctx, s.redis, keys, only, s.Lease.Milliseconds(), outage.Milliseconds()).StringSlice()
	if err != nil {
		return fleet, unavailable(err)
	}
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64) // A missing counter is 0.
		return n
	}
	fleet.Born, fleet.Age = number(reply[0]), time.Duration(number(reply[1])-number(reply[0]))*time.Millisecond
	for fields := reply[2:]; len(fields) > 0; fields = fields[7:] {
		host := Host{HostInfo: hostapi.HostInfo{ID: fields[0]}, Forgotten: fields[1] == "", Lost: fields[2] == "0", DrainError: fields[6]}
		host.Load = hostapi.Capacity{MemoryMB: int(number(fields[3])), CPU: float64(number(fields[4])) / 1000, DiskGB: int(number(fields[5]))}
		if !host.Forgotten {
			err = errors.Join(err, json.Unmarshal([]byte(fields[1]), &host.HostInfo))
		}
		fleet.Hosts = append(fleet.Hosts, host)
	}
	return fleet, err
}

// Fleet lists every registered host.
func (s hostStore) Fleet(ctx context.Context) (Fleet, error) { return s.fleet(ctx, "") }

// Born returns Fleet.Born without listing the hosts, or 0 if Redis has just been emptied.
func (s hostStore) Born(ctx context.Context) (int64, error) {
	born, err := s.redis.HGet(ctx, sweepKey, "born").Int64()
	if errors.Is(err, redis.Nil) {
		return 0, nil
	}
	return born, unavailable(err)
}

// Host returns one host, which may be forgotten.
func (s hostStore) Host(ctx context.Context, id string) (Host, error) {
	fleet, err := s.fleet(ctx, id)
	if err != nil {
		return Host{}, err
	}
	if len(fleet.Hosts) == 0 || id == "" {
		return Host{}, sandbox.Errorf(sandbox.CodeHostUnavailable, "the sandbox's host has not registered")
	}
	return fleet.Hosts[0], nil
}

var forgetScript = redis.NewScript(`
if redis.call('ZSCORE', KEYS[1], ARGV[1]) ~= '0' then return 0 end
for i = 2, #KEYS do redis.call('HDEL', KEYS[i], ARGV[1]) end
return 1
`)

// Forget takes a host off the list, and reports whether it could: only a lost host can be removed.
func (s hostStore) Forget(ctx context.Context, id string) (bool, error) {
	forgotten, err := forgetScript.Run(ctx, s.redis, []string{leasesKey, hostsKey, templatesKey, drainsKey}, id).Bool()
	return forgotten, unavailable(err)
}

// SetDrainError stores what keeps a host's drain from ending, or "".
func (s hostStore) SetDrainError(ctx context.Context, id, text string) error {
	return unavailable(s.redis.HSet(ctx, drainsKey, id, text).Err())
}

// Awake returns up to 1,024 of the sandboxes that Redis has as running or paused on a host.
func (s hostStore) Awake(ctx context.Context, host string) (ids []uuid.UUID, _ error) {
	members, err := s.redis.ZRangeArgs(ctx, redis.ZRangeArgs{Key: awakeKey, Start: "(" + host + "|", Stop: "(" + host + "}", ByLex: true, Count: 1024}).Result()
	for _, member := range members {
		id, _ := sandbox.ParseID(member[len(host)+1:])
		ids = append(ids, id)
	}
	return ids, unavailable(err)
}

// PutTemplates replaces the list of a host's templates.
func (s hostStore) PutTemplates(ctx context.Context, host string, templates []hostapi.HeldTemplate) error {
	data, err := json.Marshal(templates)
	if err != nil {
		return err
	}
	return unavailable(s.redis.HSet(ctx, templatesKey, host, data).Err())
}

// Templates returns each host's templates by its ID.
func (s hostStore) Templates(ctx context.Context) (map[string][]hostapi.HeldTemplate, error) {
	stored, err := s.redis.HGetAll(ctx, templatesKey).Result()
	if err != nil {
		return nil, unavailable(err)
	}
	all := make(map[string][]hostapi.HeldTemplate, len(stored))
	for host, data := range stored {
		var held []hostapi.HeldTemplate
		err = errors.Join(err, json.Unmarshal([]byte(data), &held))
		all[host] = held
	}
	return all, err
}
