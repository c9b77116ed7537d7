package control

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// watchPeriod is how soon an edge acts on a host that is lost or draining.
const watchPeriod = 500 * time.Millisecond

// watch looks after the hosts until ctx ends. Every edge does, and doing any of it twice is harmless.
func (s *Service) watch(ctx context.Context) {
	var drains sync.WaitGroup
	defer drains.Wait()
	for ticks := time.Tick(watchPeriod); ctx.Err() == nil; {
		fleet, _ := s.fleet(ctx) // The sweeper logs an outage.
		alive := map[string]bool{}
		for _, host := range fleet.Hosts {
			alive[host.Address] = alive[host.Address] || !host.Lost
		}
		for _, host := range fleet.Hosts {
			if host.Lost {
				if !alive[host.Address] { // A new machine may have taken its place.
					s.client(host).Sever()
				}
				s.failSandboxesOf(ctx, host)
			} else if _, busy := s.draining.Load(host.ID); host.Draining && !busy {
				s.draining.Store(host.ID, nil)
				drains.Go(func() {
					defer s.draining.Delete(host.ID)
					s.drain(ctx, fleet, host)
				})
			}
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
}

// failSandboxesOf leaves what it cannot do to the next look.
func (s *Service) failSandboxesOf(ctx context.Context, host store.Host) {
	if host.Load.MemoryMB == 0 {
		return
	}
	ids, _ := s.store.Awake(ctx, host.ID)
	for _, id := range ids {
		if record, err := s.store.Get(ctx, id); err == nil && record.State.HasMachine() {
			_ = s.store.MarkLost(ctx, record, fmt.Sprintf("its host, %s, has been silent for over %v", host.ID, s.store.Lease))
		}
	}
	if len(ids) > 0 {
		s.log.Error("a host is lost, and its running sandboxes have failed", "host", host.ID, "sandboxes", len(ids))
	}
}

// memory is what an edge last saw of the hosts, by which it knows that Redis has been emptied.
type memory struct {
	mu      sync.Mutex // guards all below
	fleet   store.Fleet
	seen    time.Time
	awaited int // hosts that have yet to send their records again
	rebuilt time.Time
}

func (m *memory) rebuiltSince(at time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.awaited > 0 || m.rebuilt.After(at) || slices.ContainsFunc(m.fleet.Hosts, func(host store.Host) bool { return host.AwaitsStorage && !host.Lost })
}

func (m *memory) knows(born int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return born != 0 && born == m.fleet.Born
}

// alive returns a host that the latest look found alive, unless the next look is overdue.
func (m *memory) alive(id string) (store.Host, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	at := slices.IndexFunc(m.fleet.Hosts, func(host store.Host) bool { return host.ID == id })
	if at < 0 || m.fleet.Hosts[at].Lost || time.Since(m.seen) > watchPeriod {
		return store.Host{}, false
	}
	return m.fleet.Hosts[at], true
}

func rebuilding() error {
	return sandbox.Errorf(sandbox.CodeStoreUnavailable, "Redis has lost its data, and the hosts are sending their records again")
}

// fleet lists the hosts. If Redis has been emptied, it asks those that it knew to report at once.
func (s *Service) fleet(ctx context.Context) (store.Fleet, error) {
	fleet, err := s.store.Fleet(ctx)
	if err != nil {
		return fleet, err
	}
	m := &s.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if fleet.Born < m.fleet.Born {
		return fleet, nil // An answer that was overtaken.
	}
	if fleet.Born > m.fleet.Born && m.fleet.Born != 0 {
		s.log.Error("Redis has lost its data; asking the hosts for their records")
		for _, host := range m.fleet.Hosts {
			m.awaited++
			s.chores.Go(func() { s.awaitRecords(host) })
		}
	}
	m.fleet, m.seen = store.Fleet{Born: fleet.Born, Hosts: append(m.fleet.Hosts[:0:0], fleet.Hosts...)}, time.Now()
	return fleet, nil
}

// awaitRecords gives up after a lease. Sandboxes of a host that stays away are then unknown until it returns.
func (s *Service) awaitRecords(host store.Host) {
	ctx, cancel := context.WithTimeout(s.life, s.store.Lease)
	defer cancel()
	for s.client(host).Sync(ctx) != nil && ctx.Err() == nil {
		time.Sleep(followPause)
	}
	s.memory.mu.Lock()
	defer s.memory.mu.Unlock()
	s.memory.awaited--
	s.memory.rebuilt = time.Now()
}

// doubt keeps a read that began while Redis lacked records from saying that something does not exist.
func (s *Service) doubt(ctx context.Context, began time.Time, err error) error {
	if !sandbox.Is(err, sandbox.CodeNotFound) && !sandbox.Is(err, sandbox.CodeNoSnapshot) {
		return err
	}
	// Anyone can ask for what does not exist, so the whole fleet is read only if Redis's data is new to this edge.
	born, storeErr := s.store.Born(ctx)
	if storeErr == nil && !s.memory.knows(born) {
		_, storeErr = s.fleet(ctx)
	}
	if storeErr != nil {
		return storeErr
	} else if s.memory.rebuiltSince(began) {
		return rebuilding()
	}
	return err
}
