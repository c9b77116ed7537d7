package store

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

func register(t *testing.T, s *Store, id string) (previous string) {
	t.Helper()
	previous, err := s.Register(t.Context(), hostapi.HostInfo{ID: id}, "beat")
	must(t, err)
	return previous
}

func hostOf(t *testing.T, s *Store, id string) Host {
	t.Helper()
	host, err := s.Host(t.Context(), id)
	must(t, err)
	return host
}

// sweptAgo makes it look as if sweeps had run without a break until the given time ago.
func sweptAgo(t *testing.T, s *Store, ago time.Duration) {
	must(t, s.redis.HSet(t.Context(), sweepKey, "at", time.Now().Add(-ago).UnixMilli(), "calm_since", 1).Err())
}

func lose(t *testing.T, s *Store, id string) {
	must(t, s.redis.ZIncrBy(t.Context(), leasesKey, -60_000, id).Err())
	sweptAgo(t, s, -time.Hour)
	if !hostOf(t, s, id).Lost {
		t.Fatal("the host is not lost")
	}
}

func sized(host string) sandbox.Record {
	record := newRecord("")
	record.Host, record.MemoryMB, record.CPU, record.DiskGB = host, 256, 0.5, 10
	return record
}

func TestLeaseGetsAFreshPeriodAfterAnOutageUnlessItHadEnded(t *testing.T) {
	s := open(t)
	register(t, s, "ended")
	lose(t, s, "ended")
	register(t, s, "silent")
	must(t, s.redis.ZIncrBy(t.Context(), leasesKey, -60_000, "silent").Err())
	sweptAgo(t, s, time.Minute)
	if due, err := s.Due(t.Context(), 1); err != nil || due.SinceOutage != 0 {
		t.Fatalf("after an outage: %+v, %v", due, err)
	}
	if hostOf(t, s, "silent").Lost || !hostOf(t, s, "ended").Lost {
		t.Fatal("the outage changed who is lost")
	}
	if kept, forgotten := register(t, s, "silent"), register(t, s, "ended"); kept != "beat" || forgotten != "" || hostOf(t, s, "ended").Lost {
		t.Fatalf("their previous beats are %q and %q", kept, forgotten)
	}
}

func TestConcurrentReservationsStayWithinEachLimit(t *testing.T) {
	s := open(t)
	for host, room := range map[string]hostapi.Capacity{"memory": {MemoryMB: 1100}, "cpu": {CPU: 2}, "disk": {DiskGB: 49}} {
		register(t, s, host)
		var granted atomic.Int64
		var creates sync.WaitGroup
		for range 20 {
			creates.Go(func() {
				record := sized(host)
				record.State = sandbox.Creating
				if err := s.Reserve(t.Context(), record, 1, room); err == nil {
					granted.Add(1)
				} else if !sandbox.Is(err, sandbox.CodeHostFull) {
					t.Error(err)
				}
			})
		}
		creates.Wait()
		if load := hostOf(t, s, host).Load; granted.Load() != 4 || load != (hostapi.Capacity{MemoryMB: 1024, CPU: 2, DiskGB: 40}) {
			t.Errorf("limited by %s: %d granted, and the load is %+v", host, granted.Load(), load)
		}
	}
}

func TestLostHostsSandboxFailsAndComesBackWithIt(t *testing.T) {
	s, record := open(t), sized("a")
	want := func(state sandbox.State, memoryMB int) {
		t.Helper()
		got, err := s.Get(t.Context(), record.ID)
		census, censusErr := s.Census(t.Context())
		must(t, errors.Join(err, censusErr))
		if load := hostOf(t, s, "a").Load; got.State != state || load.MemoryMB != memoryMB || census[sandbox.Running]+census[sandbox.Failed] != 1 || census[state] != 1 {
			t.Fatalf("%s with load %+v and census %v; want %s", got.State, load, census, state)
		}
	}
	register(t, s, "a")
	put(t, s, sandbox.Report{Record: record})
	lose(t, s, "a")
	must(t, s.MarkLost(t.Context(), record, "silent"))
	want(sandbox.Failed, 0)
	register(t, s, "a")
	put(t, s, sandbox.Report{Record: record})
	must(t, s.MarkLost(t.Context(), record, "from an edge that was slow"))
	want(sandbox.Running, 256)
}

func TestFormerOwnerHasNoSay(t *testing.T) {
	s, old := open(t), sized("a")
	register(t, s, "a")
	put(t, s, sandbox.Report{Record: old})
	moved := old
	moved.Host, moved.Generation = "b", 2
	put(t, s, sandbox.Report{Record: moved})
	for _, old.State = range []sandbox.State{sandbox.Paused, sandbox.Deleted} {
		old.Version += 100
		if _, err := s.Put(t.Context(), sandbox.Report{Record: old}); !errors.Is(err, ErrOverruled) {
			t.Fatalf("a report of %s: %v", old.State, err)
		}
	}
	if got, err := s.Get(t.Context(), old.ID); got.Host != "b" || got.State != sandbox.Running || hostOf(t, s, "a").Load != (hostapi.Capacity{}) {
		t.Fatalf("got %+v, %v", got, err)
	}
}
