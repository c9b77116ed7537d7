// Package store keeps records, clocks, leases, events, quotas and API keys in Redis.
//
// Every script can run twice with the same outcome, because go-redis sends a
// command again when its reply is lost. Times are milliseconds on Redis's clock.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// prefix versions the layout below. The hash tag keeps all keys in one slot.
const prefix = "{rouse}:v1:"

const (
	dueKey     = prefix + "due"     // sorted set: sandbox ID by the time that it is next due
	sweepKey   = prefix + "sweep"   // hash: at, calm_since
	hostsKey   = prefix + "hosts"   // hash: host ID to hostapi.HostInfo
	beatsKey   = prefix + "beats"   // hash: host ID to its last beat
	leasesKey  = prefix + "leases"  // sorted set: host ID by the end of its lease
	domainsKey = prefix + "domains" // hash: custom domain to sandbox ID
	apiKeysKey = prefix + "apikeys" // hash: SHA-256 of a key to Key
)

// eventsChannel carries the name of each workspace that has a new event.
const eventsChannel = prefix + "events"

// sandboxKey is a hash: record, state, domains, generation, version, event_version, deleted, active_at, idle_limit, alarm_at, purge_at.
func sandboxKey(id uuid.UUID) string { return prefix + "sandbox:" + id.String() }

// sandboxEventsKey and workspaceEventsKey are streams with one field, event.
func sandboxEventsKey(id uuid.UUID) string       { return prefix + "sandbox-events:" + id.String() }
func workspaceEventsKey(workspace string) string { return prefix + "events:" + workspace }

// snapshotKey is a sandbox.Snapshot.
func snapshotKey(id uuid.UUID) string { return prefix + "snapshot:" + id.String() }

// attemptKey is a hash: fingerprint, first, owner, until, result.
func attemptKey(key string) string { return prefix + "attempt:" + key }

// namesKey is a hash: lower-case name to sandbox ID.
func namesKey(workspace string) string { return prefix + "names:" + workspace }

// indexKey and snapshotIndexKey are indexes, as index.go describes.
func indexKey(workspace string) string         { return prefix + "index:" + workspace }
func snapshotIndexKey(workspace string) string { return prefix + "snapshots:" + workspace }

// quotasKey is a hash: a quota's name to its limit.
func quotasKey(workspace string) string { return prefix + "quotas:" + workspace }

// memoryKey and createsKey are counters: the memory_mb of live sandboxes, and this minute's creates.
func memoryKey(workspace string) string  { return prefix + "memory:" + workspace }
func createsKey(workspace string) string { return prefix + "creates:" + workspace }

// takingKey is a sorted set: the snapshots that are being taken, by when they stop counting.
func takingKey(workspace string) string { return prefix + "taking:" + workspace }

// timeout is far below the hold. go-redis's defaults can stall for twice the hold.
const timeout = time.Second

// nowLua starts every script that needs the time.
const nowLua = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`

// go-redis prints every failed dial to standard error, ten times a second in an
// outage. The same errors are returned, and logged once by the caller.
func init() { logging.Disable() }

// Store is a connection to Redis.
type Store struct {
	redis     *redis.Client
	listeners listeners
}

// New returns a store for a redis://, rediss:// or unix:// URL. It does not dial.
func New(address string) (*Store, error) {
	options, err := redis.ParseURL(address)
	if parseErr, ok := errors.AsType[*url.Error](err); ok {
		err = parseErr.Err // The URL may hold a password.
	}
	if err != nil {
		return nil, fmt.Errorf("the Redis URL must be like redis://HOST:PORT, rediss://HOST:PORT or unix:///PATH: %w", err)
	}
	options.ContextTimeoutEnabled = true
	options.DialTimeout = cmp.Or(options.DialTimeout, timeout)
	options.ReadTimeout = cmp.Or(options.ReadTimeout, timeout)
	options.MaxRetries, options.DialerRetries = cmp.Or(options.MaxRetries, 1), 1
	return &Store{redis: redis.NewClient(options)}, nil
}

// Close closes the connections.
func (s *Store) Close() error {
	s.listeners.close()
	return s.redis.Close()
}

// Ping checks that Redis answers.
func (s *Store) Ping(ctx context.Context) error { return unavailable(s.redis.Ping(ctx).Err()) }

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return sandbox.Errorf(sandbox.CodeStoreUnavailable, "Redis is not answering").Because(err)
}

func fold(name string) string { return strings.ToLower(name) }
