package moves

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/fleet"
	"github.com/rouse-proxy/rouse/control/internal/placement"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/history"
)

// noticeTimeout bounds a call that only tells a host something which the host would find out by itself.
const noticeTimeout = 15 * time.Second

// Move moves a sandbox off a host that still answers. After a failure the sandbox stays on that host as before.
func (s *Mover) Move(ctx context.Context, record sandbox.Record, evict hostapi.Evict) error {
	source, err := s.store.Host(ctx, record.Host)
	if err != nil {
		return err
	} else if !source.HasStorage {
		return sandbox.Errorf(sandbox.CodeNoStorage, "its host has no object storage")
	}
	n := placement.Need{Capacity: placement.SizeOf(record.Spec), Avoid: source.ID}
	if evict.EvenAwake && record.State != sandbox.Running {
		n.Capacity = hostapi.Capacity{DiskGB: record.DiskGB} // The sandbox will be asleep on its new host, so it needs only disk.
	}
	hosts, err := s.destinations(ctx, record, n)
	if err != nil {
		return err
	}
	target, err := s.fleet.First(ctx, slices.DeleteFunc(hosts, func(host store.Host) bool { return !n.Fits(host) }))
	if err != nil {
		return sandbox.Errorf(sandbox.CodeHostFull, "no other host with its runtime and with object storage has room")
	}
	return s.fleet.Client(source).Evict(ctx, record.ID, evict, func(report sandbox.Report) error {
		// Redis must know of the replica before the host gives up its copy, or nobody would look for it.
		if _, err := s.store.Put(ctx, report); err != nil {
			return err
		}
		if err := s.adopt(ctx, target, hostapi.Adopt{Record: report.Record, From: source.ID, CanStay: true}); err != nil {
			return err
		}
		if err := s.carryEvents(ctx, record.ID, source, target); err != nil {
			s.log.Warn("a sandbox has moved without the events that its old host got after its replica was made", "sandbox", record.ID, "error", err)
		}
		return nil
	})
}

// carryEvents copies the events that one host keeps to another. Redis names the new host by now, and so hands the old one no more.
func (s *Mover) carryEvents(ctx context.Context, id uuid.UUID, from, to store.Host) error {
	if !from.Features.Has(sandbox.FeatureHistory) || !to.Features.Has(sandbox.FeatureHistory) {
		return nil
	}
	events, err := hostapi.History{Client: s.fleet.Client(from)}.Events(ctx, id, hostapi.EventQuery{Limit: history.Length})
	if err != nil || len(events) == 0 {
		return err
	}
	return hostapi.History{Client: s.fleet.Client(to)}.Keep(ctx, id, events)
}

// rescue has a host take a sandbox from its replica, because the host on its record is lost or no longer has it.
func (s *Mover) rescue(ctx context.Context, record sandbox.Record, rollBack bool) error {
	hosts, err := s.destinations(ctx, record, placement.Need{Capacity: placement.SizeOf(record.Spec)})
	if err != nil {
		return err
	}
	target, err := s.fleet.First(ctx, hosts)
	if err != nil {
		return sandbox.Errorf(sandbox.CodeHostLost, "its host is lost, and no other with its runtime and with object storage is ready")
	}
	if rollBack {
		time.Sleep(2 * fleet.RefreshPeriod) // By then every edge has cut its connections to the old copy.
	}
	return s.adopt(ctx, target, hostapi.Adopt{Record: record, From: record.Host, AcceptRollback: rollBack})
}

// destinations ranks the hosts that could take a sandbox. The best hosts are those that can restore its
// memory image. Among them, a host that has the sandbox's parent or one of its forks comes first, because
// their clocks are tied together.
func (s *Mover) destinations(ctx context.Context, record sandbox.Record, n placement.Need) ([]store.Host, error) {
	all, err := s.fleet.List(ctx)
	if err != nil {
		return nil, err
	}
	family := s.store.Forks(ctx, record.Workspace, record.ID)
	if parent, err := s.store.Get(ctx, record.ParentID); err == nil && record.Dependent() {
		family = append(family, parent)
	}
	n.Runtime, n.Storage = record.Runtime, true
	n.Prefers = func(host store.Host) bool {
		return slices.ContainsFunc(family, func(r sandbox.Record) bool { return r.Host == host.ID })
	}
	hosts, err := placement.WithFeatures(placement.Rank(all.Hosts, n), record.Needs())
	if at := slices.IndexFunc(all.Hosts, func(host store.Host) bool { return host.ID == record.Host }); at >= 0 {
		restores := func(host store.Host) bool {
			from := all.Hosts[at]
			return host.RuntimeVersion == from.RuntimeVersion && (host.CPUDigest == from.CPUDigest || from.CPUDigest == "") && n.Fits(host)
		}
		others := slices.DeleteFunc(slices.Clone(hosts), restores)
		hosts = append(slices.DeleteFunc(hosts, func(host store.Host) bool { return !restores(host) }), others...)
	}
	return hosts, err
}

// adopt has target take a sandbox. It also finishes a move that the death of an edge or a host cut short, in which case
// object storage knows the new owner and Redis does not.
func (s *Mover) adopt(ctx context.Context, target store.Host, adopt hostapi.Adopt) error {
	if !adopt.CanStay {
		ctx = context.WithoutCancel(ctx) // The new host carries on if the caller gives up, so the old host must still be told.
	}
	adopted, err := s.fleet.Client(target).Adopt(ctx, adopt)
	if err == nil && adopted.Owner != "" {
		owner, hostErr := s.store.Host(ctx, adopted.Owner)
		if hostErr != nil {
			return hostErr
		} else if !owner.Lost {
			target = owner
		}
		adopt.From = owner.ID
		adopted, err = s.fleet.Client(target).Adopt(ctx, adopt)
	}
	if err != nil {
		return err
	} else if adopted.Owner != "" {
		return store.ErrOverruled
	}
	// A lost host may have come back during the download, before anything in storage showed the move. Edges may be using
	// its copy again, so have it check now.
	if from, err := s.fleet.Reach(ctx, adopt.From); err == nil && !adopt.CanStay {
		telling, cancel := context.WithTimeout(ctx, noticeTimeout)
		_ = from.Audit(telling, adopt.Record.ID) // If the host does not answer, it finds out at its next report.
		cancel()
	}
	s.log.Info("sandbox has moved", "sandbox", adopt.Record.ID, "from", adopt.From, "to", target.ID, "request_id", hostapi.RequestID(ctx))
	_, err = s.store.Put(ctx, adopted.Report)
	return err
}

// RepairReplicas asks every host to upload again what object storage has lost, if cause is a damaged replica. A host may
// still have the original of a damaged template or snapshot.
func (s *Mover) RepairReplicas(ctx context.Context, cause error) {
	if !sandbox.Is(cause, sandbox.CodeReplicaDamaged) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	all, _ := s.fleet.List(ctx) // Hosts also check by themselves, from time to time.
	var calls sync.WaitGroup
	for _, host := range all.Hosts {
		if host.HasStorage && !host.Lost {
			calls.Go(func() { _ = s.fleet.Client(host).RepairReplicas(ctx) })
		}
	}
	calls.Wait()
}
