package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

func TestPagesAgreeWithAScan(t *testing.T) {
	s, random := open(t), rand.New(rand.NewPCG(1, 2))
	states := []sandbox.State{sandbox.Running, sandbox.Paused, sandbox.Deleted}
	// There are enough for a search to outlast one script: odd and even never meet.
	records := make([]sandbox.Record, seekBudget+500)
	for i := range records {
		r := newRecord("")
		r.CreatedAt = time.UnixMicro(int64(i))
		r.Metadata = map[string]string{[]string{"even", "odd"}[i%2]: "", "team": fmt.Sprint("a|}", random.IntN(3))}
		if i == len(records)-7 || i == 3 {
			r.Metadata["even"], r.Metadata["odd"] = "", ""
		} else if i == 100 {
			r.Metadata["team"] = `<é"\\>`
		}
		put(t, s, sandbox.Report{Record: r})
		if r.State, r.Version = states[random.IntN(3)], 1; len(r.Metadata) == 3 {
			r.State = sandbox.Paused
		}
		put(t, s, sandbox.Report{Record: r})
		records[i] = r
	}
	for _, filter := range []Filter{
		{}, {State: sandbox.Deleted}, {State: sandbox.Stopped}, {Metadata: map[string]string{"even": "", "odd": ""}},
		{State: sandbox.Paused, Metadata: map[string]string{"team": "a|}1", "odd": ""}}, {Metadata: map[string]string{"team": "a"}},
		{NewestFirst: true}, {NewestFirst: true, Metadata: map[string]string{"even": "", "odd": ""}}, {NewestFirst: true, State: sandbox.Paused, Metadata: map[string]string{"odd": ""}},
		{Search: " ODD  team=a|}1"}, {Search: "even odd", NewestFirst: true}, {Search: `<É"\\`}, {Search: "workspace"}, {Search: records[7].ID.String()[3:20], State: records[7].State},
	} {
		var want, got []uuid.UUID
		for _, r := range records {
			matches := r.State == filter.State || filter.State == "" && r.State != sandbox.Deleted
			for key, value := range filter.Metadata {
				have, ok := r.Metadata[key]
				matches = matches && ok && have == value
			}
			for word := range strings.FieldsSeq(strings.ToLower(filter.Search)) {
				found := strings.Contains(r.ID.String(), word)
				for key, value := range r.Metadata {
					found = found || strings.Contains(key+"="+value, word)
				}
				matches = matches && found
			}
			if matches {
				want = append(want, r.ID)
			}
		}
		if filter.NewestFirst {
			slices.Reverse(want)
		}
		for cursor, first := "", true; first || cursor != ""; first = false {
			limit := 1 + random.IntN(500)
			page, next, err := s.List(t.Context(), "w", filter, cursor, limit)
			if must(t, err); next != "" && len(page) != limit {
				t.Fatalf("%+v: a page of %d, with more to come and a limit of %d", filter, len(page), limit)
			}
			for _, r := range page {
				got = append(got, r.ID)
			}
			cursor = next
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%+v: got %d records, want %d", filter, len(got), len(want))
		}
	}
}

func TestEventsAreKeptOnceAndBounded(t *testing.T) {
	s, record := open(t), newRecord("")
	var events []sandbox.Event
	for version := range int64(12_000) {
		events = append(events, sandbox.Event{Version: version + 1})
	}
	for _, part := range [][]sandbox.Event{events[:6000], events[:6000], events[5000:]} {
		put(t, s, sandbox.Report{Record: record, Events: part})
	}
	for id, bounds := range map[uuid.UUID][2]int{record.ID: {1000, 1000}, uuid.Nil: {10_000, 10_500}} {
		kept, err := s.Events(t.Context(), "w", id, "", 20_000)
		if must(t, err); len(kept) < bounds[0] || len(kept) > bounds[1] {
			t.Fatalf("%d events are kept", len(kept))
		}
		for i, event := range kept {
			if want := int64(len(events) - len(kept) + i + 1); event.Version != want {
				t.Fatalf("got version %d, want %d", event.Version, want)
			}
		}
	}
}

func TestLateReportDoesNotBringBackASnapshot(t *testing.T) {
	s, id := open(t), uuid.New()
	snapshot := sandbox.Snapshot{ID: sandbox.SnapshotID(id), Workspace: "w", CreatedAt: time.Now()}
	must(t, s.RemoveSnapshot(t.Context(), snapshot))
	must(t, s.PutSnapshot(t.Context(), snapshot))
	page, _, _ := s.Snapshots(t.Context(), "w", uuid.Nil, "", 1)
	if _, err := s.Snapshot(t.Context(), id); !sandbox.Is(err, sandbox.CodeNoSnapshot) || len(page) > 0 {
		t.Fatalf("got %v and %v", err, page)
	}
}
