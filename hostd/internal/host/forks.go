package host

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Fork makes running copies of a sandbox in any state, which it leaves in that
// state. Repeating it changes nothing. After a failure the edge deletes the copies.
func (h *Host) Fork(_ context.Context, id uuid.UUID, fork hostapi.Fork) (sandbox.Report, error) {
	parent, err := h.find(id)
	if err != nil {
		return sandbox.Report{}, err
	}
	_, err, _ = h.forking.Do(fork.Children[0].TreeID, func() (any, error) {
		missing := slices.DeleteFunc(slices.Clone(fork.Children), func(child sandbox.Record) bool { _, listed := h.Report(child.ID); return listed })
		if len(missing) == 0 {
			return nil, nil
		}
		return nil, parent.fork(missing, fork.Request)
	})
	report := parent.report()
	for _, child := range fork.Children {
		made, _ := h.Report(child.ID)
		if state := made.Record.State; err == nil && (state == "" || state == sandbox.Deleted) {
			err = sandbox.NotFound() // It has gone with its parent.
		}
		report.Forks = append(report.Forks, made)
	}
	return report, err
}

func (b *box) fork(records []sandbox.Record, request sandbox.ForkRequest) error {
	h := b.host
	var from source
	var children []*box
	dir := h.snapshotDir("fork-" + uuid.NewString())
	defer os.RemoveAll(dir)
	_, err := b.inTurn(context.Background(), func(ctx context.Context) error {
		m := b.manifest()
		spec, err := request.Spec(m.Record.Spec)
		if err == nil {
			err = cmp.Or(h.checkCopy(m, m.Image != nil || m.Record.State.HasMachine(), spec.DiskGB), h.checkRoom(len(records), spec.MemoryMB))
		}
		if err == nil {
			from, err = b.capture(ctx, dir, "for "+records[0].TreeID)
		}
		if err != nil {
			return err
		}
		from.disposable = len(records) == 1
		// They are listed within the turn, so a deletion of the parent finds them.
		for _, record := range records {
			record.Spec = spec
			child := h.admitCopy(from, record, nil)
			child.queued.Store(true)
			children = append(children, child)
		}
		return nil
	})
	var starts errgroup.Group
	starts.SetLimit(parallelism)
	for _, child := range children {
		starts.Go(func() error {
			defer child.queued.Store(false)
			_, err := child.createOnce(context.Background(), &from)
			return err
		})
	}
	return cmp.Or(err, starts.Wait())
}

// forksOf returns the sandboxes that are deleted with this one.
func (h *Host) forksOf(parent uuid.UUID) []*box {
	h.mu.Lock()
	forks := slices.Collect(maps.Keys(h.forks[parent]))
	h.mu.Unlock()
	return slices.DeleteFunc(forks, func(b *box) bool {
		record := b.record()
		return !record.Dependent() || record.State == sandbox.Deleted
	})
}

// deleteForks deletes those of the forks that have not been promoted, and theirs in turn.
func (h *Host) deleteForks(forks []*box, reason sandbox.DeletedReason) []sandbox.Report {
	forks = slices.DeleteFunc(forks, func(b *box) bool { return !b.doomUnlessPromoted() })
	reports := make([]sandbox.Report, len(forks))
	var deletions errgroup.Group
	deletions.SetLimit(parallelism)
	for i, fork := range forks {
		deletions.Go(func() (err error) {
			reports[i], err = fork.deleteNow(context.Background(), reason)
			return err
		})
	}
	if err := deletions.Wait(); err != nil {
		h.Log.Warn("could not remove all of a deleted fork", "error", err) // Prune tries again.
	}
	return reports
}

func (b *box) doomUnlessPromoted() (doomed bool) {
	b.promoting.Lock()
	defer b.promoting.Unlock()
	if doomed = b.record().Dependent(); doomed {
		b.doom()
	}
	return doomed
}

// Promote makes a fork a sandbox in its own right. The report's Forks are the siblings that were deleted.
func (h *Host) Promote(ctx context.Context, id uuid.UUID, promote hostapi.Promote) (sandbox.Report, error) {
	b, err := h.find(id)
	if err != nil {
		return sandbox.Report{}, err
	}
	report, err := b.inTurn(ctx, func(ctx context.Context) error {
		m := b.manifest()
		if m.Record.ParentID == uuid.Nil {
			return sandbox.Errorf(sandbox.CodeNotAFork, "the sandbox is not a fork")
		}
		if tree := strings.TrimSpace(promote.TreeID); tree != "" && !strings.EqualFold(tree, m.Record.TreeID) {
			return sandbox.Errorf(sandbox.CodeNotAFork, "the sandbox is a fork of %s, not of %.80q", m.Record.TreeID, tree)
		}
		b.promoting.Lock()
		defer b.promoting.Unlock()
		if ctx.Err() != nil {
			return sandbox.NotFound()
		}
		b.touch("its promotion")
		b.bequeathActivity()
		m.Record.Promoted = true
		return b.amend(ctx, m)
	})
	if err == nil && promote.CleanupSiblings {
		siblings := slices.DeleteFunc(h.forksOf(report.Record.ParentID), func(b *box) bool { return b.record().TreeID != report.Record.TreeID })
		report.Forks = h.deleteForks(siblings, sandbox.DeletedForSibling)
	}
	return report, err
}

// inheritActivity counts what the sandbox's forks have done within limit as its own.
// It runs in a turn, and takes theirs: a parent's turn always comes before a fork's.
func (b *box) inheritActivity(limit time.Duration) {
	for _, fork := range b.host.forksOf(b.id) {
		select {
		case fork.turn <- struct{}{}:
			if fork.report().Idle >= limit {
				fork.recall(sandbox.Recall{IfIdle: limit, Grace: inFlightGrace}) // Only edges know of the latest requests.
				fork.inheritActivity(limit)
			}
			fork.endTurn()
			b.touchAt(time.Now().Add(-fork.report().Idle), "the activity of a fork")
		default:
			// Its turn says nothing of its idleness, so the question is put off for a second.
			b.touchAt(time.Now().Add(time.Second-limit), "")
		}
	}
}

// bequeathActivity renews the TTL of the parent of a fork that is about to be deleted or promoted.
func (b *box) bequeathActivity() {
	report := b.report()
	if parent, err := b.host.find(report.Record.ParentID); err == nil && report.Record.Dependent() && report.Record.State != sandbox.Deleted && !parent.record().Persistent {
		parent.touchAt(time.Now().Add(-report.Idle), "the activity of a fork")
	}
}
