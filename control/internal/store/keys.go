package store

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// Key is what is stored of an API key, under the hash of its secret.
type Key struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Workspace string    `json:"workspace"`
	Operator  bool      `json:"operator"`
	CreatedAt time.Time `json:"created_at"`
}

// PutKey stores a key.
func (s accessStore) PutKey(ctx context.Context, hash string, key Key) error {
	data, err := json.Marshal(key)
	if err != nil {
		return err
	}
	return unavailable(s.redis.HSet(ctx, apiKeysKey, hash, data).Err())
}

// Key returns the key with this hash, or nil if there is none.
func (s accessStore) Key(ctx context.Context, hash string) (*Key, error) {
	data, err := s.redis.HGet(ctx, apiKeysKey, hash).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	} else if err != nil {
		return nil, unavailable(err)
	}
	key := new(Key)
	return key, json.Unmarshal(data, key)
}

// Keys returns every key by its hash.
func (s accessStore) Keys(ctx context.Context) (map[string]Key, error) {
	stored, err := s.redis.HGetAll(ctx, apiKeysKey).Result()
	if err != nil {
		return nil, unavailable(err)
	}
	keys := make(map[string]Key, len(stored))
	for hash, data := range stored {
		var key Key
		err = errors.Join(err, json.Unmarshal([]byte(data), &key))
		keys[hash] = key
	}
	return keys, err
}

// DeleteKey removes the key with this hash.
func (s accessStore) DeleteKey(ctx context.Context, hash string) error {
	return unavailable(s.redis.HDel(ctx, apiKeysKey, hash).Err())
}
