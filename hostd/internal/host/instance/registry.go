package instance

import (
	"context"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/notify"
	"github.com/rouse-proxy/rouse/internal/seal"
)

// Parallelism bounds the transitions of one batch, such as the starts of a fork tree or the hibernations of a shutdown.
const Parallelism = 8

// Config is what all sandboxes of a host have in common.
type Config struct {
	HostID string
	// Dir is the host's folder.
	Dir string
	// PauseLimit is how long a sandbox stays paused before it is hibernated.
	PauseLimit time.Duration
	// CallTimeout bounds each call to the runtime or to an agent.
	CallTimeout time.Duration
	// Ceilings bound every sandbox's rates.
	Ceilings sandbox.Rates
	// Replicates is set if the host has object storage.
	Replicates bool
	Sealer     seal.Sealer
	Log        *slog.Logger
}

// Registry lists the sandboxes of a host.
type Registry struct {
	Config
	// Life ends when the host begins to shut down, and with it the work in the background. Workers are the goroutines of that work.
	Life     context.Context
	ShutDown context.CancelFunc
	Workers  sync.WaitGroup
	// Unreported has the sandboxes and snapshots that Redis has yet to hear of. Unreplicated has those that must be
	// uploaded to object storage or removed from it, with uuid.Nil standing for the templates.
	Unreported, Unreplicated *Changes
	// Untidy has the sandboxes and snapshots whose memory images may need compacting or removing.
	Untidy *Changes
	// DeadlineChanged gets a value when the earliest deadline may have changed.
	DeadlineChanged chan struct{}

	live atomic.Int64

	mu        sync.Mutex // guards all below
	instances map[uuid.UUID]*Instance
	forks     map[uuid.UUID]map[*Instance]struct{} // by parent
	// unreadable has the sandboxes and snapshots whose manifests did not load. Their files are left untouched.
	unreadable map[uuid.UUID]error
}

// NewRegistry returns a registry with no sandboxes.
func NewRegistry(config Config) *Registry {
	r := &Registry{
		Config: config, Unreported: NewChanges(), Unreplicated: NewChanges(), Untidy: NewChanges(), DeadlineChanged: make(chan struct{}, 1),
		instances: map[uuid.UUID]*Instance{}, forks: map[uuid.UUID]map[*Instance]struct{}{}, unreadable: map[uuid.UUID]error{},
	}
	r.Life, r.ShutDown = context.WithCancel(context.Background())
	return r
}

// Folder returns the folder of the sandbox with this name. With an empty name it returns the folder that holds all sandboxes.
func (r *Registry) Folder(name string) string { return filepath.Join(r.Dir, "sandboxes", name) }

// Unlisted returns a new Instance without adding it to the registry.
func (r *Registry) Unlisted(m manifest.Manifest, dir string, log *slog.Logger) *Instance {
	i := &Instance{ID: m.Record.ID, Dir: dir, Log: log, Registry: r, turn: make(chan struct{}, 1), savedVersion: m.Record.Version, manifest: m}
	i.Life, i.Interrupt = context.WithCancel(context.Background())
	i.Activity.Note("")
	return i
}

// Add returns the sandbox with m's ID, which is made from m unless it is listed already.
func (r *Registry) Add(m manifest.Manifest) *Instance {
	r.mu.Lock()
	defer r.mu.Unlock()
	id := m.Record.ID
	if r.instances[id] != nil {
		return r.instances[id]
	}
	i := r.Unlisted(m, r.Folder(id.String()), r.Log.With("sandbox", id))
	r.instances[id] = i
	delete(r.unreadable, id)
	if IsLive(m.Record) {
		r.live.Add(1)
	}
	if !m.Record.DeadlineAt.IsZero() {
		notify.Send(r.DeadlineChanged)
	}
	if parent := m.Record.ParentID; m.Record.Dependent() {
		if r.forks[parent] == nil {
			r.forks[parent] = map[*Instance]struct{}{}
		}
		r.forks[parent][i] = struct{}{}
	}
	return i
}

