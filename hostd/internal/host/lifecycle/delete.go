package lifecycle

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// tombstoneLife is how long a deletion is remembered, in case Redis loses it or a create arrives late.
const tombstoneLife = 10 * time.Minute

func (m *Manager) deleteByID(ctx context.Context, id uuid.UUID, reason sandbox.DeletedReason) (sandbox.Report, error) {
	i, err := m.registry.Find(id)
	if errors.Is(err, manifest.ErrNewer) {
		return sandbox.Report{}, err
	} else if err != nil {
		// The record of this deletion replaces a damaged manifest, or refuses a create that is still on its way.
		i = m.registry.Add(manifest.Manifest{Record: sandbox.Record{ID: id, Host: m.registry.HostID, Status: sandbox.Status{State: sandbox.Creating}}})
	}
	report, err := m.delete(ctx, i, reason)
	if err == nil {
		_ = m.replication.RemoveReplica(ctx, i) // The removal is also queued, and tried until it succeeds.
	}
	return report, err
}

// delete goes ahead of every transition that is waiting, and cuts short the one in progress. It deletes the sandbox's forks too.
func (m *Manager) delete(ctx context.Context, i *instance.Instance, reason sandbox.DeletedReason) (sandbox.Report, error) {
	i.Interrupt()
	t, err := i.TakeTurn(ctx)
	if err != nil {
		return sandbox.Report{}, err
	}
	if i.Moved.Load() {
		t.End()
		return sandbox.Report{}, instance.Moving()
	}
	t.Because(sandbox.Reason(reason), "")
	err = m.driver.Delete(t, reason)
	t.End()
	report := i.Report()
	report.Forks = m.deleteForks(m.registry.ForksOf(i.ID), sandbox.DeletedWithParent)
	return report, err
}

// deleteForks deletes those of the forks that have not been promoted, and their own forks in turn.
func (m *Manager) deleteForks(forks []*instance.Instance, reason sandbox.DeletedReason) []sandbox.Report {
	forks = slices.DeleteFunc(forks, func(fork *instance.Instance) (promoted bool) {
		fork.Promoting.Lock()
		defer fork.Promoting.Unlock()
		if promoted = !fork.Record().Dependent(); !promoted {
			fork.Interrupt()
		}
		return promoted
	})
	reports := make([]sandbox.Report, len(forks))
	var deletions errgroup.Group
	deletions.SetLimit(instance.Parallelism)
	for n, fork := range forks {
		deletions.Go(func() (err error) {
			reports[n], err = m.delete(context.Background(), fork, reason)
			return err
		})
	}
	if err := deletions.Wait(); err != nil {
		m.registry.Log.Warn("could not remove all of a deleted fork", "error", err) // Prune tries again.
	}
	return reports
}

// Prune forgets old deletions. Call it only when Redis has taken every change.
func (m *Manager) Prune() {
	for _, i := range m.registry.All() {
		if deleted := i.Manifest(); deleted.Record.State != sandbox.Deleted || i.Timers().Idle < tombstoneLife || deleted.Stored && m.registry.Replicates {
			continue
		}
		t := i.AwaitTurn()
		err := errors.Join(m.driver.Release(t), os.RemoveAll(i.Dir))
		if t.End(); err != nil {
			i.Log.Warn("could not remove a deleted sandbox", "error", err)
			continue
		}
		m.registry.Remove(i)
	}
}
