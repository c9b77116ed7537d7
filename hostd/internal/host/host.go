// Package host owns the sandboxes of one machine and decides every transition.
package host

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/singleflight"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
)

// Templates keeps root filesystems.
type Templates interface {
	List() []sandbox.Template
	Name(draft *template.Draft, workspace, name string) (sandbox.Template, error)
	Unname(workspace, name string) error
	Collect(inUse map[string]bool) error
	Rootfs(id string) string
}

// Config is what a Host is made from.
type Config struct {
	Dir       string
	Runtime   machine.Runtime
	Templates Templates
	// Agent is the path of the agent for new boots.
	Agent string
	// MemoryMB bounds the sum of memory_mb over running and paused sandboxes.
	MemoryMB int
	// PauseLimit is how long a sandbox stays paused before it is hibernated.
	PauseLimit time.Duration
	// CallTimeout bounds each call to the runtime or to an agent.
	CallTimeout time.Duration
	// ColdBoot turns seeds off.
	ColdBoot bool
	Log      *slog.Logger
}

// Host is the sandboxes of one machine.
type Host struct {
	Config
	id      string
	agent   string // digest of Config.Agent
	opened  time.Time
	changes *Changes
	closing atomic.Bool
	// copyingBytes is the size of the disks that are being copied.
	copyingBytes atomic.Int64
	forking      singleflight.Group // by tree
	// naming is held for reading from when a create finds its template until its sandbox is listed.
	naming sync.RWMutex
	// promoting keeps a fork from being both promoted and doomed.
	promoting sync.Mutex
	// watchers are the goroutines that wait on machines.
	watchers    sync.WaitGroup
	stopMending context.CancelFunc

	mu        sync.Mutex // guards all below
	boxes     map[uuid.UUID]*box
	seeds     map[string]*box                 // by seedKey
	forks     map[uuid.UUID]map[*box]struct{} // by parent
	snapshots map[uuid.UUID]*snapshot
	usedMB    int
	// unreadable holds the sandboxes and snapshots whose manifests did not load. Nothing of theirs is touched.
	unreadable map[uuid.UUID]error
}

// Info describes the host for placement, apart from its address.
func (h *Host) Info() hostapi.HostInfo {
	h.mu.Lock()
	defer h.mu.Unlock()
	return hostapi.HostInfo{
		ID: h.id, Runtime: h.Runtime.Name(),
		MemoryMB: h.MemoryMB, FreeMemoryMB: h.MemoryMB - h.usedMB,
	}
}

func (h *Host) sandboxesDir() string { return filepath.Join(h.Dir, "sandboxes") }

func (h *Host) find(id uuid.UUID) (*box, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if b := h.boxes[id]; b != nil {
		return b, nil
	}
	if err := h.unreadable[id]; err != nil {
		return nil, sandbox.Errorf(sandbox.CodeFailed, "the host cannot read this sandbox's manifest; its log says why").Because(err)
	}
	return nil, sandbox.NotFound()
}

// add returns the box for m's sandbox, which is made from m unless it exists.
func (h *Host) add(m manifest.Manifest) *box {
	h.mu.Lock()
	defer h.mu.Unlock()
	id := m.Record.ID
	if h.boxes[id] == nil {
		h.boxes[id] = newBox(h, m)
		delete(h.unreadable, id)
		if parent := m.Record.ParentID; m.Record.Dependent() {
			if h.forks[parent] == nil {
				h.forks[parent] = map[*box]struct{}{}
			}
			h.forks[parent][h.boxes[id]] = struct{}{}
		}
	}
	return h.boxes[id]
}

func (h *Host) all() []*box {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.boxes))
}

// Act makes a transition that a user asked for.
func (h *Host) Act(ctx context.Context, id uuid.UUID, act hostapi.Act) (sandbox.Report, error) {
	b, err := h.find(id)
	if act.Action == sandbox.Delete {
		if err != nil && !errors.Is(err, manifest.ErrNewer) {
			// The tombstone replaces a damaged manifest, or refuses a create that is still on its way.
			b, err = h.add(manifest.Manifest{Record: sandbox.Record{ID: id, Host: h.id, Status: sandbox.Status{State: sandbox.Creating}}}), nil
		}
		if err != nil {
			return sandbox.Report{}, err
		}
		return b.deleteNow(ctx, act.Reason)
	}
	if err != nil {
		return sandbox.Report{}, err
	}
	return b.inTurn(ctx, func(ctx context.Context) error {
		defer b.touch("the API call " + string(act.Action))
		return b.act(ctx, act.Action)
	})
}

