// Package host owns the sandboxes of one machine and decides every transition.
package host

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"gocloud.dev/blob"
	"golang.org/x/sync/singleflight"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
)

// Templates keeps root filesystems.
type Templates interface {
	List() []sandbox.Template
	Name(draft *template.Draft, workspace, name string) (sandbox.Template, error)
	Unname(workspace, name string) error
	Collect(inUse map[string]bool) error
	Rootfs(id string) string
	Has(id string) bool
	Receive(id string, fill func(rootfs string) error) error
	Adopt(template sandbox.Template) error
}

// Config is what a Host is made from.
type Config struct {
	Dir       string
	Runtime   machine.Runtime
	Templates Templates
	// Agent is the path of the agent for new boots.
	Agent string
	// CPUFeatures are this machine's.
	CPUFeatures sandbox.Features
	// MemoryMB bounds the sum of memory_mb over running and paused sandboxes.
	MemoryMB int
	// CPU and DiskGB are limits for placement alone; 0 is none.
	CPU    float64
	DiskGB int
	// Bucket, if set, is where sleepers are copied to.
	Bucket *blob.Bucket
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
	// watchers are the goroutines that wait on machines.
	watchers sync.WaitGroup
	// life ends at Close, and with it the work in the background.
	life context.Context
	end  context.CancelFunc
	// deadlineSet gets a value when the earliest deadline may have changed.
	deadlineSet chan struct{}
	draining    atomic.Bool
	// live counts the users' sandboxes that are not deleted.
	live atomic.Int64

	// storage is nil without a Bucket.
	storage *replica.Store
	// unreplicated has the sandboxes and snapshots with work to do in storage, and uuid.Nil for the templates.
	unreplicated *Changes
	audits       audits
	transfers    singleflight.Group // by sandbox or item
	shared       sync.Map           // the replica.Items known to be in storage

	mu        sync.Mutex // guards all below
	boxes     map[uuid.UUID]*box
	seeds     map[string]*box                 // by seedKey
	forks     map[uuid.UUID]map[*box]struct{} // by parent
	snapshots map[uuid.UUID]*snapshot
	// removed has the snapshots that an audit found deleted, and that Redis may have been told of since.
	removed map[uuid.UUID]sandbox.Snapshot
	usedMB  int
	pinned  map[string]int // the templates of sandboxes and snapshots that are on their way here
	// unreadable holds the sandboxes and snapshots whose manifests did not load. Nothing of theirs is touched.
	unreadable map[uuid.UUID]error
}

// Info describes the host for placement, apart from its address.
func (h *Host) Info() hostapi.HostInfo {
	freeDisk, _ := disk.Free(h.Dir) // A failure reads as none.
	h.mu.Lock()
	defer h.mu.Unlock()
	return hostapi.HostInfo{
		ID: h.id, Runtime: h.Runtime.Name(), RuntimeVersion: h.Runtime.Version(), Cores: runtime.NumCPU(),
		Features: sandbox.HostFeatures, CPUDigest: fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(h.CPUFeatures))),
		Capacity:     hostapi.Capacity{MemoryMB: h.MemoryMB, CPU: h.CPU, DiskGB: h.DiskGB},
		FreeMemoryMB: h.MemoryMB - h.usedMB, FreeDiskMB: freeDisk >> 20, HasStorage: h.storage != nil,
		Draining: h.draining.Load(), Sandboxes: int(h.live.Load()), Snapshots: len(h.snapshots),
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
	if h.storage != nil {
		return nil, moved()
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
		if isLive(m.Record) {
			h.live.Add(1)
		}
		if !m.Record.DeadlineAt.IsZero() {
			signal(h.deadlineSet)
		}
		if parent := m.Record.ParentID; m.Record.Dependent() {
			if h.forks[parent] == nil {
				h.forks[parent] = map[*box]struct{}{}
			}
			h.forks[parent][h.boxes[id]] = struct{}{}
		}
	}
	return h.boxes[id]
}

// isLive is false for a seed and for a bare tombstone, which have no workspace.
func isLive(r sandbox.Record) bool { return r.Workspace != "" && r.State != sandbox.Deleted }

// forget takes a sandbox off the list, once its folder is gone.
func (h *Host) forget(b *box) {
	record := b.record()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.boxes[b.id] != b {
		return
	}
	if delete(h.boxes, b.id); isLive(record) {
		h.live.Add(-1)
	}
	if delete(h.forks[record.ParentID], b); len(h.forks[record.ParentID]) == 0 {
		delete(h.forks, record.ParentID)
	}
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
		report, err := b.deleteNow(ctx, act.Reason)
		if err == nil {
			_ = b.erase(ctx) // It is also queued, and tried until it succeeds.
		}
		return report, err
	}
	if err != nil {
		return sandbox.Report{}, err
	}
	return b.inTurn(ctx, func(ctx context.Context) error {
		defer b.touch("the API call " + string(act.Action))
		return b.act(ctx, act)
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
		// DialEarly must see this before any edge sees the new record.
		if change.PutService != nil || change.RemoveService != "" {
			b.unconfigured.Store(true)
		}
		if err := b.amend(ctx, m); err != nil {
			return err
		}
		b.touch("a change of its settings")
		if r := b.current(); r != nil && change.Clocks.BusyCPU != nil {
			signal(r.changed)
		}
		b.announce(m.Record)
		b.closeBarredRelays()
		if !b.unconfigured.Load() || m.Record.State != sandbox.Running {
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
		if report := b.report(); report.Record.State != sandbox.Deleted || report.Idle < tombstoneLife || b.manifest().Stored && h.storage != nil {
			continue
		}
		err := errors.Join(b.release(), os.RemoveAll(b.dir))
		if err != nil {
			b.log.Warn("could not remove a deleted sandbox", "error", err)
			continue
		}
		h.forget(b)
	}
}
