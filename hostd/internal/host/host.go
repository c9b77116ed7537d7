// Package host owns the sandboxes of one machine. It only joins the packages below it, each of which imports none that is listed above it:
//
//	backups                     archives of the host's folder, and exports of one sandbox
//	lifecycle                   when a sandbox changes: what edges ask for, the clocks, the daemon's start and end
//	rollouts                    deploys, rollbacks and upgrades
//	compaction                  the work on memory images that can wait
//	connections, replication    edges' claims and connections to guests; replicas, moves and ownership
//	schedules                   the runs of scheduled commands
//	transition                  how one sandbox wakes, sleeps, stops, fails, is copied or is deleted
//	library                     templates, snapshots and agents
//	instance                    the state of each sandbox, and the Turn through which it changes
//	peers                       one guest's connections to the others in its network
//	budget, pace                memory and disk; the queue of starts
//	claims, relays              one sandbox's claims; its connections that outlive sleep
//
// # Order of locks
//
// A goroutine that holds one of these may wait only for those below it:
//
//  1. The lock on a snapshot that is being copied, in library.Snapshots.
//  2. The Turn of a user's sandbox. Whoever holds one takes a second only with TryTurn, or with a time limit.
//  3. The lock on templates' names, in library.Templates.
//  4. The Turn of a boot snapshot.
//  5. One of Instance.Promoting and Instance.Relays.Opening.
//  6. Instance.Logs.
//  7. The mutex in a Registry, or in a sandbox's set of relays.
//  8. The mutex in an Instance.
//  9. Any other mutex, none of which is held across a call that blocks.
package host

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync/atomic"
	"time"

	"gocloud.dev/blob"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/backups"
	"github.com/rouse-proxy/rouse/hostd/internal/host/budget"
	"github.com/rouse-proxy/rouse/hostd/internal/host/compaction"
	"github.com/rouse-proxy/rouse/hostd/internal/host/connections"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/hostd/internal/host/lifecycle"
	"github.com/rouse-proxy/rouse/hostd/internal/host/pace"
	"github.com/rouse-proxy/rouse/hostd/internal/host/replication"
	"github.com/rouse-proxy/rouse/hostd/internal/host/rollouts"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/peerapi"
	"github.com/rouse-proxy/rouse/internal/retry"
	"github.com/rouse-proxy/rouse/internal/seal"
)

const (
	// recoveryPatience is how long Open waits for the sandboxes' recovery, so that the host's first reports
	// usually show their recovered states.
	recoveryPatience = time.Second
	// repairPeriod is how often the runtime restores what its machines need of the host, such as firewall rules.
	repairPeriod = 30 * time.Second
)

// Config is what a Host is made from.
type Config struct {
	Dir       string
	Runtime   machine.Runtime
	Templates library.TemplateStore
	// Edges connects guests to their peers.
	Edges *peerapi.Client
	// Secret is shared with the edges and the other hosts, and seals the sandboxes' secrets.
	Secret string
	// Agent is the path of the agent for new boots.
	Agent string
	// CPUFeatures are this machine's instruction sets.
	CPUFeatures sandbox.Features
	// MemoryMB bounds the sum of memory_mb over running and paused sandboxes.
	MemoryMB int
	// CPU and DiskGB are limits for placement alone; 0 is none.
	CPU    float64
	DiskGB int
	// Ceilings bound every sandbox's rates.
	Ceilings sandbox.Rates
	// Bucket, if set, is where sleepers are copied to.
	Bucket *blob.Bucket
	// StorageKey, if set, encrypts those copies.
	StorageKey []byte
	// ArchiveBelowMB is the free disk space under which replicated sleepers leave the host's disk.
	ArchiveBelowMB int64
	// CompactAfter is how long a memory image stays as the runtime wrote it.
	CompactAfter time.Duration
	// PauseLimit is how long a sandbox stays paused before it is hibernated.
	PauseLimit time.Duration
	// CallTimeout bounds each call to the runtime or to an agent.
	CallTimeout time.Duration
	// ColdBoot turns boot snapshots off.
	ColdBoot bool
	Log      *slog.Logger
}

