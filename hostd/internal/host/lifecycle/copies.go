package lifecycle

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// Snapshot copies a sandbox in any state, and wakes nothing. Repeating it changes nothing.
func (m *Manager) Snapshot(ctx context.Context, id uuid.UUID, take hostapi.TakeSnapshot) (taken hostapi.Taken, err error) {
	snapshots, name := m.library.Snapshots, sandbox.SnapshotID(take.ID)
	taken.Report, err = m.registry.InTurn(ctx, id, func(t *instance.Turn) error {
		var exists bool
		if taken.Snapshot, exists = snapshots.Get(take.ID); exists {
			return nil
		}
		from, err := transition.Copier{Driver: m.driver}.Capture(t, snapshots.Folder(name), name)
		if err != nil {
			return err
		}
		record, image := from.Manifest.Record, from.Manifest.Image
		stored := manifest.Snapshot{Source: from.Manifest, Snapshot: sandbox.Snapshot{
			ID: name, Name: take.Name, Workspace: record.Workspace, SandboxID: id, CreatedAt: time.Now().UTC(), Host: m.registry.HostID,
			HasMemory: image != nil, SizeBytes: instance.StoredBytes(from.Dir, image), Spec: record.Spec,
		}}
		if err := stored.Save(from.Dir); err != nil {
			_ = os.RemoveAll(from.Dir) // The next start removes what is left.
			return sandbox.Errorf(sandbox.CodeSnapshotFailed, "the snapshot could not be recorded: %v", err)
		}
		taken.Snapshot = snapshots.Add(take.ID, stored)
		return nil
	})
	return taken, err
}

// Fork makes running copies of a sandbox in any state, which it leaves in that
// state. Repeating it changes nothing. After a failure the edge deletes the copies.
func (m *Manager) Fork(_ context.Context, id uuid.UUID, fork hostapi.Fork) (sandbox.Report, error) {
	parent, err := m.registry.Find(id)
	if err != nil {
		return sandbox.Report{}, err
	}
	_, err, _ = m.forking.Do(fork.Children[0].TreeID, func() (any, error) {
		missing := slices.DeleteFunc(slices.Clone(fork.Children), func(child sandbox.Record) bool { _, listed := m.registry.Report(child.ID); return listed })
		if len(missing) == 0 {
			return nil, nil
		}
		return nil, m.fork(parent, missing, fork.Request)
	})
	report := parent.Report()
	for _, child := range fork.Children {
		made, _ := m.registry.Report(child.ID)
		if state := made.Record.State; err == nil && (state == "" || state == sandbox.Deleted) {
			err = sandbox.NotFound() // The fork was deleted with its parent.
		}
		report.Forks = append(report.Forks, made)
	}
	return report, err
}

func (m *Manager) fork(parent *instance.Instance, records []sandbox.Record, request sandbox.ForkRequest) error {
	var from library.Source
	var children []*instance.Instance
	dir := m.library.Snapshots.Folder("fork-" + uuid.NewString())
	defer os.RemoveAll(dir)
	_, err := parent.InTurn(context.Background(), func(t *instance.Turn) error {
		own := t.Manifest()
		spec, err := request.Spec(own.Record.Spec)
		if err == nil {
			err = cmp.Or(m.checkCopy(own, spec.DiskGB, own.Image != nil || own.Record.State.HasMachine()), m.driver.Budget.CheckNew(len(records), spec.MemoryMB))
		}
		if err == nil {
			from, err = transition.Copier{Driver: m.driver}.CaptureForForks(t, dir, "for "+records[0].TreeID)
		}
		if err != nil {
			return err
		}
		from.Disposable = len(records) == 1
		// The forks are listed within the parent's turn, so a deletion of the parent finds them.
		for _, record := range records {
			record.Spec = spec
			child := m.addCopy(from, record, nil, nil)
			child.Queued.Store(true)
			children = append(children, child)
		}
		return nil
	})
	var starts errgroup.Group
	starts.SetLimit(instance.Parallelism)
	for _, child := range children {
		starts.Go(func() error {
			defer child.Queued.Store(false)
			_, err := m.createOnce(context.Background(), child, &from)
			return err
		})
	}
	return cmp.Or(err, starts.Wait())
}

// Promote makes a fork a sandbox in its own right. The report's Forks are the siblings that were deleted.
func (m *Manager) Promote(ctx context.Context, id uuid.UUID, promote hostapi.Promote) (sandbox.Report, error) {
	report, err := m.registry.InTurn(ctx, id, func(t *instance.Turn) error {
		promoted := t.Manifest()
		if promoted.Record.ParentID == uuid.Nil {
			return sandbox.Errorf(sandbox.CodeNotAFork, "the sandbox is not a fork")
		}
		if tree := strings.TrimSpace(promote.TreeID); tree != "" && !strings.EqualFold(tree, promoted.Record.TreeID) {
			return sandbox.Errorf(sandbox.CodeNotAFork, "the sandbox is a fork of %s, not of %.80q", promoted.Record.TreeID, tree)
		}
		t.Promoting.Lock()
		defer t.Promoting.Unlock()
		if t.Life.Err() != nil {
			return sandbox.NotFound()
		}
		t.Activity.Note("its promotion")
		transition.PassActivityToParent(t.Instance)
		promoted.Record.Promoted = true
		return m.replication.CommitSettings(t, promoted)
	})
	if err == nil && promote.CleanupSiblings {
		siblings := slices.DeleteFunc(m.registry.ForksOf(report.Record.ParentID), func(i *instance.Instance) bool { return i.Record().TreeID != report.Record.TreeID })
		report.Forks = m.deleteForks(siblings, sandbox.DeletedForSibling)
	}
	return report, err
}
