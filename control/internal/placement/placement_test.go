package placement

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// pair returns two hosts that are empty and alike, after a change to them. With no change, a ranks first, by its ID.
func pair(change func(a, b *store.Host)) []store.Host {
	a := store.Host{HostInfo: hostapi.HostInfo{ID: "a", Runtime: "gvisor", Cores: 2, FreeDiskMB: 1 << 20, HasStorage: true, Capacity: hostapi.Capacity{MemoryMB: 1024}}}
	b := a
	if b.ID = "b"; change != nil {
		change(&a, &b)
	}
	return []store.Host{b, a}
}

// outcome returns the hosts' IDs in order, or the error's code.
func outcome(hosts []store.Host, err error) (ids string) {
	if err != nil {
		return string(sandbox.ProblemFor(err, "").Code)
	}
	for _, host := range hosts {
		ids += host.ID
	}
	return ids
}

var spec = sandbox.Spec{MemoryMB: 256, CPU: 1, DiskGB: 10}

func TestRank(t *testing.T) {
	size := SizeOf(spec)
	plain, prefersA := Need{Capacity: size}, Need{Capacity: size, Prefers: func(host store.Host) bool { return host.ID == "a" }}
	for name, c := range map[string]struct {
		need   Need
		change func(a, b *store.Host)
		want   string
	}{
		"a tie goes by ID":                {plain, nil, "ab"},
		"fewer sandboxes":                 {plain, func(a, _ *store.Host) { a.Sandboxes = 1 }, "ba"},
		"less memory in use":              {plain, func(a, b *store.Host) { a.Load.MemoryMB, b.Sandboxes = 128, 9 }, "ba"},
		"the share counts, not the sum":   {plain, func(_, b *store.Host) { b.MemoryMB, b.Load.MemoryMB = 8192, 1024 }, "ba"},
		"the scarcest resource counts":    {plain, func(a, b *store.Host) { a.CPU, b.Load.MemoryMB = 1, 512 }, "ba"},
		"CPU counts with no limit":        {plain, func(a, _ *store.Host) { a.Load.CPU = 8 }, "ba"},
		"disk under a limit":              {plain, func(a, _ *store.Host) { a.DiskGB = 20 }, "ba"},
		"little free disk":                {plain, func(a, _ *store.Host) { a.FreeDiskMB = 300 }, "ba"},
		"preferred, although fuller":      {prefersA, func(a, _ *store.Host) { a.Load.MemoryMB = 768 }, "ab"},
		"preferred, but full":             {prefersA, func(a, _ *store.Host) { a.Load.MemoryMB = 769 }, "ba"},
		"preferred, but cannot hibernate": {prefersA, func(a, _ *store.Host) { a.FreeDiskMB = 255 }, "ba"},
		"a full host comes last":          {plain, func(a, b *store.Host) { a.Load.MemoryMB, b.FreeDiskMB = 1024, 1 }, "ba"},
		"lost":                            {plain, func(a, _ *store.Host) { a.Lost = true }, "b"},
		"draining":                        {plain, func(a, _ *store.Host) { a.Draining = true }, "b"},
		"avoided":                         {Need{Avoid: "a"}, nil, "b"},
		"another runtime":                 {Need{Runtime: "gvisor"}, func(a, _ *store.Host) { a.Runtime = "firecracker" }, "b"},
		"storage is needed":               {Need{Storage: true}, func(a, _ *store.Host) { a.HasStorage = false }, "b"},
		"storage is not needed":           {plain, func(a, _ *store.Host) { a.HasStorage = false }, "ab"},
	} {
		hosts := pair(c.change)
		if got := outcome(Rank(hosts, c.need), nil); got != c.want || outcome(hosts, nil) != "ba" {
			t.Errorf("%s: got %q, want %q; the list that was given is now %q", name, got, c.want, outcome(hosts, nil))
		}
	}
}

