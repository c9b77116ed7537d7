// Package fleet knows the hosts: which are alive, how to call them, and whether Redis has all of their records.
package fleet

import (
	"context"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/placement"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// RefreshPeriod is how often an edge lists the hosts, and so how soon it acts on one that is lost or draining.
const RefreshPeriod = 500 * time.Millisecond

// Fleet is one edge's view of the hosts, and its clients for them.
type Fleet struct {
	store    *store.Store
	tokens   hostapi.Tokens
	identity *hostapi.Identity
	log      *slog.Logger
	clients  sync.Map // host address to *hostapi.Client

	// life ends at Close, which waits for workers.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu       sync.Mutex  // guards all below
	latest   store.Fleet // the last listing; a change of its Born shows that Redis has been emptied
	listedAt time.Time
	awaited  int // hosts that have yet to send their records again
	rebuilt  time.Time
}

// New returns a Fleet. Without an identity it reaches only the hosts on this machine.
func New(store *store.Store, tokens hostapi.Tokens, identity *hostapi.Identity, log *slog.Logger) *Fleet {
	f := &Fleet{store: store, tokens: tokens, identity: identity, log: log}
	f.life, f.end = context.WithCancel(context.Background())
	return f
}

// Close closes the connections to hosts.
func (f *Fleet) Close() {
	f.end()
	f.workers.Wait()
	for _, client := range f.clients.Range {
		client.(*hostapi.Client).Close()
	}
}

// List returns the hosts. If Redis has been emptied, it asks the hosts that it knew to report at once.
func (f *Fleet) List(ctx context.Context) (store.Fleet, error) {
	all, err := f.store.Fleet(ctx)
	if err != nil {
		return all, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if all.Born < f.latest.Born {
		return all, nil // A later answer has arrived first.
	}
	if all.Born > f.latest.Born && f.latest.Born != 0 {
		f.log.Error("Redis has lost its data; asking the hosts for their records")
		for _, host := range f.latest.Hosts {
			f.awaited++
			f.workers.Go(func() { f.awaitRecords(host) })
		}
	}
	f.latest, f.listedAt = store.Fleet{Born: all.Born, Hosts: slices.Clone(all.Hosts)}, time.Now()
	return all, nil
}

// Templates returns the hosts with their templates.
func (f *Fleet) Templates(ctx context.Context) (placement.Templates, error) {
	all, err := f.List(ctx)
	if err != nil {
		return placement.Templates{}, err
	}
	return f.TemplatesOf(ctx, all)
}

// TemplatesOf is Templates for hosts that have been listed already.
func (f *Fleet) TemplatesOf(ctx context.Context, all store.Fleet) (placement.Templates, error) {
	held, err := f.store.Templates(ctx)
	return placement.NewTemplates(all.Hosts, held), err
}

// RecentlyAlive returns a host that the latest List found alive, unless that listing is older than RefreshPeriod.
func (f *Fleet) RecentlyAlive(id string) (store.Host, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	at := slices.IndexFunc(f.latest.Hosts, func(host store.Host) bool { return host.ID == id })
	if at < 0 || f.latest.Hosts[at].Lost || time.Since(f.listedAt) > RefreshPeriod {
		return store.Host{}, false
	}
	return f.latest.Hosts[at], true
}

// CommonFeatures returns the features that every host in the latest listing has, apart from the lost ones.
func (f *Fleet) CommonFeatures() sandbox.Features {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listedAt.IsZero() {
		return ""
	}
	common := sandbox.HostFeatures
	for _, host := range f.latest.Hosts {
		if !host.Lost {
			common = common.Without(common.Without(host.Features))
		}
	}
	return common
}

// Client returns the client for a host, whatever its state.
func (f *Fleet) Client(host store.Host) *hostapi.Client {
	client, ok := f.clients.Load(host.Address)
	if !ok {
		client, _ = f.clients.LoadOrStore(host.Address, hostapi.NewClient(host.Address, f.tokens, f.identity))
	}
	return client.(*hostapi.Client)
}

// Reach returns the client for a host, or an error if the host is lost, since another host may then be running its sandboxes.
func (f *Fleet) Reach(ctx context.Context, id string) (*hostapi.Client, error) {
	host, err := f.store.Host(ctx, id)
	if err != nil {
		return nil, err
	} else if host.Lost {
		return nil, f.HostLost()
	}
	return f.Client(host), nil
}

// HostLost returns the error for a sandbox whose host is lost.
func (f *Fleet) HostLost() error {
	return sandbox.Errorf(sandbox.CodeHostLost, "its host has been silent for over %v", f.store.Lease)
}

// Answering yields those of the hosts that say that they are ready. It asks each host only when the loop reaches it.
func (f *Fleet) Answering(ctx context.Context, hosts []store.Host) iter.Seq[store.Host] {
	return func(yield func(store.Host) bool) {
		for _, host := range hosts {
			asking, cancel := context.WithTimeout(ctx, 2*time.Second)
			err := f.Client(host).Ready(asking)
			if cancel(); err == nil && !yield(host) {
				return
			}
		}
	}
}

// First returns the first host that answers.
func (f *Fleet) First(ctx context.Context, hosts []store.Host) (store.Host, error) {
	for host := range f.Answering(ctx, hosts) {
		return host, nil
	}
	return store.Host{}, placement.NoHost()
}
