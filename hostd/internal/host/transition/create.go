package transition

import (
	"context"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Create gives a sandbox a new disk, or a copy of from, and starts it.
func (d *Driver) Create(t *instance.Turn, from *library.Source) error {
	m := t.Manifest()
	t.Because(sandbox.ByCreation, m.Record.SnapshotID+m.Record.TreeID)
	t.Visited.Store(true)
	err := t.Call(t.Life, func(ctx context.Context) error {
		if err := durable.MkdirAll(t.Dir, 0o700); err != nil {
			return err
		}
		if from == nil {
			return d.Runtime.Create(ctx, d.guest(t.Instance, m))
		}
		// A copy can be large. If the copying is cut short, the manifest tells the next daemon that it may remove the folder.
		if err := t.WriteAhead(m); err != nil {
			return err
		}
		return from.CopyTo(ctx, t.Dir, d.Budget)
	})
	if err != nil {
		return sandbox.Errorf(sandbox.CodeFailed, "the sandbox's disk could not be made: %v", err)
	}
	if from != nil {
		source := from.Manifest
		m.Image, m.Agent, m.Secret, m.RuntimeVersion, m.CPUFeatures = source.Image, source.Agent, source.Secret, source.RuntimeVersion, source.CPUFeatures
		m.Record.AgentFeatures, m.Connections, m.Peers = source.Record.AgentFeatures, source.Connections, source.Peers
		if source.Record.Workspace == m.Record.Workspace {
			m.Family = source.FamilyID()
		}
		// A boot snapshot has no workspace, and has run no hook.
		t.ImageIsFresh, t.CopiesASleeper = from.Fresh, source.Record.State != sandbox.Running && source.Record.Workspace != ""
		t.Set(m, instance.NoSave)
	}
	return d.Wake(t)
}
