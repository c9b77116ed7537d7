package lifecycle

import (
	"context"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// Create makes a sandbox and starts it. Repeating it changes nothing.
func (m *Manager) Create(ctx context.Context, create hostapi.Create) (sandbox.Report, error) {
	record := create.Record
	if i, err := m.registry.Find(record.ID); err == nil && i.Record().State != sandbox.Creating {
		return m.createOnce(ctx, i, nil)
	} else if err != nil {
		if err := m.driver.Budget.CheckNew(1, record.MemoryMB); err != nil {
			return sandbox.Report{}, err
		}
	}
	if record.SnapshotID != "" {
		from, done, err := m.library.Snapshots.Use(record.Workspace, record.SnapshotID)
		if err != nil {
			return sandbox.Report{}, err
		}
		defer done()
		if err := m.checkCopy(from.Manifest, record.DiskGB, from.Manifest.Image != nil); err != nil {
			return sandbox.Report{}, err
		}
		if err := from.Manifest.Record.RequireOfAgent(record.Needs()); err != nil && from.Manifest.Image != nil {
			return sandbox.Report{}, sandbox.Errorf(sandbox.CodeUnsupported, "the snapshot's memory holds an agent of an earlier release: %v", err)
		}
		return m.createOnce(ctx, m.addCopy(from, record, create.Env, create.Secrets), &from)
	}
	if create.Template != nil {
		if err := m.replication.Shared.AdoptTemplate(*create.Template); err != nil {
			return sandbox.Report{}, err
		}
	}
	i, err := m.addFromTemplate(create)
	if err != nil {
		return sandbox.Report{}, err
	}
	report, err := m.createOnce(ctx, i, m.bootSnapshots.find(i.Record()))
	if err == nil {
		m.bootSnapshots.prepare(report.Record)
	}
	return report, err
}

// CreateFrom makes a sandbox as a copy of a folder that is no snapshot, and starts it.
func (m *Manager) CreateFrom(ctx context.Context, record sandbox.Record, from library.Source) (sandbox.Report, error) {
	if err := m.driver.Budget.CheckNew(1, record.MemoryMB); err != nil {
		return sandbox.Report{}, err
	}
	return m.createOnce(ctx, m.addCopy(from, record, nil, nil), &from)
}

// firstStatus returns a record that an edge has sent, with the status of a new sandbox on this host.
func (m *Manager) firstStatus(record sandbox.Record) sandbox.Record {
	record.Host = m.registry.HostID
	record.Status = sandbox.Status{State: sandbox.Creating, Since: time.Now().UTC(), Generation: 1, Runtime: m.driver.Runtime.Name()}
	return record
}

// addFromTemplate lists a new sandbox, with what its template gives it.
func (m *Manager) addFromTemplate(create hostapi.Create) (*instance.Instance, error) {
	record := m.firstStatus(create.Record)
	defer m.library.Templates.Hold()()
	template, err := sandbox.FindTemplate(m.library.Templates.Store.List(), record.Workspace, record.Template)
	if err != nil {
		return nil, err
	}
	if create.Entrypoint {
		if record.Spec, err = record.WithEntrypoint(template, sandbox.Overrides{}); err != nil {
			return nil, err
		}
	}
	record.TemplateID = template.ID
	first := manifest.Manifest{Record: record, Env: sandbox.MergeEnv(template.Env, create.Env), Cwd: template.Cwd}
	if template.Image != nil {
		first.Base = &template
	}
	m.registry.EditSecrets(&first, create.Secrets)
	return m.registry.Add(first), nil
}

// addCopy lists a new sandbox that is to be copied from a source.
func (m *Manager) addCopy(from library.Source, record sandbox.Record, env, secrets map[string]string) *instance.Instance {
	record = m.firstStatus(record)
	record.TemplateID = from.Manifest.Record.TemplateID
	defer m.library.Templates.Hold()()
	source := from.Manifest
	first := manifest.Manifest{
		Record: record, Env: sandbox.MergeEnv(source.Env, env), Cwd: source.Cwd, Base: source.Base, Releases: source.Releases, LastRelease: source.LastRelease,
		Secrets: source.Secrets, EnvChanges: source.EnvChanges,
	}
	m.registry.EditSecrets(&first, secrets)
	return m.registry.Add(first)
}

// checkCopy refuses a disk size that a copy of a sandbox could not start with.
func (m *Manager) checkCopy(from manifest.Manifest, diskGB int, keepsMemory bool) error {
	if diskGB != from.Record.DiskGB && keepsMemory && !m.driver.Runtime.Traits().GrowsUnderAnImage {
		return sandbox.Errorf(sandbox.CodeCannotResize, "on this runtime the disk cannot grow in a copy that keeps its memory; stop the sandbox first")
	}
	return nil
}

func (m *Manager) createOnce(ctx context.Context, i *instance.Instance, from *library.Source) (sandbox.Report, error) {
	return i.InTurn(ctx, func(t *instance.Turn) error {
		if t.Record().State != sandbox.Creating {
			return nil
		}
		return m.driver.Create(t, from)
	})
}