func TestFits(t *testing.T) {
	type size = hostapi.Capacity
	for _, c := range []struct {
		limit, load, need size
		want              bool
	}{
		{size{MemoryMB: 512}, size{MemoryMB: 256}, size{MemoryMB: 256}, true},
		{size{MemoryMB: 512}, size{MemoryMB: 257}, size{MemoryMB: 256}, false},
		{size{CPU: 0.3}, size{CPU: 0.1}, size{CPU: 0.2}, true}, // In floating point, that sum is over 0.3.
		{size{CPU: 2}, size{CPU: 1.5}, size{CPU: 1}, false},
		{size{DiskGB: 20}, size{DiskGB: 20}, size{DiskGB: 10}, false},
		{size{}, size{CPU: 99, DiskGB: 999}, size{CPU: 1, DiskGB: 10}, true},
		{size{MemoryMB: 512}, size{MemoryMB: 1024}, size{DiskGB: 10}, true}, // A sleeper needs no memory.
	} {
		if got := (Need{Capacity: c.need}).Fits(store.Host{HostInfo: hostapi.HostInfo{Capacity: c.limit}, Load: c.load}); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestWithFeatures(t *testing.T) {
	hosts := pair(func(a, b *store.Host) { a.Features, b.Features = "one two", "one" })
	for needs, want := range map[sandbox.Features]string{"": "ba", "one": "ba", "two one": "a", "three": string(sandbox.CodeUnsupported)} {
		able, err := WithFeatures(hosts, needs)
		if got := outcome(able, err); got != want || err != nil && !strings.Contains(err.Error(), string(needs)) {
			t.Errorf("%q: got %q and %v, want %q", needs, got, err, want)
		}
	}
	if _, err := WithFeatures(nil, "one"); err != nil {
		t.Errorf("with no host, the feature is blamed: %v", err)
	}
}

func TestForSnapshot(t *testing.T) {
	local := sandbox.Snapshot{Host: "b", Runtime: "gvisor"}
	replicated, newer := local, local
	replicated.Durability, newer.Spec.Ports = sandbox.Replicated, []sandbox.Port{{Port: 80}}
	newer.Spec.Ports[0].RefuseLoopback = true
	for name, c := range map[string]struct {
		snapshot sandbox.Snapshot
		change   func(a, b *store.Host)
		want     string
	}{
		"only its host has it":        {local, nil, "b"},
		"that host is lost":           {local, func(_, b *store.Host) { b.Lost = true }, string(sandbox.CodeNoHost)},
		"its host is first":           {replicated, func(_, b *store.Host) { b.Load.MemoryMB = 512 }, "ba"},
		"its host is full":            {replicated, func(_, b *store.Host) { b.Load.MemoryMB = 1024 }, "ab"},
		"the other has no storage":    {replicated, func(a, _ *store.Host) { a.HasStorage = false }, "b"},
		"the other's runtime differs": {replicated, func(a, _ *store.Host) { a.Runtime = "firecracker" }, "b"},
		"its host lacks a feature":    {newer, nil, string(sandbox.CodeUnsupported)},
	} {
		if got := outcome(ForSnapshot(pair(c.change), c.snapshot, spec)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// held is a shared template, whose ID is its name and its version.
func held(name string, version byte, replicated bool) []hostapi.HeldTemplate {
	t := sandbox.Template{ID: name + string('0'+version), Name: name, CreatedAt: time.Unix(int64(version), 0)}
	return []hostapi.HeldTemplate{{Template: t, Replicated: replicated}}
}

func TestHostsForATemplate(t *testing.T) {
	loseB := func(_, b *store.Host) { b.Lost = true }
	private := held("own", 1, false)
	private[0].Workspace = "another"
	for name, c := range map[string]struct {
		template     string
		onA, onB     []hostapi.HeldTemplate
		change       func(a, b *store.Host)
		want, aFetch string
	}{
		"each host has its own base":    {"base", held("base", 1, true), held("base", 2, true), nil, "ab", ""},
		"a base is never fetched":       {"base2", held("base", 1, true), held("base", 2, true), nil, "b", ""},
		"only one host has it":          {"own", nil, held("own", 1, false), nil, "b", ""},
		"the other can fetch it":        {"OWN", nil, held("own", 1, true), nil, "ab", "own1"},
		"the other has no storage":      {"own", nil, held("own", 1, true), func(a, _ *store.Host) { a.HasStorage = false }, "b", ""},
		"a name means the latest":       {"own", held("own", 1, true), held("own", 2, false), nil, "b", ""},
		"the latest is fetched":         {"own", held("own", 1, true), held("own", 2, true), nil, "ab", "own2"},
		"a lost host's replica is used": {"own", nil, held("own", 1, true), loseB, "a", "own1"},
		"it is lost with its host":      {"own", nil, held("own", 1, false), loseB, string(sandbox.CodeNoTemplate), ""},
		"it is another workspace's":     {"own", private, private, nil, string(sandbox.CodeNoTemplate), ""},
		"no host takes work":            {"own", nil, held("own", 1, true), func(a, b *store.Host) { a.Draining, b.Lost = true, true }, string(sandbox.CodeNoHost), ""},
	} {
		asked := spec
		asked.Template = c.template
		hosts, fetches, err := NewTemplates(pair(c.change), map[string][]hostapi.HeldTemplate{"a": c.onA, "b": c.onB}).HostsFor("default", asked)
		fetched := ""
		if fetches["a"] != nil {
			fetched = fetches["a"].ID
		}
		if got := outcome(hosts, err); got != c.want || fetched != c.aFetch || fetches["b"] != nil {
			t.Errorf("%s: got %q with %v to fetch; want %q with %q", name, got, fetches, c.want, c.aFetch)
		}
	}
}

func TestHostIsDrainedOnceItHoldsNoOnlyCopy(t *testing.T) {
	own := held("own", 2, true)
	for name, c := range map[string]struct {
		onA    []hostapi.HeldTemplate
		change func(a, b *store.Host)
		want   bool
	}{
		"the other has its template": {own, nil, true},
		"the other has a later one":  {held("own", 3, true), nil, true},
		"the other has an older one": {held("own", 1, true), nil, false},
		"the other is draining too":  {own, func(a, _ *store.Host) { a.Draining = true }, false},
		"a sandbox is left":          {own, func(_, b *store.Host) { b.Sandboxes = 1 }, false},
		"a snapshot is left":         {own, func(_, b *store.Host) { b.Snapshots = 1 }, false},
	} {
		hosts := pair(c.change)
		templates := NewTemplates(hosts, map[string][]hostapi.HeldTemplate{"a": c.onA, "b": slices.Concat(own, held("base", 1, false))})
		if got := templates.IsDrained(hosts[0]); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
