package control

import (
	"context"
	"errors"

	"github.com/rouse-proxy/rouse/control/internal/store"
)

// CheckRedisURL refuses a URL that New would refuse.
func CheckRedisURL(url string) error {
	s, err := store.New(url)
	if err != nil {
		return err
	}
	return s.Close()
}

// PingRedis checks that the Redis server at url answers, and has the version and the permissions that Rouse needs.
func PingRedis(ctx context.Context, url string) error {
	s, err := store.New(url)
	if err != nil {
		return err
	}
	return errors.Join(s.Ping(ctx), s.Close())
}

// CheckRedis refuses a Redis that is too old or permits too little. A Redis that does not answer passes, and is
// checked when it first answers.
func (s *Service) CheckRedis(ctx context.Context) error {
	if err := s.store.Ping(ctx); IsUnfitRedis(err) {
		return err
	}
	return nil
}

// IsUnfitRedis reports whether err is about a Redis that is too old or permits too little, which no waiting cures.
func IsUnfitRedis(err error) bool { return errors.As(err, new(store.Unfit)) }

// DumpRedis returns what only the Redis server at url has: API keys, quotas, webhooks and the latest events. Hosts send the rest again.
func DumpRedis(ctx context.Context, url string) (map[string][]byte, error) {
	s, err := store.New(url)
	if err != nil {
		return nil, err
	}
	dump, err := s.Dump(ctx)
	return dump, errors.Join(err, s.Close())
}

// RestoreRedis gives the Redis server at url what DumpRedis has returned.
func RestoreRedis(ctx context.Context, url string, dump map[string][]byte) error {
	s, err := store.New(url)
	if err != nil {
		return err
	}
	return errors.Join(s.Restore(ctx, dump), s.Close())
}
