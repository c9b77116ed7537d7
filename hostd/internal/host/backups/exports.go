package backups

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/budget"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
	"github.com/rouse-proxy/rouse/internal/sparsetar"
)

// An export has hostapi.ExportFile, and then these folders.
const sandboxDir, templateDir, agentDir = "sandbox", "template", "agent"

// exported is the content of hostapi.ExportFile.
type exported struct {
	Format   int               `json:"format"`
	Manifest manifest.Manifest `json:"manifest"`
}

// Export writes a sandbox with all that another host needs to run it, and leaves it in its state. It calls begin for the writer once it has its copy.
func (a *Archiver) Export(ctx context.Context, id uuid.UUID, begin func() io.Writer) error {
	i, err := a.Registry.Find(id)
	if err != nil {
		return err
	}
	workspace := i.Record().Workspace
	if _, busy := a.exporting.LoadOrStore(workspace, true); busy {
		return sandbox.Errorf(sandbox.CodeRateLimited, "another export of this workspace is under way on the sandbox's host")
	}
	defer a.exporting.Delete(workspace)
	dir, templates, agents := a.scratch(), a.Driver.Library.Templates, a.Driver.Library.Agents
	defer os.RemoveAll(dir)
	var m manifest.Manifest
	unpin := func() {}
	_, err = a.Registry.InTurn(ctx, id, func(t *instance.Turn) error {
		taken, err := transition.Copier{Driver: a.Driver}.Capture(t, dir, "for an export")
		m, unpin = taken.Manifest, templates.Pin(t.Record().TemplateID)
		return err
	})
	defer unpin()
	if err != nil {
		return err
	}
	if m.Image, err = memimage.Detach(dir, m.Image); err != nil {
		return sandbox.Errorf(sandbox.CodeSnapshotFailed, "the sandbox's memory image could not be read; the host's log says why").Because(err)
	}
	rootfs, release, err := templates.Store.Layers(m.Record.TemplateID).Merge()
	if err != nil {
		return err
	}
	defer release()
	return sparsetar.Compress(begin(), func(archive io.Writer) error {
		err := sparsetar.AddJSON(archive, hostapi.ExportFile, exported{hostapi.ExportFormat, m.Stamped()})
		if err == nil && m.Image != nil {
			err = sparsetar.Add(ctx, archive, agents.Dir, agentDir, m.Agent)
		}
		if err == nil {
			err = sparsetar.Add(ctx, archive, dir, sandboxDir, ".")
		}
		if err == nil {
			err = sparsetar.Add(ctx, archive, rootfs, templateDir, ".")
		}
		return err
	})
}

// Import makes a sandbox with this record from an export, and starts it. The host mounts the export's
// disk and runs its memory image, so the export must come from an operator.
func (a *Archiver) Import(ctx context.Context, record sandbox.Record, export io.Reader) (sandbox.Report, error) {
	var content exported
	export, err := sparsetar.Peek(export, hostapi.ExportFile, &content)
	m, templates := content.Manifest, a.Driver.Library.Templates
	id := m.Record.TemplateID
	if err = cmp.Or(err, m.Check()); err == nil && (m.Record.Runtime != a.Driver.Runtime.Name() || !filepath.IsLocal(id) || filepath.Base(id) != id) {
		err = errors.New("it is not for this host")
	}
	if err != nil {
		return sandbox.Report{}, sandbox.Invalid("the export", "cannot be imported: %v", err)
	}
	dir := a.scratch()
	defer os.RemoveAll(dir)
	defer templates.Pin(id)()
	if err := cmp.Or(os.MkdirAll(dir, 0o700), budget.CheckSpace(dir, m.Record.Meter.StoredBytes)); err != nil {
		return sandbox.Report{}, sandbox.Errorf(sandbox.CodeHostFull, "the host cannot take the export").Because(err)
	}
	if err = sparsetar.Extract(ctx, export, dir); errors.Is(err, sparsetar.ErrDamaged) {
		return sandbox.Report{}, sandbox.Invalid("the export", "cannot be imported: %v", sparsetar.ErrDamaged)
	}
	if err == nil && !templates.Store.Has(id) {
		err = templates.Store.Receive(id, record.Workspace, func(rootfs string) error { return unix.Rename(filepath.Join(dir, templateDir), rootfs) })
	}
	if err == nil && m.Image != nil {
		err = a.Driver.Library.Agents.Add(filepath.Join(dir, agentDir, filepath.Base(m.Agent)))
	}
	if err != nil {
		return sandbox.Report{}, sandbox.Errorf(sandbox.CodeFailed, "the host could not unpack the export; its log says why").Because(err)
	}
	return a.Lifecycle.CreateFrom(context.WithoutCancel(ctx), record, library.Source{Dir: filepath.Join(dir, sandboxDir), Manifest: m, Disposable: true})
}