// Host is the sandboxes of one machine.
type Host struct {
	Config
	Registry    *instance.Registry
	Library     *library.Library
	Lifecycle   *lifecycle.Manager
	Connections *connections.Server
	Rollouts    *rollouts.Manager
	Replication *replication.Replicator
	Compactor   *compaction.Compactor
	Backups     *backups.Archiver

	budget   *budget.Budget
	pacer    *pace.Pacer
	draining atomic.Bool
}

// Open takes over the sandboxes in config.Dir, whatever ended the last daemon.
func Open(ctx context.Context, config Config) (*Host, error) {
	id, err := loadID(config.Dir)
	if err != nil {
		return nil, err
	}
	sealer, err := seal.New(config.Secret)
	if err != nil {
		return nil, err
	}
	h := &Host{Config: config, budget: &budget.Budget{Dir: config.Dir, MemoryMB: config.MemoryMB}, pacer: &pace.Pacer{StartsAtOnce: runtime.GOMAXPROCS(0)}}
	h.Registry = instance.NewRegistry(instance.Config{
		HostID: id, Dir: h.Dir, PauseLimit: h.PauseLimit, CallTimeout: h.CallTimeout, Ceilings: h.Ceilings, Replicates: h.Bucket != nil, Sealer: sealer, Log: h.Log,
	})
	if err := errors.Join(h.loadSandboxes(), h.loadDrain()); err != nil {
		return nil, err
	}
	if err := h.releaseStrays(ctx); err != nil {
		return nil, err
	}
	if h.Library, err = library.Open(h.Registry, h.Templates, h.Agent); err != nil {
		return nil, err
	}
	var storage *replica.Store
	if h.Bucket != nil {
		storage = replica.New(h.Bucket, id)
		storage.Secret = h.StorageKey
	}
	driver := &transition.Driver{Runtime: h.Runtime, Budget: h.budget, Library: h.Library, Edges: h.Edges, CPUFeatures: h.CPUFeatures, Pacer: h.pacer}
	if h.Replication, err = replication.New(h.Registry, driver, storage); err != nil {
		return nil, err
	}
	driver.Replicas, h.Replication.ArchiveBelowMB = replication.Fetcher{Replicator: h.Replication}, h.ArchiveBelowMB
	h.Compactor = &compaction.Compactor{Registry: h.Registry, Driver: driver, Delay: h.CompactAfter, UploadsWholeFiles: h.Replication.Shared.UploadsWholeFiles}
	h.Connections = &connections.Server{Registry: h.Registry, Driver: driver}
	h.Rollouts = &rollouts.Manager{Registry: h.Registry, Driver: driver}
	h.Lifecycle = lifecycle.New(h.Registry, driver, h.Replication, h.ColdBoot)

	h.Backups = &backups.Archiver{Registry: h.Registry, Driver: driver, Lifecycle: h.Lifecycle}
	h.Library.Templates.Collect()
	recovered := h.Lifecycle.Start()
	h.Replication.Start()
	h.Registry.Workers.Go(h.keepRepairing)
	h.Registry.Workers.Go(h.Compactor.Run)
	select {
	case <-recovered:
	case <-time.After(recoveryPatience):
	}
	return h, nil
}

func (h *Host) keepRepairing() {
	for retry.Pause(h.Registry.Life, repairPeriod) {
		if err := h.Runtime.Repair(); err != nil {
			h.Log.Error("the host is not as the runtime needs it", "error", err)
		}
	}
}

// Close ends this daemon's management of the sandboxes. With hibernate it leaves no machine running; without, the
// machines run on for the next daemon.
func (h *Host) Close(hibernate bool) { h.Lifecycle.Close(hibernate) }
