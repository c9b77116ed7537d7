package sweeper

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/fleet"
	"github.com/rouse-proxy/rouse/control/internal/store"
)

// watch handles lost and draining hosts until ctx ends. Every edge runs it, and doing any of its work twice is harmless.
func (s *Sweeper) watch(ctx context.Context) {
	var drains sync.WaitGroup
	defer drains.Wait()
	for ticks := time.Tick(fleet.RefreshPeriod); ctx.Err() == nil; {
		all, _ := s.fleet.List(ctx) // The sweeper logs an outage.
		alive := map[string]bool{}
		for _, host := range all.Hosts {
			alive[host.Address] = alive[host.Address] || !host.Lost
		}
		for _, host := range all.Hosts {
			if host.Lost {
				if !alive[host.Address] { // A new host may have taken over the lost host's address.
					s.fleet.Client(host).Sever()
				}
				s.failSandboxesOf(ctx, host)
			} else if _, busy := s.draining.Load(host.ID); host.Draining && !busy {
				s.draining.Store(host.ID, nil)
				drains.Go(func() {
					defer s.draining.Delete(host.ID)
					s.drain(ctx, all, host)
				})
			}
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
}

// failSandboxesOf marks the running and paused sandboxes of a lost host as failed. The next round repeats what fails.
func (s *Sweeper) failSandboxesOf(ctx context.Context, host store.Host) {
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
