// Package control is the edge's lifecycle service: it places sandboxes, passes
// transitions to their hosts, keeps Redis up to date and sweeps the clocks.
package control

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Config configures a Service.
type Config struct {
	// RedisURL is a redis://, rediss:// or unix:// URL. With master_name in its query it is that of a Sentinel.
	RedisURL string
	// HostSecret is shared with the host daemons.
	HostSecret string
	// OperatorKey is an API key for the workspace "default" that also manages
	// keys and hosts. It is not kept in Redis, so it outlives Redis's data.
	OperatorKey string
	// Identity is needed to reach hosts on other machines. With it, heartbeats are taken only from Heartbeats.
	Identity *hostapi.Identity
	// HostLease is how long a host may be silent before it is lost. The default is 30 seconds.
	HostLease time.Duration
	// OnWake, if set, is told of each wake that a request has waited for.
	OnWake func(from sandbox.State, took time.Duration)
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

	identity *hostapi.Identity
	onWake   func(sandbox.State, time.Duration)
	clients  sync.Map // host address to *hostapi.Client
	draining sync.Map // the IDs of the hosts that this edge is draining
	memory   memory
	lag      atomic.Int64

	// life ends at Close, which waits for chores.
	life   context.Context
	end    context.CancelFunc
	chores sync.WaitGroup
}

// New returns a Service. It does not dial; run Sweep beside it.
func New(config Config) (*Service, error) {
	tokens, err := hostapi.NewTokens(config.HostSecret)
	if err != nil {
		return nil, err
	}
	s := &Service{tokens: tokens, identity: config.Identity, onWake: config.OnWake, log: cmp.Or(config.Logger, slog.Default())}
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
	s.store.Lease = cmp.Or(config.HostLease, store.DefaultLease)
	s.life, s.end = context.WithCancel(context.Background())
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

// PingRedis checks that the Redis server at url answers, and has the version and the permissions that Rouse needs.
func PingRedis(ctx context.Context, url string) error {
	s, err := store.New(url)
	if err != nil {
		return err
	}
	return errors.Join(s.Ping(ctx), s.Close())
}

// CheckRedis refuses a Redis that is too old or permits too little. One that does not answer passes, and is checked when it does.
func (s *Service) CheckRedis(ctx context.Context) error {
	if err := s.store.Ping(ctx); IsUnfitRedis(err) {
		return err
	}
	return nil
}

// IsUnfitRedis reports whether err is about a Redis that is too old or permits too little, which no waiting cures.
func IsUnfitRedis(err error) bool { return errors.As(err, new(store.Unfit)) }

// Close closes the connections to Redis and to hosts.
func (s *Service) Close() error {
	s.end()
	s.chores.Wait()
	for _, client := range s.clients.Range {
		client.(*hostapi.Client).Close()
	}
	return s.store.Close()
}
