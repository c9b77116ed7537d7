// Package control is the edge's service for sandboxes: it places them, passes transitions to their hosts, keeps Redis up
// to date and sweeps the clocks. It only joins the packages under internal, each of which imports none that is listed above it:
//
//	declare, sweeper           sandboxes in a Caddyfile; due clocks, lost hosts and drains
//	lifecycle, library, hosts  creating, changing, copying and deleting; templates and snapshots; heartbeats and operators' calls
//	moves                      getting a call to a sandbox's owner, and moving a sandbox
//	directory                  reading records and events
//	fleet                      which hosts are alive, and the clients for them
//	placement                  ranking hosts
//	access, idempotency        keys, tokens and quotas; repeats of a request
//	webhooks                   posting events to tenants' servers
//	store, seal                Redis; secrets
package control

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
	_ "time/tzdata" // An edge checks the time zones of schedules, and its machine need not have them.

	"github.com/rouse-proxy/rouse/control/internal/access"
	"github.com/rouse-proxy/rouse/control/internal/declare"
	"github.com/rouse-proxy/rouse/control/internal/directory"
	"github.com/rouse-proxy/rouse/control/internal/fleet"
	"github.com/rouse-proxy/rouse/control/internal/hosts"
	"github.com/rouse-proxy/rouse/control/internal/idempotency"
	"github.com/rouse-proxy/rouse/control/internal/library"
	"github.com/rouse-proxy/rouse/control/internal/lifecycle"
	"github.com/rouse-proxy/rouse/control/internal/moves"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/internal/sweeper"
	"github.com/rouse-proxy/rouse/control/internal/webhooks"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/ranges"
	"github.com/rouse-proxy/rouse/internal/seal"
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
	// Subdomains are the patterns of the names that users may choose under the previews' domain, in which * stands for any text.
	Subdomains []string
	// FirstEdgePort and LastEdgePort, unless they are 0, are the range from which TCP ports get their edge ports.
	FirstEdgePort, LastEdgePort int
	// WebhookAllow are the private ranges that webhooks may reach, in CIDR form and separated by spaces.
	WebhookAllow string
	// OnWake, if set, is told of each wake that a request has waited for.
	OnWake func(from sandbox.State, took time.Duration)
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Service is one edge's view of the system. It keeps nothing that a restart would lose. Most of its
// methods come from its embedded parts.
type Service struct {
	*directoryPart
	*lifecyclePart
	*rolloutsPart
	*identitiesPart
	*libraryPart
	*declarePart
	*hostsPart
	*accessPart
	*idempotencyPart
	*sweeperPart
	*webhooksPart
	*exportsPart

	store *store.Store
	fleet *fleet.Fleet
}

// These aliases let Service embed its parts without having exported fields.
type (
	directoryPart   = directory.Directory
	lifecyclePart   = lifecycle.Manager
	rolloutsPart    = lifecycle.Rollouts
	identitiesPart  = lifecycle.Identities
	libraryPart     = library.Library
	declarePart     = declare.Declarer
	hostsPart       = hosts.Registry
	accessPart      = access.Keyring
	idempotencyPart = idempotency.Keeper
	sweeperPart     = sweeper.Sweeper
	webhooksPart    = webhooks.Dispatcher
	exportsPart     = lifecycle.Exports
)

// New returns a Service. It does not dial; run Sweep beside it.
func New(config Config) (*Service, error) {
	tokens, err := hostapi.NewTokens(config.HostSecret)
	if err = cmp.Or(err, CheckKeySecret(config.OperatorKey)); err != nil {
		return nil, err
	}
	sealer, err := seal.New(config.HostSecret)
	if err != nil {
		return nil, err
	}
	opened, err := ranges.Parse(config.WebhookAllow)
	if err != nil {
		return nil, fmt.Errorf("webhook_allow %w", err)
	}
	redis, err := store.New(config.RedisURL)
	if err != nil {
		return nil, err
	}
	redis.Lease = cmp.Or(config.HostLease, store.DefaultLease)
	log, inCluster := cmp.Or(config.Logger, slog.Default()), config.Identity != nil
	var reportTime time.Duration
	if inCluster {
		reportTime = redis.Lease
	}

	s := &Service{store: redis, fleet: fleet.New(redis, tokens, config.Identity, log)}
	s.directoryPart = directory.New(redis, s.fleet)
	mover := moves.New(redis, s.fleet, s.directoryPart, log)
	deleter := lifecycle.NewDeleter(redis, s.fleet, mover, log)
	addresses := lifecycle.AddressRules{Subdomains: config.Subdomains, FirstEdgePort: config.FirstEdgePort, LastEdgePort: config.LastEdgePort}
	s.lifecyclePart = lifecycle.New(deleter, s.directoryPart, addresses, config.OnWake)
	s.rolloutsPart, s.identitiesPart = lifecycle.NewRollouts(s.lifecyclePart), lifecycle.NewIdentities(s.lifecyclePart)
	s.libraryPart = library.New(redis, s.fleet, s.directoryPart)
	s.declarePart = declare.New(s.fleet, s.directoryPart, s.lifecyclePart, s.libraryPart, log, reportTime)
	s.hostsPart = hosts.New(redis, s.fleet, tokens, inCluster)
	s.accessPart = access.New(redis, sealer, config.HostSecret, config.OperatorKey)
	s.idempotencyPart = idempotency.New(redis, sealer, log)
	s.sweeperPart = sweeper.New(redis, s.fleet, s.directoryPart, mover, deleter, log)
	s.webhooksPart, s.exportsPart = webhooks.New(redis, sealer, opened), lifecycle.NewExports(s.lifecyclePart)
	return s, nil
}

// Sweep does an edge's work in the background until ctx ends: it prompts hosts when their sandboxes' clocks
// are due, watches the hosts, and delivers events to webhooks.
func (s *Service) Sweep(ctx context.Context) {
	var deliveries sync.WaitGroup
	defer deliveries.Wait()
	deliveries.Go(func() { s.DeliverEvents(ctx) })
	s.sweeperPart.Sweep(ctx)
}

// Close closes the connections to Redis and to hosts.
func (s *Service) Close() error {
	s.fleet.Close()
	return s.store.Close()
}
