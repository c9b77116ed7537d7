// Package lifecycle decides when a host's sandboxes change: it does what edges ask, acts on the clocks,
// and takes the sandboxes over at the daemon's start. Package transition has the steps of each change.
package lifecycle

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/singleflight"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/hostd/internal/host/replication"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/notify"
)

// Manager creates, changes, copies and deletes the sandboxes of one host, and acts on their timers.
type Manager struct {
	registry      *instance.Registry
	driver        *transition.Driver
	library       *library.Library
	replication   *replication.Replicator
	bootSnapshots *bootSnapshots
	forking       singleflight.Group // by tree
}

// New returns a Manager. With coldBoot, it boots every new sandbox and keeps no boot snapshots.
func New(registry *instance.Registry, driver *transition.Driver, replicator *replication.Replicator, coldBoot bool) *Manager {
	m := &Manager{registry: registry, driver: driver, library: driver.Library, replication: replicator}
	m.bootSnapshots = loadBootSnapshots(m, coldBoot)
	m.library.Templates.BeforeCollect = m.bootSnapshots.keepOnly
	return m
}

// Act makes a transition that a user asked for.
func (m *Manager) Act(ctx context.Context, id uuid.UUID, act hostapi.Act) (sandbox.Report, error) {
	if act.Action == sandbox.Delete {
		return m.deleteByID(ctx, id, act.Reason)
	}
	return m.registry.InTurn(ctx, id, func(t *instance.Turn) error {
		if act.Action == sandbox.Resume || act.Action == sandbox.Restart {
			t.Visited.Store(true)
		}
		defer t.Activity.Note("the API call " + string(act.Action))
		return m.driver.Act(t, act)
	})
}

// Change edits a sandbox's spec. Every edge obeys the change by the time that it returns. It wakes nothing.
func (m *Manager) Change(ctx context.Context, id uuid.UUID, change sandbox.Change) (sandbox.Report, error) {
	return m.registry.InTurn(ctx, id, func(t *instance.Turn) (err error) {
		changed := t.Manifest()
		if changed.Record.Spec, err = changed.Record.With(change, time.Now()); err != nil {
			return err
		}
		if change.Edit != nil {
			if err := editEnv(t, &changed, change.Edit); err != nil {
				return err
			}
		}
		if change.Clocks.DeleteAfterSeconds != nil {
			changed.Record.VisitedAt = time.Now().UTC() // The copy in object storage needs it too.
		}
		if state := changed.Record.State; changed.Record.DiskGB != t.Record().DiskGB &&
			(state.HasMachine() || state == sandbox.Hibernated && !m.driver.Runtime.Traits().GrowsUnderAnImage) {
			return sandbox.Errorf(sandbox.CodeCannotResize, "the disk of a %s sandbox cannot grow on this runtime; stop it first", state)
		}
		if changed.Record.State.HasMachine() || changed.Image != nil {
			if err := changed.Record.RequireOfAgent(change.Needs()); err != nil {
				return err
			}
		}
		// AgentOutdated is set before any edge sees the new record, so that DialEarly refuses to connect to a
		// server that is about to be replaced.
		if change.PutService != nil || change.RemoveService != "" || changed.EnvChanges != t.Manifest().EnvChanges {
			t.AgentOutdated.Store(true)
			changed.Record.Crashing = "" // A service that still crashes is soon noticed again.
		}
		t.Visited.Store(true)
		if err := m.replication.CommitSettings(t, changed); err != nil {
			return err
		}
		t.Activity.Note("a change of its settings")
		if r := t.Run(); r != nil {
			notify.Send(r.SettingsChanged)
		}
		t.Claims.Ask(hostapi.Notice{Update: &changed.Record}, 0)
		if change.Edit != nil && change.Edit.Egress != nil {
			err = transition.ApplyEgress(t)
		}
		if err := errors.Join(err, transition.ApplySettings(t)); err != nil {
			return sandbox.Errorf(sandbox.CodeBadGateway, "the change is saved, but the sandbox did not take it; it applies at the next wake").Because(err)
		}
		return nil
	})
}

// editEnv gives m the edit's env and secrets. Setting what the sandbox already has restarts nothing.
func editEnv(t *instance.Turn, m *manifest.Manifest, edit *sandbox.Edit) error {
	whole := func() map[string]string {
		secrets, _ := t.Registry.OpenSecrets(m)
		return sandbox.MergeEnv(m.Env, secrets)
	}
	before := whole()
	if len(edit.RemoveSecrets)+len(edit.Secrets) > 0 {
		t.RefreshLogs() // Lines that have the old values must be collected while those can still be hidden.
	}
	m.Env = sandbox.Edited(m.Env, edit.Env, edit.RemoveEnv)
	t.Registry.EditSecrets(m, edit.Secrets)
	if maps.Equal(before, whole()) {
		return nil
	}
	m.EnvChanges++
	return sandbox.CheckEnvSize(whole())
}
