package store

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// deletedLife is how long a deleted record stays readable once its host has acknowledged the deletion.
const deletedLife = 24 * time.Hour

// putScript keeps the later of two statuses, and schedules the sandbox. A deletion is final whatever its
// version. A deleted sandbox stays due until its host reports the deletion, and after that is due only to be
// purged. The script returns the idle time, or the reason for refusing the record. Every report of a former
// owner is refused, even of a deletion.
var putScript = redis.NewScript(nowLua + scheduleLua + eventsLua + quotaLua + loadLua + `
local hash, due, names, index, quotas, memory, creates = unpack(KEYS, 1, 7)
local id, source, record, name, cursor, state, tags, workspace = unpack(ARGV, 1, 8)
local generation, version, idle, alarm = tonumber(ARGV[9]), tonumber(ARGV[10]), tonumber(ARGV[11]), tonumber(ARGV[12])
local idle_limit, life, memory_mb, batch, final = ARGV[13], ARGV[14], ARGV[15], tonumber(ARGV[16]), ARGV[17] == '1'
local loads, awake, leases = unpack(KEYS, 11, 13)
local host, weight, room = unpack(ARGV, 19, 21)
local old = redis.call('HMGET', hash, 'generation', 'version', 'deleted', 'state', 'domains', 'host', 'weight', 'tags', 'names')
local deleted = state == 'deleted'
if not old[1] and cursor == '' then return 0 end
if old[6] and old[6] ~= host and (generation < tonumber(old[1]) or old[3] and not deleted) then return {'overruled'} end
if source == 'lost' and (redis.call('ZSCORE', leases, host) ~= '0' or old[1] ~= ARGV[9] or old[2] ~= ARGV[10] or old[4] == state) then return 0 end

local function store()
	local domains = deleted and '' or ARGV[18]
	redis.call('HSET', hash, 'record', record, 'state', state, 'generation', ARGV[9], 'version', ARGV[10], 'domains', domains, 'host', host, 'weight', weight, 'tags', tags, 'names', name)
	-- An edit can change the name.
	if old[9] and old[9] ~= name then
		for had in old[9]:gmatch('%S+') do
			if had ~= name and redis.call('HGET', names, had) == id then redis.call('HDEL', names, had) end
		end
	end
	if old[1] and name ~= '' and not deleted then redis.call('HSETNX', names, name, id) end
	-- A deploy can change the metadata, and an upgrade the size.
	if old[8] and old[8] ~= tags then
		for tag in old[8]:gmatch('%S+') do redis.call('ZREM', index, tag .. '|' .. cursor) end
	end
	if old[1] and old[8] ~= tags then
		for tag in tags:gmatch('%S+') do redis.call('ZADD', index, 0, tag .. '|' .. cursor) end
	end
	if old[7] and old[7] ~= weight and not old[3] then redis.call('INCRBY', memory, memory_mb - parts(old[7])[1]) end
	if old[4] ~= state or old[6] ~= host or old[7] ~= weight then
		weigh(loads, awake, id, old[6], old[4], old[7], -1)
		weigh(loads, awake, id, host, state, weight, 1)
	end
	for domain in (old[5] ~= domains and old[5] or ''):gmatch('%S+') do
		if redis.call('HGET', KEYS[10], domain) == id then redis.call('HDEL', KEYS[10], domain) end
	end
	for domain in domains:gmatch('%S+') do redis.call('HSETNX', KEYS[10], domain, id) end
	if old[4] == state then return end
	if old[4] then redis.call('ZREM', index, 'state:' .. old[4] .. '|' .. cursor) end
	redis.call('ZADD', index, 0, 'state:' .. state .. '|' .. cursor)
end

if not old[1] then
	if batch > 0 then
		local refusal = name ~= '' and redis.call('HEXISTS', names, name) == 1 and {'name'}
			or exceeds(quotas, 'sandboxes', count_live(index), batch)
			or exceeds(quotas, 'memory_mb', redis.call('GET', memory), batch * memory_mb)
			or exceeds(quotas, 'creates_per_minute', redis.call('GET', creates), batch)
			or overflows(loads, host, weight, room)
		for address in ARGV[18]:gmatch('%S+') do
			if redis.call('HEXISTS', KEYS[10], address) == 1 then refusal = refusal or {'address', address} end
		end
		if refusal then return refusal end
		if redis.call('INCR', creates) == 1 then redis.call('EXPIRE', creates, 60) end
	end
	if name ~= '' then redis.call('HSETNX', names, name, id) end
	for tag in (tags .. ' ` + liveTag + `'):gmatch('%S+') do redis.call('ZADD', index, 0, tag .. '|' .. cursor) end
	redis.call('INCRBY', memory, memory_mb)
end
if cursor ~= '' then add_events(hash, KEYS[8], KEYS[9], KEYS[14], KEYS[15], KEYS[16], id, workspace, 22) end

if deleted then
	if not old[3] and cursor ~= '' then
		store()
		redis.call('HSET', hash, 'deleted', 1)
		redis.call('ZREM', index, '` + liveTag + `|' .. cursor)
		if redis.call('DECRBY', memory, memory_mb) == 0 then redis.call('DEL', memory) end
		if redis.call('HGET', names, name) == id then redis.call('HDEL', names, name) end
		redis.call('ZADD', due, now + alarm, id)
	elseif final and redis.call('HEXISTS', hash, 'purge_at') == 0 then
		store()
	end
	if source == 'host' and (old[3] or cursor ~= '') then
		redis.call('HSETNX', hash, 'purge_at', now + life)
		redis.call('ZADD', due, redis.call('HGET', hash, 'purge_at'), id)
	end
	return 0
end
if old[3] then
	if source == 'host' then
		redis.call('HDEL', hash, 'purge_at')
		redis.call('ZADD', due, now, id)
	end
	return 0
end

if not old[1] or generation > tonumber(old[1]) or (generation == tonumber(old[1]) and version >= tonumber(old[2])) then
	store()
	redis.call('HSET', hash, 'idle_limit', idle_limit, 'alarm_at', alarm > 0 and now + alarm or 0)
end
return schedule(hash, due, id, idle)
`)

