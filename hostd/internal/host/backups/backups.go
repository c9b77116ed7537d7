// Package backups writes a host's whole folder, or one sandbox, into an archive while the sandboxes run. It also takes such a sandbox in.
package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/lifecycle"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
	"github.com/rouse-proxy/rouse/internal/sparsetar"
)

// Archiver copies one sandbox at a time into a folder beside the snapshots, and packs it from there. So a guest is frozen only for the copy.
type Archiver struct {
	Registry  *instance.Registry
	Driver    *transition.Driver
	Lifecycle *lifecycle.Manager

	// exporting has the workspaces with an export under way. Each export holds a copy for as long as its client takes.
	exporting sync.Map
}

// scratch names a folder that the caller must remove. After a crash the next daemon does.
func (a *Archiver) scratch() string {
	return a.Driver.Library.Snapshots.Folder("archive-" + uuid.NewString())
}

// backup is one pass over the host.
type backup struct {
	*Archiver
	archive io.Writer
	// templates has the function that unpins each template which the archive needs.
	templates map[string]func()
}

// Backup adds the host's folder to an archive, as the folder as. Each sandbox is as it was at one instant, and is hibernated there if it has a machine.
func (a *Archiver) Backup(ctx context.Context, archive io.Writer, as string) error {
	b, templates := backup{a, archive, map[string]func(){}}, a.Driver.Library.Templates
	defer func() {
		for _, unpin := range b.templates {
			unpin()
		}
	}()
	named := templates.Store.List()
	for _, t := range named {
		b.pin(t.ID)
	}
	for _, i := range a.Registry.All() {
		if err := b.addSandbox(ctx, i, path.Join(as, "sandboxes", i.ID.String())); err != nil {
			return fmt.Errorf("sandbox %s: %w", i.ID, err)
		}
	}
	for id := range a.Driver.Library.Snapshots.All() {
		if err := b.addSnapshot(ctx, id, path.Join(as, "snapshots", sandbox.SnapshotID(id))); err != nil {
			return fmt.Errorf("snapshot %s: %w", id, err)
		}
	}
	var names []string
	for id := range b.templates {
		names = append(names, template.Files(templates.Store.Layers(id))...)
	}
	slices.Sort(names)
	if err := sparsetar.Add(ctx, archive, filepath.Join(a.Registry.Dir, "templates"), path.Join(as, "templates"), slices.Compact(names)...); err != nil {
		return err
	}
	name, index := template.Index(named)
	return cmp.Or(sparsetar.AddJSON(archive, path.Join(as, "templates", name), index), sparsetar.Add(ctx, archive, a.Registry.Dir, as, "host.json", "agents"))
}

func (b backup) pin(id string) {
	if b.templates[id] == nil {
		b.templates[id] = b.Driver.Library.Templates.Pin(id)
	}
}

func (b backup) addSandbox(ctx context.Context, i *instance.Instance, as string) error {
	dir := b.scratch()
	defer os.RemoveAll(dir)
	if record := i.Record(); !instance.IsLive(record) || record.State == sandbox.Creating {
		return nil
	}
	_, err := i.InTurn(ctx, func(t *instance.Turn) error {
		m := t.Manifest()
		// An archived sandbox's files stay in object storage, which has room for them.
		if b.pin(m.Record.TemplateID); !m.Record.Archived {
			taken, err := transition.Copier{Driver: b.Driver}.CaptureUnnoticed(t, dir)
			if m = taken.Manifest; err != nil {
				return err
			}
			// The backup has all of it, so it must wake with no bucket.
			m.Published, m.Stored, m.Record.Durability = false, false, ""
		}
		if resume := m.MustBeResumed(); m.Record.State.HasMachine() {
			m = m.In(sandbox.Hibernated)
			m.ResumeOnStart = resume
		}
		return cmp.Or(os.MkdirAll(dir, 0o700), copyLogs(t.Instance, dir), m.Save(dir))
	})
	if i.Life.Err() != nil {
		return nil // It has been deleted meanwhile.
	} else if err != nil {
		return err
	}
	return sparsetar.Add(ctx, b.archive, dir, as, ".")
}

func copyLogs(i *instance.Instance, dir string) error {
	i.Logs.Lock()
	defer i.Logs.Unlock()
	names, err := fs.Glob(os.DirFS(i.Dir), "log.*")
	for _, name := range names {
		data, readErr := os.ReadFile(filepath.Join(i.Dir, name))
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return err
}

func (b backup) addSnapshot(ctx context.Context, id uuid.UUID, as string) error {
	snapshots, dir := b.Driver.Library.Snapshots, b.scratch()
	defer os.RemoveAll(dir)
	stored, _ := snapshots.Stored(id)
	b.pin(stored.Source.Record.TemplateID)
	from, done, err := snapshots.Use(stored.Snapshot.Workspace, sandbox.SnapshotID(id))
	if err != nil {
		return nil // It has been deleted meanwhile.
	}
	// A snapshot's files never change, so links are copy enough.
	stored.Source, stored.Snapshot.Durability = from.Manifest, ""
	err = cmp.Or(os.MkdirAll(dir, 0o700), os.Link(disk.Path(from.Dir), disk.Path(dir)), memimage.Link(from.Dir, dir, from.Manifest.Image), stored.Save(dir))
	if done(); err != nil {
		return err
	}
	return sparsetar.Add(ctx, b.archive, dir, as, ".")
}
