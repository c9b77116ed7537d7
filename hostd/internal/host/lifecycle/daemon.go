package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// Start recovers the sandboxes that an earlier daemon left, and begins to enforce deadlines. It takes every sandbox's turn
// before it returns, so no call finds a sandbox that is not recovered. A sandbox that may have a machine to wait for is
// recovered in a goroutine of its own, and so delays no other. The channel is closed when all are done.
func (m *Manager) Start() (recovered <-chan struct{}) {
	var turns []*instance.Turn
	for _, i := range m.registry.All() {
		turns = append(turns, i.AwaitTurn())
		if record := i.Record(); record.State.HasMachine() {
			m.driver.Budget.Force(&i.Memory, record.MemoryMB)
		}
	}
	var others sync.WaitGroup
	var sleepers errgroup.Group
	sleepers.SetLimit(instance.Parallelism)
	revivals := make(chan struct{}, instance.Parallelism)
	holding, _ := m.driver.Runtime.Holding() // The same call has just succeeded, when the host was opened.
	for _, t := range turns {
		if saved := t.Manifest(); manifest.AtRest(saved.Record.State) && !saved.ResumeOnStart && !slices.Contains(holding, t.ID) {
			sleepers.Go(func() error { m.driver.Recover(t); t.End(); return nil })
		} else {
			others.Go(func() { m.recoverAndRevive(t, revivals) })
		}
	}
	_ = sleepers.Wait() // None fails.
	done := make(chan struct{})
	m.registry.Workers.Go(func() { others.Wait(); close(done) })
	m.registry.Workers.Go(m.enforceDeadlines)
	return done
}

// recoverAndRevive recovers a sandbox, ends the turn, and then starts the sandbox if it is meant to be running. revivals
// bounds how many sandboxes start at once.
func (m *Manager) recoverAndRevive(t *instance.Turn, revivals chan struct{}) {
	i := t.Instance
	m.driver.Recover(t)
	if t.End(); i.Record().State == sandbox.Deleted {
		m.deleteForks(m.registry.ForksOf(i.ID), sandbox.DeletedWithParent) // A crash may have interrupted the deletion of the forks.
	} else if i.Manifest().ResumeOnStart {
		// The sandbox waits here without its turn, so that a request can wake it sooner.
		revivals <- struct{}{}
		defer func() { <-revivals }()
		_, _ = i.InTurn(m.registry.Life, func(t *instance.Turn) error {
			t.Because(sandbox.ByRecovery, "")
			m.driver.Revive(t)
			return nil
		})
	}
}

// Close ends this daemon's management of the sandboxes, and waits for the transitions in progress. With hibernate it
// leaves no machine running; without, the machines run on for the next daemon.
func (m *Manager) Close(hibernate bool) {
	m.registry.ShutDown()
	for _, i := range m.bootSnapshots.all() {
		i.Interrupt() // This ends a boot snapshot that is still being made.
	}
	// One sandbox's hook must not hold up the saving of the others.
	hooks, cancel := context.WithTimeout(context.Background(), m.registry.CallTimeout/6)
	defer cancel()
	var closing errgroup.Group
	closing.SetLimit(instance.Parallelism)
	for _, i := range m.registry.All() {
		closing.Go(func() error {
			t := i.AwaitTurn()
			defer t.End()
			if !t.Moved.Load() {
				m.leave(hooks, t, hibernate)
			}
			return nil
		})
	}
	_ = closing.Wait() // None fails.
	m.registry.Workers.Wait()
}

// leave ends this daemon's management of one sandbox. The sandbox's before_sleep hook may run until ctx ends.
func (m *Manager) leave(ctx context.Context, t *instance.Turn, hibernate bool) {
	t.Because(sandbox.ByShutdown, "")
	if record := t.Record(); hibernate && record.State.HasMachine() {
		transition.PrepareSleep(ctx, t, "the sandbox's host shut down")
		resume := t.Manifest().MustBeResumed()
		if err := m.driver.MustHibernate(t, resume); err != nil && t.Run() != nil {
			m.driver.StopUnasked(t, resume, fmt.Sprintf("stopped at shutdown: %v", err))
		}
	}
	t.Relays.Close()
	t.Claims.Close()
	if r := t.Run(); r != nil {
		r.LetGo()
	}
}