// AddLoaded is Add for a manifest that an earlier daemon wrote. Call it before any turn is taken.
func (r *Registry) AddLoaded(m manifest.Manifest) {
	m.Record.Version += VersionGap
	if i := r.Add(m); m.Record.State.HasMachine() {
		// Only a sandbox with a machine gets versions that are not saved. Lowering savedVersion makes its next Set
		// save the manifest, gap included.
		i.savedVersion -= VersionGap
	}
}

// Remove takes a sandbox off the list, once its folder is gone.
func (r *Registry) Remove(i *Instance) {
	record := i.Record()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.instances[i.ID] != i {
		return
	}
	if delete(r.instances, i.ID); IsLive(record) {
		r.live.Add(-1)
	}
	if delete(r.forks[record.ParentID], i); len(r.forks[record.ParentID]) == 0 {
		delete(r.forks, record.ParentID)
	}
}

// Find returns a sandbox, or the error for an edge that asks for one which the host does not have.
func (r *Registry) Find(id uuid.UUID) (*Instance, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.instances[id] != nil:
		return r.instances[id], nil
	case r.unreadable[id] != nil:
		return nil, sandbox.Errorf(sandbox.CodeFailed, "the host cannot read this sandbox's manifest; its log says why").Because(r.unreadable[id])
	case r.Replicates:
		return nil, Moving()
	}
	return nil, sandbox.NotFound()
}

// InTurn is Instance.InTurn for the sandbox with this ID.
func (r *Registry) InTurn(ctx context.Context, id uuid.UUID, transition func(*Turn) error) (sandbox.Report, error) {
	i, err := r.Find(id)
	if err != nil {
		return sandbox.Report{}, err
	}
	return i.InTurn(ctx, transition)
}

// Report returns the present account of a sandbox, if the host has it.
func (r *Registry) Report(id uuid.UUID) (sandbox.Report, bool) {
	i, err := r.Find(id)
	if err != nil {
		return sandbox.Report{}, false
	}
	return i.Report(), true
}

// All returns every sandbox, deleted ones included.
func (r *Registry) All() []*Instance {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.instances))
}

// ForksOf returns the sandboxes that are deleted with a parent.
func (r *Registry) ForksOf(parent uuid.UUID) []*Instance {
	r.mu.Lock()
	forks := slices.Collect(maps.Keys(r.forks[parent]))
	r.mu.Unlock()
	return slices.DeleteFunc(forks, func(i *Instance) bool {
		record := i.Record()
		return !record.Dependent() || record.State == sandbox.Deleted
	})
}

// IsLive reports whether a record is of a user's sandbox that is not deleted. The host's own sandboxes have no workspace.
func IsLive(r sandbox.Record) bool { return r.Workspace != "" && r.State != sandbox.Deleted }

// Live counts the sandboxes for which IsLive holds.
func (r *Registry) Live() int { return int(r.live.Load()) }

// AddUnreadable notes a sandbox or a snapshot whose manifest did not load.
func (r *Registry) AddUnreadable(id uuid.UUID, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unreadable[id] = cause
}

// HasUnreadable reports whether the host has a sandbox or snapshot whose manifest it cannot read, and which may
// therefore need any template or agent.
func (r *Registry) HasUnreadable() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.unreadable) > 0
}

// noteChange updates the count of live sandboxes after a change, and notifies the deadline timer, the uploaders and the heartbeat.
func (r *Registry) noteChange(was sandbox.Record, m manifest.Manifest) {
	if IsLive(was) && !IsLive(m.Record) {
		r.live.Add(-1)
	}
	if !m.Record.DeadlineAt.Equal(was.DeadlineAt) {
		notify.Send(r.DeadlineChanged)
	}
	if r.Replicates && (m.Record.Durability == sandbox.Replicating || m.Stored && m.Record.State == sandbox.Deleted) {
		r.Unreplicated.Add(was.ID)
	}
	if !m.Record.State.HasMachine() && m.Record.State != sandbox.Creating {
		r.Untidy.Add(was.ID)
	}
	r.Unreported.Add(was.ID)
}
