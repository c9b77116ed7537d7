package store

import (
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

func withAddresses(record sandbox.Record, subdomain string, edgePort int) sandbox.Record {
	record.Ports = []sandbox.Port{{Port: 80, PortSettings: sandbox.PortSettings{Subdomain: subdomain, EdgePort: edgePort}}}
	return record
}

// wantHolders checks who has each address. uuid.Nil is nobody.
func wantHolders(t *testing.T, s *Store, holders map[string]uuid.UUID) {
	t.Helper()
	for address, want := range holders {
		if got, err := s.Domain(t.Context(), address); got != want || err != nil && !sandbox.Is(err, sandbox.CodeNotFound) {
			t.Errorf("%s leads to %v, %v; want %v", address, got, err, want)
		}
	}
}

func TestReserveTakesAllOfItsAddressesOrNone(t *testing.T) {
	s, first, second := open(t), withAddresses(newRecord(""), "pr-1", 7), withAddresses(newRecord(""), "pr-2", 7)
	first.State, first.Generation, second.Workspace = sandbox.Creating, 0, "another"
	must(t, s.Reserve(t.Context(), first, 1, hostapi.Capacity{}))
	must(t, s.Reserve(t.Context(), first, 1, hostapi.Capacity{}))
	if err := s.Reserve(t.Context(), second, 1, hostapi.Capacity{}); !sandbox.Is(err, sandbox.CodeDomainTaken) || err.Error() != "another sandbox has the edge_port 7" {
		t.Errorf("got %v", err)
	}
	wantHolders(t, s, map[string]uuid.UUID{"subdomain:pr-1": first.ID, "edge_port:7": first.ID, "subdomain:pr-2": uuid.Nil})

	_, err := s.Unreserve(t.Context(), first)
	must(t, err)
	must(t, s.Reserve(t.Context(), second, 1, hostapi.Capacity{}))
	wantHolders(t, s, map[string]uuid.UUID{"subdomain:pr-1": uuid.Nil, "edge_port:7": second.ID, "subdomain:pr-2": second.ID})
}

func TestAddressesFollowTheLatestStatus(t *testing.T) {
	s, early := open(t), withAddresses(newRecord(""), "pr-1", 7)
	late := withAddresses(early, "pr-2", 7)
	late.Version++
	for _, record := range []sandbox.Record{early, late, early} {
		put(t, s, sandbox.Report{Record: record})
	}
	wantHolders(t, s, map[string]uuid.UUID{"subdomain:pr-1": uuid.Nil, "subdomain:pr-2": late.ID, "edge_port:7": late.ID})
	if free, err := s.FreeEdgePorts(t.Context(), 6, 8); !slices.Equal(free, []int{6, 8}) {
		t.Errorf("free: %v, %v", free, err)
	}

	must(t, s.Tombstone(t.Context(), late, sandbox.DeletedByRequest))
	put(t, s, sandbox.Report{Record: late})
	if err := s.TakeDomain(t.Context(), "edge_port:7", late.ID); !sandbox.Is(err, sandbox.CodeNotFound) {
		t.Errorf("a deleted sandbox got %v", err)
	}
	wantHolders(t, s, map[string]uuid.UUID{"subdomain:pr-2": uuid.Nil, "edge_port:7": uuid.Nil})
}

func TestOnlyItsHolderLosesAnAddress(t *testing.T) {
	s, holder, other := open(t), newRecord(""), withAddresses(newRecord(""), "pr-1", 0)
	put(t, s, sandbox.Report{Record: holder})
	must(t, s.TakeDomain(t.Context(), "subdomain:pr-1", holder.ID))
	put(t, s, sandbox.Report{Record: other})
	must(t, s.ReleaseDomain(t.Context(), "subdomain:pr-1", other.ID))
	must(t, s.Tombstone(t.Context(), other, sandbox.DeletedByRequest))
	wantHolders(t, s, map[string]uuid.UUID{"subdomain:pr-1": holder.ID})

	put(t, s, sandbox.Report{Record: holder}) // The change that was to list the address never came.
	wantHolders(t, s, map[string]uuid.UUID{"subdomain:pr-1": uuid.Nil})
}

func TestIndexAndQuotaFollowADeployAndAnUpgrade(t *testing.T) {
	s, record := open(t), newRecord("")
	for version, commit := range []string{"old", "new"} {
		record.Version, record.MemoryMB, record.Metadata = int64(version), 128<<version, map[string]string{"commit": commit}
		put(t, s, sandbox.Report{Record: record})
	}
	for commit, want := range map[string]int{"old": 0, "new": 1} {
		if page, _, err := s.List(t.Context(), "w", Filter{Metadata: map[string]string{"commit": commit}}, "", 10); err != nil || len(page) != want {
			t.Errorf("%d sandboxes have the %s commit: %v", len(page), commit, err)
		}
	}
	if used := s.redis.Get(t.Context(), memoryKey("w")).Val(); used != "256" {
		t.Errorf("the workspace uses %s MB", used)
	}
}
