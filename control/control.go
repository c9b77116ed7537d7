// Package control is the edge's lifecycle service: it places sandboxes, passes
// transitions to their hosts, keeps Redis up to date and sweeps the clocks.
package control

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Config configures a Service.
type Config struct {
	// RedisURL is a redis://, rediss:// or unix:// URL.
	RedisURL string
	// HostSecret is shared with the host daemons.
	HostSecret string
	// OperatorKey is an API key for the workspace "default" that also manages
	// keys and hosts. It is not kept in Redis, so it outlives Redis's data.
	OperatorKey string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Service is one edge's view of the system. It keeps nothing that a restart would lose.
type Service struct {
	store  *store.Store
	tokens hostapi.Tokens
	keys   keyring
	sealer sealer
	log    *slog.Logger

	clients sync.Map // host address to *hostapi.Client
}

// New returns a Service. It does not dial; run Sweep beside it.
func New(config Config) (*Service, error) {
	tokens, err := hostapi.NewTokens(config.HostSecret)
	if err != nil {
		return nil, err
	}
	s := &Service{tokens: tokens, log: cmp.Or(config.Logger, slog.Default())}
	if err := CheckKeySecret(config.OperatorKey); err != nil {
		return nil, err
	}
	s.keys.operatorHash = hashKey(config.OperatorKey)
	if s.sealer, err = newSealer(config.HostSecret); err != nil {
		return nil, err
	}
	if s.store, err = store.New(config.RedisURL); err != nil {
		return nil, err
	}
	return s, nil
}

// CheckRedisURL refuses a URL that New would refuse.
func CheckRedisURL(url string) error {
	s, err := store.New(url)
	if err != nil {
		return err
	}
	return s.Close()
}

// PingRedis checks that the Redis server at url answers.
func PingRedis(ctx context.Context, url string) error {
	s, err := store.New(url)
	if err != nil {
		return err
	}
	return errors.Join(s.Ping(ctx), s.Close())
}

// Close closes the connections to Redis and to hosts.
func (s *Service) Close() error {
	for _, client := range s.clients.Range {
		client.(*hostapi.Client).Close()
	}
	return s.store.Close()
}
