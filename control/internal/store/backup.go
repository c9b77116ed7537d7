package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// irreplaceable matches the keys that hosts cannot send again.
var irreplaceable = []string{apiKeysKey, quotasKey("*"), webhookKey("*"), webhooksKey("*"), deliveriesKey, workspaceEventsKey("*"), sandboxEventsPrefix + "*"}

// Dump returns the keys that hosts cannot send again, each as DUMP gives it. Unlike an edge, it needs the commands SCAN and DUMP.
func (s *Store) Dump(ctx context.Context) (map[string][]byte, error) {
	dump := map[string][]byte{}
	for _, pattern := range irreplaceable {
		keys := s.redis.Scan(ctx, 0, pattern, 1000).Iterator()
		for key := range keys.Vals(ctx) {
			// No host would report a deleted sandbox, so nothing would ever purge its events.
			if id, ok := sandbox.ParseID(strings.TrimPrefix(key, sandboxEventsPrefix)); ok && s.redis.HExists(ctx, sandboxKey(id), "deleted").Val() {
				continue
			}
			if value, err := s.redis.Dump(ctx, key).Bytes(); err == nil {
				dump[key] = value
			} else if !errors.Is(err, redis.Nil) {
				return nil, unavailable(err)
			}
		}
		if err := keys.Err(); err != nil {
			return nil, unavailable(err)
		}
	}
	return dump, nil
}

// Restore puts back what Dump has returned. Redis must be of the same version or a later one.
func (s *Store) Restore(ctx context.Context, dump map[string][]byte) error {
	for key, value := range dump {
		if err := s.redis.RestoreReplace(ctx, key, 0, string(value)).Err(); err != nil {
			return fmt.Errorf("restore %s: %w", key, err)
		}
	}
	return nil
}
