package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// parallelism bounds the transitions of a start or a shutdown.
const parallelism = 8

// Open takes over the sandboxes in config.Dir, whatever ended the last daemon.
func Open(ctx context.Context, config Config) (*Host, error) {
	h := &Host{
		Config: config, opened: time.Now(), changes: NewChanges(), boxes: map[uuid.UUID]*box{}, seeds: map[string]*box{},
		forks: map[uuid.UUID]map[*box]struct{}{}, snapshots: map[uuid.UUID]*snapshot{}, unreadable: map[uuid.UUID]error{},
		deadlineSet: make(chan struct{}, 1), unreplicated: NewChanges(), audits: audits{wanted: make(chan struct{}, 1)},
		pinned: map[string]int{}, removed: map[uuid.UUID]sandbox.Snapshot{},
	}
	err := durable.MkdirAll(h.sandboxesDir(), 0o700)
	if err == nil {
		h.id, err = loadID(h.Dir)
	}
	if err == nil {
		err = errors.Join(h.installAgent(), h.load(), h.loadDrain(), os.RemoveAll(h.incomingDir()))
	}
	if err == nil {
		err = h.releaseStrays(ctx)
	}
	if err != nil {
		return nil, err
	}
	if h.Bucket != nil {
		h.storage = replica.New(h.Bucket, h.id)
	}
	h.life, h.end = context.WithCancel(context.Background())
	h.loadSnapshots()
	h.pruneAgents()
	h.loadSeeds()
	h.collectTemplates()
	recovered := h.recoverAll()
	h.watchers.Go(func() { h.mend(h.life) })
	h.watchers.Go(h.enforceDeadlines)
	if h.storage != nil {
		h.unreplicated.Add(uuid.Nil)
		for range uploaders {
			h.watchers.Go(h.replicate)
		}
		h.watchers.Go(h.keepAuditing)
	}
	select {
	case <-recovered:
	case <-time.After(recoveryPatience):
	}
	return h, nil
}

// recoveryPatience is how long a start waits for its sandboxes, so that as a rule its first reports are final.
const recoveryPatience = time.Second

// recoverAll takes every sandbox's turn before it returns, so no call finds one that is not recovered. A sandbox that
// may have a machine to wait for has a goroutine of its own, and so delays no other. The channel is closed when all are done.
func (h *Host) recoverAll() <-chan struct{} {
	var recoveries sync.WaitGroup
	var sleepers errgroup.Group
	sleepers.SetLimit(parallelism)
	revivals := make(chan struct{}, parallelism)
	all := h.all()
	for _, b := range all {
		b.turn <- struct{}{}
		if record := b.record(); record.State.HasMachine() {
			_ = h.reserve(b, record.MemoryMB, true) // Cannot fail with force.
		}
	}
	holding, _ := h.Runtime.Holding() // It has just worked for releaseStrays.
	for _, b := range all {
		recoverOne := func() error {
			defer b.endTurn()
			b.because(sandbox.ByRecovery, "")
			b.recover(b.life)
			return nil
		}
		if m := b.manifest(); atRest(m.Record.State) && !m.ResumeOnStart && !slices.Contains(holding, b.id) {
			sleepers.Go(recoverOne)
			continue
		}
		recoveries.Go(func() {
			if _ = recoverOne(); b.record().State == sandbox.Deleted {
				h.deleteForks(h.forksOf(b.id), sandbox.DeletedWithParent) // A crash may have cut that short.
			} else if b.manifest().ResumeOnStart {
				// It waits without its turn, so that a request can wake it sooner.
				revivals <- struct{}{}
				defer func() { <-revivals }()
				_, _ = b.inTurn(h.life, func(ctx context.Context) error {
					b.because(sandbox.ByRecovery, "")
					b.revive(ctx)
					return nil
				})
			}
		})
	}
	_ = sleepers.Wait() // None fails.
	done := make(chan struct{})
	h.watchers.Go(func() { recoveries.Wait(); close(done) })
	return done
}

// each runs fn in a turn of every sandbox.
func (h *Host) each(reason sandbox.Reason, fn func(*box)) {
	var group errgroup.Group
	group.SetLimit(parallelism)
	for _, b := range h.all() {
		group.Go(func() error {
			b.turn <- struct{}{}
			defer b.endTurn()
			if b.because(reason, ""); !b.departed.Load() {
				fn(b)
			}
			return nil
		})
	}
	_ = group.Wait() // No function above fails.
}

