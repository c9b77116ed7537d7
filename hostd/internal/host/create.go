package host

import (
	"context"
	"maps"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Create makes a sandbox and starts it. Repeating it changes nothing.
func (h *Host) Create(ctx context.Context, create hostapi.Create) (sandbox.Report, error) {
	record := create.Record
	if b, err := h.find(record.ID); err == nil && b.record().State != sandbox.Creating {
		return b.createOnce(ctx, nil)
	} else if err != nil {
		if err := h.checkRoom(1, record.MemoryMB); err != nil {
			return sandbox.Report{}, err
		}
	}
	if record.SnapshotID == "" {
		if create.Template != nil {
			if err := h.AdoptTemplate(*create.Template); err != nil {
				return sandbox.Report{}, err
			}
		}
		b, err := h.admit(create, h.creating(record))
		if err != nil {
			return sandbox.Report{}, err
		}
		report, err := b.createOnce(ctx, h.seedFor(b.record()))
		if err == nil {
			h.sow(report.Record)
		}
		return report, err
	}
	from, done, err := h.useSnapshot(record.Workspace, record.SnapshotID)
	if err != nil {
		return sandbox.Report{}, err
	}
	defer done()
	if err := h.checkCopy(from.man, from.man.Image != nil, record.DiskGB); err != nil {
		return sandbox.Report{}, err
	}
	return h.admitCopy(from, record, create.Env).createOnce(ctx, &from)
}

// creating returns the record that an edge has sent with its first status.
func (h *Host) creating(record sandbox.Record) sandbox.Record {
	record.Host = h.id
	record.Status = sandbox.Status{State: sandbox.Creating, Since: time.Now().UTC(), Generation: 1, Runtime: h.Runtime.Name()}
	return record
}

func (b *box) createOnce(ctx context.Context, from *source) (sandbox.Report, error) {
	return b.inTurn(ctx, func(ctx context.Context) error {
		if b.record().State != sandbox.Creating {
			return nil
		}
		return b.create(ctx, from)
	})
}

// create gives the sandbox a new disk, or a copy of from, and starts it. It runs in a turn.
func (b *box) create(ctx context.Context, from *source) error {
	m := b.manifest()
	b.because(sandbox.ByCreation, m.Record.SnapshotID+m.Record.TreeID)
	err := b.call(ctx, func(ctx context.Context) error {
		if err := durable.MkdirAll(b.dir, 0o700); err != nil {
			return err
		}
		if from == nil {
			return b.host.Runtime.Create(ctx, b.guest(m))
		}
		// A copy can be large. With a manifest, the next daemon knows it for one that was cut short, and removes it.
		if err := b.save(m); err != nil {
			return err
		}
		return b.host.copy(ctx, *from, b.dir)
	})
	if err != nil {
		return sandbox.Errorf(sandbox.CodeFailed, "the sandbox's disk could not be made: %v", err)
	}
	if from != nil {
		m.Image, m.Agent, m.Secret = from.man.Image, from.man.Agent, from.man.Secret
		m.RuntimeVersion, m.CPUFeatures = from.man.RuntimeVersion, from.man.CPUFeatures
		b.imageIsFresh, b.copiesASleeper = from.fresh, from.man.Record.State != sandbox.Running && from.man.Record.Workspace != "" // A seed has none.
		b.publish(m)
	}
	return b.wake(ctx)
}

// admit lists a new sandbox, with what its template gives it.
func (h *Host) admit(create hostapi.Create, record sandbox.Record) (*box, error) {
	h.naming.RLock()
	defer h.naming.RUnlock()
	t, err := sandbox.FindTemplate(h.Templates.List(), record.Workspace, record.Template)
	if err != nil {
		return nil, err
	}
	if create.Entrypoint {
		if len(t.Entrypoint) == 0 {
			return nil, sandbox.Invalid("entrypoint", "is set, but the template %s has none", t.Name)
		}
		service := sandbox.Service{Name: sandbox.EntrypointService, Cmd: t.EntrypointLine()}
		for _, given := range record.Services {
			if given.Name == service.Name {
				service.Env = given.Env
			}
		}
		if record.Spec, err = record.With(sandbox.Change{PutService: &service}, record.Since); err != nil {
			return nil, err
		}
	}
	record.TemplateID = t.ID
	env := map[string]string{}
	maps.Copy(env, t.Env)
	maps.Copy(env, create.Env)
	return h.add(manifest.Manifest{Record: record, Env: env, Cwd: t.Cwd}), nil
}

// admitCopy lists a new sandbox that is to be copied from a source.
func (h *Host) admitCopy(from source, record sandbox.Record, env map[string]string) *box {
	m := manifest.Manifest{Record: h.creating(record), Env: map[string]string{}, Cwd: from.man.Cwd}
	m.Record.TemplateID = from.man.Record.TemplateID
	maps.Copy(m.Env, from.man.Env)
	maps.Copy(m.Env, env)
	h.naming.RLock()
	defer h.naming.RUnlock()
	return h.add(m)
}
