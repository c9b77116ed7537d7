package store

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open starts a real redis-server.
func open(t *testing.T) *Store {
	socket := filepath.Join(t.TempDir(), "s")
	server := exec.CommandContext(t.Context(), "redis-server", "--port", "0", "--unixsocket", socket, "--save", "")
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	s, err := New("unix://" + socket)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	for deadline := time.Now().Add(time.Minute); s.Ping(t.Context()) != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("redis-server did not start")
		}
	}
	return s
}

func newRecord(name string) sandbox.Record {
	return sandbox.Record{ID: uuid.New(), Workspace: "w", CreatedAt: time.Now(), Spec: sandbox.Spec{Name: name}, Status: sandbox.Status{State: sandbox.Running, Generation: 1}}
}

func put(t *testing.T, s *Store, report sandbox.Report) {
	t.Helper()
	_, err := s.Put(t.Context(), report)
	must(t, err)
}

func wantDue(t *testing.T, s *Store, want ...uuid.UUID) {
	t.Helper()
	due, err := s.Due(t.Context(), 10)
	if err != nil || !slices.Equal(due.IDs, want) {
		t.Fatalf("due: got %v, %v; want %v", due.IDs, err, want)
	}
}

func TestLatestStatusWins(t *testing.T) {
	s, record := open(t), newRecord("")
	for _, step := range []struct {
		generation, version int64
		state, want         sandbox.State
	}{
		{1, 5, sandbox.Paused, sandbox.Paused},
		{1, 4, sandbox.Running, sandbox.Paused},
		{1, 1 << 50, sandbox.Running, sandbox.Running},
		{1, 1<<50 - 1, sandbox.Paused, sandbox.Running},
		{2, 1, sandbox.Stopped, sandbox.Stopped},
		{1, 9, sandbox.Running, sandbox.Stopped},
		{1, 1, sandbox.Deleted, sandbox.Deleted},
		{3, 1, sandbox.Running, sandbox.Deleted},
	} {
		record.Generation, record.Version, record.State = step.generation, step.version, step.state
		put(t, s, sandbox.Report{Record: record})
		if got, err := s.Get(t.Context(), record.ID); got.State != step.want {
			t.Fatalf("after %+v: %s, %v", step, got.State, err)
		}
	}
}

func TestReserveCanBeReplayedAndGuardsTheName(t *testing.T) {
	s, first, second := open(t), newRecord("App"), newRecord("app")
	must(t, s.Reserve(t.Context(), first, 1, hostapi.Capacity{}))
	must(t, s.Reserve(t.Context(), first, 1, hostapi.Capacity{}))
	if err := s.Reserve(t.Context(), second, 1, hostapi.Capacity{}); !sandbox.Is(err, sandbox.CodeNameTaken) {
		t.Fatalf("got %v", err)
	}
	must(t, s.Tombstone(t.Context(), first, sandbox.DeletedByRequest))
	must(t, s.Reserve(t.Context(), second, 1, hostapi.Capacity{}))
	must(t, s.Tombstone(t.Context(), first, sandbox.DeletedByRequest))
	if id, err := s.Lookup(t.Context(), "w", "APP"); id != second.ID {
		t.Fatalf("the name leads to %v, %v", id, err)
	}
}

func TestActivityPostponesOnlyTheIdleClock(t *testing.T) {
	s, idle, alarmed := open(t), newRecord(""), newRecord("")
	put(t, s, sandbox.Report{Record: idle, Idle: 2 * time.Hour, IdleLimit: time.Hour})
	wantDue(t, s, idle.ID)
	wantDue(t, s) // It has been handed out.

	must(t, s.Touch(t.Context(), map[uuid.UUID]time.Duration{idle.ID: 0, uuid.New(): 0}))
	put(t, s, sandbox.Report{Record: idle, Idle: 2 * time.Hour, IdleLimit: time.Hour})
	wantDue(t, s)

	put(t, s, sandbox.Report{Record: alarmed, IdleLimit: time.Hour, Alarm: 1})
	must(t, s.Touch(t.Context(), map[uuid.UUID]time.Duration{alarmed.ID: 0}))
	time.Sleep(2 * time.Millisecond) // An alarm is rounded up to the next millisecond.
	wantDue(t, s, alarmed.ID)
}

func TestTombstoneStaysUntilItsHostAcknowledges(t *testing.T) {
	s, record := open(t), newRecord("")
	must(t, s.Tombstone(t.Context(), record, sandbox.DeletedByRequest))
	purge := func(wantAcknowledged, wantKept bool) {
		t.Helper()
		acknowledged, err := s.Purge(t.Context(), record)
		must(t, err)
		if _, err := s.Get(t.Context(), record.ID); acknowledged != wantAcknowledged || (err == nil) != wantKept {
			t.Fatalf("acknowledged %v, get %v", acknowledged, err)
		}
	}
	purge(false, true)
	put(t, s, sandbox.Report{Record: record})
	wantDue(t, s, record.ID) // Its host still runs it.

	record.State = sandbox.Deleted
	put(t, s, sandbox.Report{Record: record})
	purge(true, true)
	must(t, s.redis.HSet(t.Context(), sandboxKey(record.ID), "purge_at", 1).Err())
	purge(true, false)
	if keys := s.redis.Keys(t.Context(), "*").Val(); !slices.Equal(keys, []string{sweepKey}) {
		t.Fatalf("left in Redis: %v", keys)
	}
}
