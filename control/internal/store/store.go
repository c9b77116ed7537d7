// Package store keeps records, clocks, leases, events, webhooks, quotas and API keys in Redis.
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
	dueKey        = prefix + "due"        // sorted set: sandbox ID by the time that it is next due
	sweepKey      = prefix + "sweep"      // hash: at (the last sweep), calm_since (the end of the last outage), born (when the data began)
	hostsKey      = prefix + "hosts"      // hash: host ID to hostapi.HostInfo
	beatsKey      = prefix + "beats"      // hash: host ID to its last beat
	leasesKey     = prefix + "leases"     // sorted set: host ID by the end of its lease
	loadsKey      = prefix + "loads"      // hash: HOST:memory, HOST:cpu and HOST:disk to their sums, and each state to its count
	awakeKey      = prefix + "awake"      // sorted set: HOST|ID of each running or paused sandbox
	drainsKey     = prefix + "drains"     // hash: host ID to what keeps its drain from ending
	templatesKey  = prefix + "templates"  // hash: host ID to a list of hostapi.HeldTemplate
	domainsKey    = prefix + "domains"    // hash: each of a sandbox's addresses, such as a custom domain, to its ID
	apiKeysKey    = prefix + "apikeys"    // hash: SHA-256 of a key to Key
	crowdedKey    = prefix + "crowded"    // queue: the sandboxes whose hosts are to take over their earlier events
	deliveriesKey = prefix + "deliveries" // queue: the webhooks that may have events to deliver
)

// eventsChannel carries the name of each workspace that has a new event.
const eventsChannel = prefix + "events"

// sandboxKey is a hash: record, state, host, weight, domains, names, tags, generation, version, event_version, event_bytes, deleted, active_at, idle_limit, alarm_at, purge_at.
func sandboxKey(id uuid.UUID) string { return prefix + "sandbox:" + id.String() }

const sandboxEventsPrefix = prefix + "sandbox-events:"

// sandboxEventsKey and workspaceEventsKey are streams with one field, event.
func sandboxEventsKey(id uuid.UUID) string       { return sandboxEventsPrefix + id.String() }
func workspaceEventsKey(workspace string) string { return prefix + "events:" + workspace }

// webhookKey is a hash: webhook, cursor, until, failures, last_error, delivered_at. webhooksKey is a sorted set of IDs.
func webhookKey(id string) string         { return prefix + "webhook:" + id }
func webhooksKey(workspace string) string { return prefix + "webhooks:" + workspace }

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

// timeout bounds each dial and read. It is far below the time for which a request is held; go-redis's defaults
// can stall for twice that time.
const timeout = time.Second

// nowLua starts every script that needs the time.
const nowLua = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`

// go-redis prints every failed dial to standard error, ten times a second in an
// outage. The same errors are returned, and logged once by the caller.
func init() { logging.Disable() }

// Store is Redis, in parts that each have the commands for one kind of data.
type Store struct {
	*connection
	recordStore
	scheduleStore
	eventStore
	webhookStore
	domainStore
	snapshotStore
	hostStore
	accessStore
	attemptStore
}

type (
	recordStore   struct{ *connection } // sandboxes' records and their indexes
	scheduleStore struct{ *connection } // when each sandbox is due
	eventStore    struct{ *connection }
	webhookStore  struct{ *connection }
	domainStore   struct{ *connection }
	snapshotStore struct{ *connection }
	hostStore     struct{ *connection } // hosts, their leases, loads and templates
	accessStore   struct{ *connection } // API keys and quotas
	attemptStore  struct{ *connection } // idempotency keys
)

type connection struct {
	// Lease is how long a host counts as alive after a heartbeat. It may be changed before the store is used.
	Lease time.Duration
	// CreateLease is how long after a Reserve the sweeper first looks at a create that no host has reported. It too may be changed.
	CreateLease time.Duration
	redis       *redis.Client
	listeners   listeners
}

// New returns a store for a redis://, rediss:// or unix:// URL. With master_name in its query, the URL is that of a Sentinel. It does not dial.
func New(address string) (*Store, error) {
	connect := direct
	if parsed, err := url.Parse(address); err == nil && parsed.Query().Has("master_name") {
		connect = throughSentinel
	}
	client, err := connect(address)
	if parseErr, ok := errors.AsType[*url.Error](err); ok {
		err = parseErr.Err // The URL may hold a password.
	}
	if err != nil {
		return nil, fmt.Errorf("the Redis URL must be like redis://HOST:PORT, rediss://HOST:PORT, unix:///PATH or redis://SENTINEL:PORT?master_name=NAME: %w", err)
	}
	c := &connection{Lease: DefaultLease, CreateLease: 2 * time.Minute, redis: client}
	return &Store{c, recordStore{c}, scheduleStore{c}, eventStore{c}, webhookStore{c}, domainStore{c}, snapshotStore{c}, hostStore{c}, accessStore{c}, attemptStore{c}}, nil
}

func direct(address string) (*redis.Client, error) {
	options, err := redis.ParseURL(address)
	if err != nil {
		return nil, err
	}
	options.DialTimeout, options.ReadTimeout = cmp.Or(options.DialTimeout, timeout), cmp.Or(options.ReadTimeout, timeout)
	options.ContextTimeoutEnabled, options.MaxRetries, options.DialerRetries = true, cmp.Or(options.MaxRetries, 1), 1
	options.OnConnect = new(fitness).check
	return redis.NewClient(options), nil
}

func throughSentinel(address string) (*redis.Client, error) {
	options, err := redis.ParseFailoverURL(address)
	if err != nil {
		return nil, err
	}
	options.DialTimeout, options.ReadTimeout = cmp.Or(options.DialTimeout, timeout), cmp.Or(options.ReadTimeout, timeout)
	options.ContextTimeoutEnabled, options.MaxRetries, options.DialerRetries = true, cmp.Or(options.MaxRetries, 1), 1
	options.OnConnect = new(fitness).check
	if options.TLSConfig != nil {
		options.TLSConfig.ServerName = "" // go-redis has set the first Sentinel's name, and would expect it of every other server.
	}
	return redis.NewFailoverClient(options), nil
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
	if unfit, ok := errors.AsType[Unfit](err); ok {
		return sandbox.Errorf(sandbox.CodeStoreUnavailable, "Redis cannot serve Rouse").Because(unfit)
	} else if strings.Contains(err.Error(), "MISCONF") {
		return sandbox.Errorf(sandbox.CodeStoreUnavailable, "Redis takes no writes, because it cannot write to its disk").Because(err)
	}
	return sandbox.Errorf(sandbox.CodeStoreUnavailable, "Redis is not answering").Because(err)
}

func fold(name string) string { return strings.ToLower(name) }