func cursorOf(record sandbox.Record) string {
	if record.Workspace == "" {
		return "" // A host's tombstone for a sandbox that it never had.
	}
	return cursorAt(record.CreatedAt, record.ID)
}

// milliseconds rounds up, so that nothing is due early and a short wait is not taken for none.
func milliseconds(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

// ErrOverruled means that the sandbox has passed to another host than the record's, or that it was deleted there.
var ErrOverruled = sandbox.Errorf(sandbox.CodeMoving, "the sandbox has moved to another host")

// put stores a report from source, which is "host", "edge" or "lost". It checks the quotas and the host's
// room only if batch is above 0.
func (s recordStore) put(ctx context.Context, source string, report sandbox.Report, batch int, room hostapi.Capacity) (time.Duration, error) {
	record, workspace := report.Record, report.Record.Workspace
	data, err := json.Marshal(record)
	// The host's record of a deletion has the final meter, but only the edge's says why a create failed.
	final := source == "host" && workspace != "" && record.DeletedReason != sandbox.DeletedCreateFailed
	args := []any{
		record.ID.String(), source, data, fold(record.Name), cursorOf(record), string(record.State), strings.Join(fixedTagsOf(record), " "), workspace,
		record.Generation, record.Version, report.Idle.Milliseconds(), milliseconds(report.Alarm),
		milliseconds(report.IdleLimit), deletedLife.Milliseconds(), record.MemoryMB, batch, final, strings.Join(record.Addresses(), " "),
		record.Host, weightOf(hostapi.Capacity{MemoryMB: record.MemoryMB, CPU: record.CPU, DiskGB: record.DiskGB}), weightOf(room),
	}
	for _, event := range report.Events {
		data, eventErr := json.Marshal(event)
		if source == "lost" {
			event.Version = 0 // The host may already have given the next version to an event of its own.
		}
		args, err = append(args, event.Version, data), errors.Join(err, eventErr)
	}
	if err != nil {
		return 0, err
	}
	reply, err := putScript.Run(ctx, s.redis, []string{
		sandboxKey(record.ID), dueKey, namesKey(workspace), indexKey(workspace), quotasKey(workspace), memoryKey(workspace), createsKey(workspace),
		sandboxEventsKey(record.ID), workspaceEventsKey(workspace), domainsKey, loadsKey, awakeKey, leasesKey, crowdedKey, webhooksKey(workspace), deliveriesKey,
	}, args...).Result()
	switch refusal, refused := reply.([]any); {
	case !refused:
	case refusal[0] == "name":
		return 0, sandbox.Errorf(sandbox.CodeNameTaken, "another sandbox is named %q", record.Name)
	case refusal[0] == "address":
		return 0, sandbox.AddressTaken(refusal[1].(string))
	case refusal[0] == "overruled":
		return 0, ErrOverruled
	case refusal[0] == "full":
		return 0, hostFull(refusal)
	default:
		return 0, overQuota(refusal)
	}
	idle, _ := reply.(int64)
	return time.Duration(idle) * time.Millisecond, unavailable(err)
}

// Put stores what a host has reported, unless Redis has something later. It
// returns the time since the last activity that anyone has reported.
func (s recordStore) Put(ctx context.Context, report sandbox.Report) (time.Duration, error) {
	return s.put(ctx, "host", report, 0, hostapi.Capacity{})
}

// MarkLost marks a sandbox as failed, unless its record has changed or its host is back. The version is not raised, so if
// the host returns, its report of the same version replaces this record.
func (s recordStore) MarkLost(ctx context.Context, record sandbox.Record, why string) error {
	now := time.Now().UTC()
	event := sandbox.Event{
		Type: sandbox.EventState, SandboxID: record.ID, At: now, From: record.State, To: sandbox.Failed,
		Epoch: record.Epoch, Version: record.Version, Reason: sandbox.ByHostLoss, Detail: why,
	}
	record.State, record.Since, record.LastError, record.Meter = sandbox.Failed, now, why, record.Meter.Until(now, record.State)
	report := sandbox.Report{Record: record, Events: []sandbox.Event{event}}
	if !record.DeadlineAt.IsZero() {
		report.Alarm = max(time.Until(record.DeadlineAt), 1)
	}
	_, err := s.put(ctx, "lost", report, 0, hostapi.Capacity{})
	return err
}

// Tombstone marks a sandbox deleted for good. The sweeper goes on telling its host until the host reports it.
func (s recordStore) Tombstone(ctx context.Context, record sandbox.Record, reason sandbox.DeletedReason) error {
	record.State, record.DeletedReason, record.Since = sandbox.Deleted, reason, time.Now().UTC()
	_, err := s.put(ctx, "edge", sandbox.Report{Record: record, Alarm: RetryDue}, 0, hostapi.Capacity{})
	return err
}

// Get returns a record, which may be that of a deleted sandbox.
func (s recordStore) Get(ctx context.Context, id uuid.UUID) (sandbox.Record, error) {
	return decodeRecord(s.redis.HGet(ctx, sandboxKey(id), "record"))
}

func decodeRecord(reply *redis.StringCmd) (sandbox.Record, error) {
	var record sandbox.Record
	data, err := reply.Bytes()
	if errors.Is(err, redis.Nil) {
		return record, sandbox.NotFound()
	} else if err != nil {
		return record, unavailable(err)
	}
	err = json.Unmarshal(data, &record)
	return record, err
}

// Lookup returns the ID of the sandbox with this name, in any letter case.
func (s recordStore) Lookup(ctx context.Context, workspace, name string) (uuid.UUID, error) {
	return decodeID(s.redis.HGet(ctx, namesKey(workspace), fold(name)))
}

func decodeID(reply *redis.StringCmd) (uuid.UUID, error) {
	text, err := reply.Result()
	if errors.Is(err, redis.Nil) {
		return uuid.Nil, sandbox.NotFound()
	} else if err != nil {
		return uuid.Nil, unavailable(err)
	}
	return uuid.Parse(text)
}
