package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	// createLimit is when the sweeper first looks at a create that no host has reported.
	createLimit = 2 * time.Minute
	// deletedLife is how long a deleted record stays readable once its host has acknowledged the deletion.
	deletedLife = 24 * time.Hour
)

// putScript keeps the later of two statuses, and schedules the sandbox. A
// deletion is final whatever its version. It stays due until its host reports
// it, and after that it is due only to be purged. The script returns the idle
// time, or -1 if a new sandbox's name is taken.
var putScript = redis.NewScript(nowLua + scheduleLua + `
local box, due, names, index = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local id, source, record, name, cursor = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local deleted = ARGV[6] == '1'
local generation, version = tonumber(ARGV[7]), tonumber(ARGV[8])
local idle, idle_limit, alarm, life = tonumber(ARGV[9]), ARGV[10], tonumber(ARGV[11]), tonumber(ARGV[12])
local old = redis.call('HMGET', box, 'generation', 'version', 'deleted', 'purge_at')

if deleted then
	if not old[1] and cursor == '' then return 0 end
	if not old[3] then
		redis.call('HSET', box, 'record', record, 'generation', generation, 'version', version, 'deleted', 1)
		redis.call('ZADD', index, 0, cursor)
		if redis.call('HGET', names, name) == id then redis.call('HDEL', names, name) end
		redis.call('ZADD', due, now + alarm, id)
	end
	if source == 'host' then
		redis.call('HSETNX', box, 'purge_at', now + life)
		redis.call('ZADD', due, redis.call('HGET', box, 'purge_at'), id)
	end
	return 0
end
if old[3] then
	if source == 'host' then
		redis.call('HDEL', box, 'purge_at')
		redis.call('ZADD', due, now, id)
	end
	return 0
end

if not old[1] then
	if name ~= '' and redis.call('HSETNX', names, name, id) == 0 and source == 'edge' then return -1 end
	redis.call('ZADD', index, 0, cursor)
end
if not old[1] or generation > tonumber(old[1]) or (generation == tonumber(old[1]) and version >= tonumber(old[2])) then
	redis.call('HSET', box, 'record', record, 'generation', generation, 'version', version,
		'idle_limit', idle_limit, 'alarm_at', alarm > 0 and now + alarm or 0)
end
return schedule(box, due, id, idle)
`)

// cursorOf orders records by creation.
func cursorOf(record sandbox.Record) string {
	if record.Workspace == "" {
		return "" // A host's tombstone for a sandbox that it never had.
	}
	return fmt.Sprintf("%016x%s", record.CreatedAt.UnixMicro(), record.ID)
}

// milliseconds rounds up, so that nothing is due early and a short wait is not taken for none.
func milliseconds(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

func (s *Store) put(ctx context.Context, source string, report sandbox.Report) (time.Duration, error) {
	record := report.Record
	data, err := json.Marshal(record)
	if err != nil {
		return 0, err
	}
	idle, err := putScript.Run(ctx, s.redis,
		[]string{sandboxKey(record.ID), dueKey, namesKey(record.Workspace), indexKey(record.Workspace)},
		record.ID.String(), source, data, fold(record.Name), cursorOf(record), record.State == sandbox.Deleted, record.Generation, record.Version,
		report.Idle.Milliseconds(), milliseconds(report.IdleLimit), milliseconds(report.Alarm), deletedLife.Milliseconds(),
	).Int64()
	if idle < 0 {
		return 0, sandbox.Errorf(sandbox.CodeNameTaken, "another sandbox is named %q", record.Name)
	}
	return time.Duration(idle) * time.Millisecond, unavailable(err)
}

// Reserve stores a record that its host is about to be asked to create, and takes its name.
func (s *Store) Reserve(ctx context.Context, record sandbox.Record) error {
	_, err := s.put(ctx, "edge", sandbox.Report{Record: record, Alarm: createLimit})
	return err
}

// Put stores what a host has reported, unless Redis has something later. It
// returns the time since the last activity that anyone has reported.
func (s *Store) Put(ctx context.Context, report sandbox.Report) (time.Duration, error) {
	return s.put(ctx, "host", report)
}

// Tombstone marks a sandbox deleted for good. The sweeper goes on telling its host until the host reports it.
func (s *Store) Tombstone(ctx context.Context, record sandbox.Record, reason sandbox.DeletedReason) error {
	record.State, record.DeletedReason, record.Since = sandbox.Deleted, reason, time.Now().UTC()
	_, err := s.put(ctx, "edge", sandbox.Report{Record: record, Alarm: RetryDue})
	return err
}

// Get returns a record, which may be that of a deleted sandbox.
func (s *Store) Get(ctx context.Context, id uuid.UUID) (sandbox.Record, error) {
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
func (s *Store) Lookup(ctx context.Context, workspace, name string) (uuid.UUID, error) {
	text, err := s.redis.HGet(ctx, namesKey(workspace), fold(name)).Result()
	if errors.Is(err, redis.Nil) {
		return uuid.Nil, sandbox.NotFound()
	} else if err != nil {
		return uuid.Nil, unavailable(err)
	}
	return uuid.Parse(text)
}

// List returns up to limit of a workspace's records that match, oldest first,
// and the cursor for the next page if there is one.
func (s *Store) List(ctx context.Context, workspace, cursor string, limit int, match func(*sandbox.Record) bool) ([]sandbox.Record, string, error) {
	const batch, timeDigits = 256, 16
	if _, ok := sandbox.ParseID(cursor[min(timeDigits, len(cursor)):]); !ok && cursor != "" {
		return nil, "", sandbox.Invalid("cursor", "must be the next_cursor of an earlier page")
	}
	var page []sandbox.Record
	for {
		cursors, err := s.redis.ZRangeArgs(ctx, redis.ZRangeArgs{Key: indexKey(workspace), ByLex: true, Start: "(" + cursor, Stop: "+", Count: batch}).Result()
		if err != nil || len(cursors) == 0 {
			return page, "", unavailable(err)
		}
		pipe := s.redis.Pipeline()
		replies := make([]*redis.StringCmd, len(cursors))
		for i, c := range cursors {
			id, _ := sandbox.ParseID(c[timeDigits:])
			replies[i] = pipe.HGet(ctx, sandboxKey(id), "record")
		}
		_, _ = pipe.Exec(ctx) // Each reply carries its own error.
		for _, reply := range replies {
			switch record, err := decodeRecord(reply); {
			case sandbox.Is(err, sandbox.CodeNotFound): // Purged meanwhile.
			case err != nil:
				return nil, "", err
			case !match(&record):
			case len(page) == limit:
				return page, cursorOf(page[limit-1]), nil
			default:
				page = append(page, record)
			}
		}
		cursor = cursors[len(cursors)-1]
	}
}
