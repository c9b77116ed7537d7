package store

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// snapshotGrace is how long a reservation and the mark of a deletion last. It is longer than the taking of a snapshot, and
// than a heartbeat that is on its way when the snapshot is deleted.
const snapshotGrace = 10 * time.Minute

var reserveSnapshotScript = redis.NewScript(nowLua + quotaLua + `
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
redis.call('ZREM', KEYS[1], ARGV[1])
local over = exceeds(KEYS[3], 'snapshots', count_live(KEYS[2]) + redis.call('ZCARD', KEYS[1]), 1)
if over then return over end
redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1])
return {}
`)

// ReserveSnapshot counts a snapshot that is about to be taken against its workspace's quota, until it is stored or released.
func (s snapshotStore) ReserveSnapshot(ctx context.Context, workspace string, id uuid.UUID) error {
	keys := []string{takingKey(workspace), snapshotIndexKey(workspace), quotasKey(workspace)}
	over, err := reserveSnapshotScript.Run(ctx, s.redis, keys, id.String(), snapshotGrace.Milliseconds()).Slice()
	if len(over) > 0 {
		return overQuota(over)
	}
	return unavailable(err)
}

// ReleaseSnapshot undoes ReserveSnapshot.
func (s snapshotStore) ReleaseSnapshot(ctx context.Context, workspace string, id uuid.UUID) error {
	return unavailable(s.redis.ZRem(ctx, takingKey(workspace), id.String()).Err())
}

// snapshotScript stores or removes a snapshot. A removed snapshot leaves an empty value for a while, so that a late
// heartbeat cannot bring it back.
var snapshotScript = redis.NewScript(`
redis.call('ZREM', KEYS[3], ARGV[1])
if ARGV[2] == '' then
	redis.call('SET', KEYS[1], '', 'PX', ARGV[3])
	redis.call('ZREM', KEYS[2], ARGV[4], ARGV[5])
elseif redis.call('GET', KEYS[1]) ~= '' then
	redis.call('SET', KEYS[1], ARGV[2])
	redis.call('ZADD', KEYS[2], 0, ARGV[4], 0, ARGV[5])
end
return 0
`)

func (s snapshotStore) setSnapshot(ctx context.Context, snapshot sandbox.Snapshot, data []byte) error {
	id, _ := sandbox.ParseSnapshotID(snapshot.ID)
	cursor := "|" + cursorAt(snapshot.CreatedAt, id)
	keys := []string{snapshotKey(id), snapshotIndexKey(snapshot.Workspace), takingKey(snapshot.Workspace)}
	return unavailable(snapshotScript.Run(ctx, s.redis, keys, id.String(), data, snapshotGrace.Milliseconds(), liveTag+cursor, snapshot.SandboxID.String()+cursor).Err())
}

// PutSnapshot stores what a host has reported, unless the snapshot has just been deleted.
func (s snapshotStore) PutSnapshot(ctx context.Context, snapshot sandbox.Snapshot) error {
	data, err := json.Marshal(snapshot)
	if err != nil {
		return err
	}
	return s.setSnapshot(ctx, snapshot, data)
}

// RemoveSnapshot forgets a snapshot that its host has deleted.
func (s snapshotStore) RemoveSnapshot(ctx context.Context, snapshot sandbox.Snapshot) error {
	return s.setSnapshot(ctx, snapshot, []byte{})
}

// Snapshot returns one snapshot.
func (s snapshotStore) Snapshot(ctx context.Context, id uuid.UUID) (sandbox.Snapshot, error) {
	return decodeSnapshot(s.redis.Get(ctx, snapshotKey(id)))
}

func decodeSnapshot(reply *redis.StringCmd) (snapshot sandbox.Snapshot, _ error) {
	data, err := reply.Bytes()
	if err != nil && !errors.Is(err, redis.Nil) {
		return snapshot, unavailable(err)
	}
	if len(data) == 0 {
		return snapshot, sandbox.NoSnapshot()
	}
	err = json.Unmarshal(data, &snapshot)
	return snapshot, err
}

// Snapshots returns a page of a workspace's snapshots, oldest first. Unless of is uuid.Nil, it lists only
// the snapshots of that sandbox.
func (s snapshotStore) Snapshots(ctx context.Context, workspace string, of uuid.UUID, cursor string, limit int) ([]sandbox.Snapshot, string, error) {
	tag := liveTag
	if of != uuid.Nil {
		tag = of.String()
	}
	ids, next, err := s.seek(ctx, snapshotIndexKey(workspace), []string{tag}, cursor, limit, false)
	replies, _ := s.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error { // Each reply carries its own error.
		for _, id := range ids {
			pipe.Get(ctx, snapshotKey(id))
		}
		return nil
	})
	var page []sandbox.Snapshot
	for _, reply := range replies {
		if snapshot, err := decodeSnapshot(reply.(*redis.StringCmd)); err == nil {
			page = append(page, snapshot)
		} else if !sandbox.Is(err, sandbox.CodeNoSnapshot) {
			return nil, "", err
		}
	}
	return page, next, err
}