// Change edits a sandbox's spec. It binds every edge before it returns, and wakes nothing.
func (h *Host) Change(ctx context.Context, id uuid.UUID, change sandbox.Change) (sandbox.Report, error) {
	b, err := h.find(id)
	if err != nil {
		return sandbox.Report{}, err
	}
	return b.inTurn(ctx, func(ctx context.Context) error {
		m := b.manifest()
		if m.Record.Spec, err = m.Record.With(change, time.Now()); err != nil {
			return err
		}
		if state := m.Record.State; m.Record.DiskGB != b.record().DiskGB &&
			(state.HasMachine() || state == sandbox.Hibernated && !h.Runtime.Traits().GrowsUnderAnImage) {
			return sandbox.Errorf(sandbox.CodeCannotResize, "the disk of a %s sandbox cannot grow on this runtime; stop it first", state)
		}
		if err := b.commit(m); err != nil {
			return err
		}
		b.touch("a change of its settings")
		if r := b.current(); r != nil && change.Clocks.BusyCPU != nil {
			signal(r.changed)
		}
		b.announce(m.Record)
		b.closeBarredRelays()
		b.unconfigured = b.unconfigured || change.PutService != nil || change.RemoveService != ""
		if !b.unconfigured || m.Record.State != sandbox.Running {
			return nil
		}
		if err := b.configure(ctx, b.current()); err != nil {
			return sandbox.Errorf(sandbox.CodeBadGateway, "the change is saved, but the sandbox did not take it; it applies at the next wake").Because(err)
		}
		return nil
	})
}

// Inspect reports on a sandbox without waking it or counting as activity.
func (h *Host) Inspect(ctx context.Context, id uuid.UUID) (hostapi.Inspection, error) {
	b, err := h.find(id)
	if err != nil {
		return hostapi.Inspection{}, err
	}
	var inspection hostapi.Inspection
	if b.record().State == sandbox.Running {
		inspection.Obstacles = b.obstacles()
	}
	inspection.Report = b.report()
	run := b.current()
	if run != nil {
		inspection.Report.Usage = run.Usage()
	}
	if run != nil && inspection.Report.Record.State == sandbox.Running {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if inside, err := run.agent.Inspect(ctx); err == nil {
			inspection.Inside = &inside
		}
	}
	return inspection, nil
}

// Report returns the present account of a sandbox, if the host has it.
func (h *Host) Report(id uuid.UUID) (sandbox.Report, bool) {
	b, err := h.find(id)
	if err != nil {
		return sandbox.Report{}, false
	}
	return b.report(), true
}

// Changes returns the set of sandboxes and snapshots that the control API has yet to hear of.
func (h *Host) Changes() *Changes { return h.changes }

// ReportAll puts every sandbox and snapshot in Changes.
func (h *Host) ReportAll() {
	for _, b := range h.all() {
		h.changes.Add(b.id)
	}
	for _, s := range h.allSnapshots() {
		id, _ := sandbox.ParseSnapshotID(s.Snapshot.Snapshot.ID)
		h.changes.Add(id)
	}
}

// tombstoneLife is how long a deletion is remembered, in case Redis loses it or a create arrives late.
const tombstoneLife = 10 * time.Minute

// Prune forgets old deletions. Call it only when Redis has taken every change.
func (h *Host) Prune() {
	for _, b := range h.all() {
		if report := b.report(); report.Record.State != sandbox.Deleted || report.Idle < tombstoneLife {
			continue
		}
		err := errors.Join(b.release(), os.RemoveAll(b.dir))
		if err != nil {
			b.log.Warn("could not remove a deleted sandbox", "error", err)
			continue
		}
		parent := b.record().ParentID
		h.mu.Lock()
		delete(h.boxes, b.id)
		if delete(h.forks[parent], b); len(h.forks[parent]) == 0 {
			delete(h.forks, parent)
		}
		h.mu.Unlock()
	}
}

// checkRoom refuses new sandboxes that would not all fit, before any work is done for them.
func (h *Host) checkRoom(count, megabytes int) error {
	if free := h.Info().FreeMemoryMB; count*megabytes > free {
		return sandbox.Errorf(sandbox.CodeHostFull, "the host has %d MB of memory left for sandboxes, and %d of this size need %d MB", max(free, 0), count, count*megabytes)
	}
	return nil
}

// reserve sets what b counts for in the host's memory budget. With force it may overdraw.
func (h *Host) reserve(b *box, megabytes int, force bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	free := h.MemoryMB - h.usedMB + b.reservedMB
	if megabytes > free && !force {
		return sandbox.Errorf(sandbox.CodeHostFull, "the host has %d MB of memory left for sandboxes, and this one needs %d MB", max(free, 0), megabytes)
	}
	h.usedMB += megabytes - b.reservedMB
	b.reservedMB = megabytes
	return nil
}
