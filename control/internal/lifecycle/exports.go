package lifecycle

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/moves"
	"github.com/rouse-proxy/rouse/control/internal/placement"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/sparsetar"
)

// Exports takes sandboxes out of this installation as files, and in.
type Exports struct{ manager *Manager }

// NewExports returns the Exports that use the same parts as manager.
func NewExports(manager *Manager) *Exports { return &Exports{manager} }

// Export returns a file with the sandbox's disk, memory, template and settings. It wakes nothing.
func (e *Exports) Export(ctx context.Context, workspace, ref string) (export io.ReadCloser, err error) {
	_, err = e.manager.onLive(ctx, workspace, ref, moves.ToUse, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		if export != nil {
			_ = export.Close() // The sandbox has moved since the last try.
		}
		// An export has no report of its own.
		inspection, err := host.Inspect(ctx, id)
		if err = cmp.Or(err, e.manager.require(ctx, id, sandbox.FeatureExports)); err == nil {
			export, err = hostapi.Exports{Client: host}.Export(ctx, id)
		}
		return inspection.Report, err
	})
	if err != nil && export != nil {
		_ = export.Close()
	}
	return export, err
}

// Import makes a new sandbox from an export, and returns once it runs. Unless name is given, it has the name in the export.
func (e *Exports) Import(ctx context.Context, workspace, name string, export io.Reader) (sandbox.Record, error) {
	s := e.manager
	var content struct {
		Format   int
		Manifest struct{ Record sandbox.Record }
	}
	export, err := sparsetar.Peek(export, hostapi.ExportFile, &content)
	if err != nil {
		return sandbox.Record{}, sandbox.Invalid("the file", "is not a sandbox's export: %v", err)
	} else if content.Format != hostapi.ExportFormat {
		return sandbox.Record{}, sandbox.Invalid("the export", "has format %d, and this release reads %d; upgrade Rouse", content.Format, hostapi.ExportFormat)
	}
	p, err := e.plan(ctx, content.Manifest.Record, name)
	if p.record.Workspace = workspace; err != nil {
		return sandbox.Record{}, err
	}
	return s.carryOut(ctx, p, func(ctx context.Context, host *hostapi.Client, record sandbox.Record) (sandbox.Report, error) {
		return hostapi.Exports{Client: host}.Import(ctx, record, export)
	})
}

func (e *Exports) plan(ctx context.Context, source sandbox.Record, name string) (p plan, err error) {
	// Like a fork, it gets none of its source's addresses and share links.
	if p.record.Spec, err = (sandbox.ForkRequest{Metadata: source.Metadata}).Spec(source.Spec); err != nil {
		return p, err
	}
	if p.record.Schedules = source.Schedules; time.Until(p.record.DeadlineAt) < 0 {
		p.record.DeadlineAt = time.Time{}
	}
	if p.record.Spec, err = p.record.With(sandbox.Change{Edit: &sandbox.Edit{Name: new(cmp.Or(name, source.Name))}}, time.Now()); err != nil {
		return p, err
	}
	all, err := e.manager.fleet.List(ctx)
	if err != nil {
		return p, err
	}
	if p.hosts = placement.Rank(all.Hosts, placement.Need{Capacity: placement.SizeOf(p.record.Spec), Runtime: source.Runtime}); len(p.hosts) == 0 {
		return p, sandbox.Errorf(sandbox.CodeUnsupported, "the export is from the %.20s runtime, and no host that takes new sandboxes has that", source.Runtime)
	}
	p.hosts, err = placement.WithFeatures(p.hosts, p.record.Needs()+" "+sandbox.FeatureExports)
	return p, err
}