func (h *Host) load() error {
	entries, err := os.ReadDir(h.sandboxesDir())
	for _, entry := range entries {
		id, ok := sandbox.ParseID(entry.Name())
		if !ok {
			continue
		}
		dir := filepath.Join(h.sandboxesDir(), entry.Name())
		m, err := manifest.Load(dir)
		if made := m.Record.Runtime; err == nil && made != h.Runtime.Name() && m.Record.State != sandbox.Deleted {
			// Their disks differ, and the host must never mount one that a guest's kernel wrote.
			err = fmt.Errorf("it was made by the %s runtime, and this daemon uses %s", made, h.Runtime.Name())
		}
		if err != nil {
			// This includes a folder with no manifest. It is most likely a create
			// that was cut short, but it could hold somebody's only disk.
			h.Log.Error("leaving a sandbox untouched", "folder", dir, "error", err)
			h.unreadable[id] = err
			continue
		}
		m.Record.Version += versionGap
		if m.CPUFeatures == h.CPUFeatures {
			m.CPUFeatures = h.CPUFeatures // Sleepers then share one copy.
		}
		if b := h.add(m); m.Record.State.HasMachine() {
			// Only a sandbox with a machine goes on to unsaved versions, so only its gap has to be saved.
			b.savedVersion -= versionGap
		}
	}
	return err
}

// releaseStrays frees machines that belong to no sandbox's folder.
func (h *Host) releaseStrays(ctx context.Context) error {
	ids, err := h.Runtime.Holding()
	for _, id := range ids {
		if h.boxes[id] == nil && (h.unreadable[id] == nil || errors.Is(h.unreadable[id], os.ErrNotExist)) {
			err = errors.Join(err, h.Runtime.Release(ctx, machine.Guest{ID: id, Dir: filepath.Join(h.sandboxesDir(), id.String())}))
		}
	}
	return err
}

// recover makes the sandbox's state agree with what the runtime has. It runs in a turn.
func (b *box) recover(ctx context.Context) {
	m := b.manifest()
	switch state := m.Record.State; {
	case state == sandbox.Deleted:
		_ = b.delete(m.Record.DeletedReason) // Prune tries again.
	case state == sandbox.Creating:
		_ = b.delete(sandbox.DeletedCreateFailed) // Nobody was told that it exists. Prune tries again.
	case state.HasMachine():
		if err := b.reattach(ctx, m); err != nil {
			// When it ended is not known, so it counts as stopped since its meter was last saved.
			b.mu.Lock()
			b.man.Record.Meter = m.Record.Meter.Until(time.Now(), sandbox.Stopped)
			b.mu.Unlock()
			_ = b.release() // Logged there.
			b.stopInterrupted(ctx, state == sandbox.Running && m.Record.NeverSleeps(), fmt.Sprintf("stopped with its disk kept, because %v", err))
		}
		b.dropImage()
	default:
		_ = b.release() // Logged there.
		if m.Image == nil {
			b.dropImage()
		}
		b.publish(m)
	}
}

func (b *box) reattach(ctx context.Context, m manifest.Manifest) error {
	var found machine.Machine
	err := b.call(ctx, func(ctx context.Context) (err error) {
		found, err = b.host.Runtime.Attach(ctx, b.guest(m))
		return err
	})
	if err != nil {
		return fmt.Errorf("its machine could not be taken over: %w", err)
	}
	if found == nil {
		return errors.New("its machine ended while the host daemon was not running")
	}
	r := b.adopt(found, m.Secret)
	m.Record.GuestIP = r.IP()
	state := sandbox.Running
	if r.Paused() {
		state = sandbox.Paused
		b.unconfigured.Store(true)
	} else if err := cmp.Or(b.call(ctx, r.agent.Await), b.configure(ctx, r)); err != nil {
		return fmt.Errorf("its agent did not answer the new host daemon: %w", err)
	}
	if state != m.Record.State {
		m = enter(m, state)
	}
	b.publish(m)
	return nil
}

// Close ends the daemon's part and waits for the transitions in progress. With
// hibernate it leaves no machine; without, they run on for the next daemon.
func (h *Host) Close(hibernate bool) {
	h.closing.Store(true)
	h.end()
	for _, seed := range h.allSeeds() {
		seed.doom() // Ends one that is still being made.
	}
	// One sandbox's hook must not hold up the saving of the others.
	hooks, cancel := context.WithTimeout(context.Background(), h.CallTimeout/6)
	defer cancel()
	h.each(sandbox.ByShutdown, func(b *box) {
		if record := b.record(); hibernate && record.State.HasMachine() {
			b.retire(hooks, "the sandbox's host shut down")
			resume := record.State == sandbox.Running && (!record.Persistent || record.NeverSleeps())
			if err := b.hibernateFully(b.life, resume); err != nil && b.current() != nil {
				b.stopInterrupted(b.life, resume, fmt.Sprintf("stopped at shutdown: %v", err))
			}
		}
		b.closeRelays()
		b.eachClaim(func(c *claim) { _ = c.conn.Close() })
		if r := b.current(); r != nil {
			r.let()
		}
	})
	h.watchers.Wait()
}
