package store

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// Webhook is what is stored of a webhook, apart from its progress.
type Webhook struct {
	ID        string    `json:"id"`
	Workspace string    `json:"workspace"`
	URL       string    `json:"url"`
	Types     []string  `json:"types,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	// Secret is sealed.
	Secret []byte `json:"secret"`
}

// Subscription is a webhook with its progress through its workspace's events.
type Subscription struct {
	Webhook
	// Cursor is the last event that needs no more delivering. Until, if set, is the last event of the delivery that is being tried.
	Cursor, Until string
	Failures      int
	LastError     string
	DeliveredAt   time.Time
}

var addWebhookScript = redis.NewScript(`
local hash, list, events = unpack(KEYS)
if redis.call('ZSCORE', list, ARGV[1]) then return 1 end
if redis.call('ZCARD', list) >= tonumber(ARGV[3]) then return 0 end
local latest = redis.call('XREVRANGE', events, '+', '-', 'COUNT', 1)[1]
redis.call('HSET', hash, 'webhook', ARGV[2], 'cursor', latest and latest[1] or '0-0')
return redis.call('ZADD', list, 0, ARGV[1])
`)

// AddWebhook subscribes a webhook to the events from now on, and reports whether it could: a workspace has at most limit.
func (s webhookStore) AddWebhook(ctx context.Context, hook Webhook, limit int) (bool, error) {
	data, err := json.Marshal(hook)
	if err != nil {
		return false, err
	}
	added, err := addWebhookScript.Run(ctx, s.redis, []string{webhookKey(hook.ID), webhooksKey(hook.Workspace), workspaceEventsKey(hook.Workspace)}, hook.ID, data, limit).Bool()
	return added, unavailable(err)
}

// Webhooks returns the IDs of a workspace's webhooks, in order.
func (s webhookStore) Webhooks(ctx context.Context, workspace string) ([]string, error) {
	ids, err := s.redis.ZRange(ctx, webhooksKey(workspace), 0, -1).Result()
	return ids, unavailable(err)
}

// Subscription returns a webhook, or nil if there is none.
func (s webhookStore) Subscription(ctx context.Context, id string) (*Subscription, error) {
	fields, err := s.redis.HGetAll(ctx, webhookKey(id)).Result()
	if err != nil || len(fields) == 0 {
		return nil, unavailable(err)
	}
	found := &Subscription{Cursor: fields["cursor"], Until: fields["until"], LastError: fields["last_error"]}
	found.Failures, _ = strconv.Atoi(fields["failures"]) // Both are missing until the first delivery.
	found.DeliveredAt, _ = time.Parse(time.RFC3339, fields["delivered_at"])
	return found, json.Unmarshal([]byte(fields["webhook"]), &found.Webhook)
}

// RemoveWebhook forgets a webhook.
func (s webhookStore) RemoveWebhook(ctx context.Context, workspace, id string) error {
	_, err := s.redis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.Del(ctx, webhookKey(id))
		pipe.ZRem(ctx, webhooksKey(workspace), id)
		return pipe.ZRem(ctx, deliveriesKey, id).Err()
	})
	return unavailable(err)
}

// DueWebhooks hands out up to limit webhooks that may have events to deliver. Each comes again after lease, unless Advance is called.
func (s webhookStore) DueWebhooks(ctx context.Context, limit int, lease time.Duration) ([]string, error) {
	return s.take(ctx, deliveriesKey, limit, lease)
}

var advanceScript = redis.NewScript(nowLua + `
local hash, deliveries, events = unpack(KEYS)
local id, was, pause, cursor = unpack(ARGV)
if redis.call('HGET', hash, 'cursor') ~= was then return 0 end
redis.call('HSET', hash, 'cursor', cursor, 'until', ARGV[5], 'failures', ARGV[6], 'last_error', ARGV[7], 'delivered_at', ARGV[8])
if #redis.call('XRANGE', events, '(' .. cursor, '+', 'COUNT', 1) == 0 then return redis.call('ZREM', deliveries, id) end
return redis.call('ZADD', deliveries, now + pause, id)
`)

// Advance stores a webhook's progress, unless it has been removed or is no longer at the cursor was. If it has more events, it is due after pause.
func (s webhookStore) Advance(ctx context.Context, was string, to Subscription, pause time.Duration) error {
	keys := []string{webhookKey(to.ID), deliveriesKey, workspaceEventsKey(to.Workspace)}
	return unavailable(advanceScript.Run(ctx, s.redis, keys, to.ID, was, pause.Milliseconds(), to.Cursor, to.Until, to.Failures, to.LastError, to.DeliveredAt.Format(time.RFC3339)).Err())
}
