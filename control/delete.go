package control

import (
	"context"
	"errors"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// deleteWait is how long a deletion waits for its host before it is left to the sweeper.
const deleteWait = 15 * time.Second

// Delete deletes a sandbox in any state. If its host is away, the sweeper tells it later.
func (s *Service) Delete(ctx context.Context, workspace, ref string) error {
	record, err := s.Get(ctx, workspace, ref)
	if err != nil || record.State == sandbox.Deleted {
		return err
	}
	return s.delete(context.WithoutCancel(ctx), record, sandbox.DeletedByRequest)
}

func (s *Service) delete(ctx context.Context, record sandbox.Record, reason sandbox.DeletedReason) error {
	err := s.store.Tombstone(ctx, record, reason)
	if errors.Is(err, store.ErrOverruled) {
		// The tombstone names the host that the sweeper has to tell.
		if record, err = s.store.Get(ctx, record.ID); err == nil {
			err = s.store.Tombstone(ctx, record, reason)
		}
	}
	if err != nil {
		return err
	}
	if err := s.deleteOnHost(ctx, record, reason); err != nil {
		s.log.Warn("the host has yet to delete the sandbox", "sandbox", record.ID, "error", err)
	}
	s.deleteForks(ctx, record.Workspace, record.ID, "", sandbox.DeletedWithParent)
	return nil
}

func (s *Service) deleteOnHost(ctx context.Context, record sandbox.Record, reason sandbox.DeletedReason) error {
	telling, cancel := context.WithTimeout(ctx, deleteWait)
	defer cancel()
	_, err := s.onHost(telling, record, func(host *hostapi.Client) (sandbox.Report, error) {
		return host.Act(telling, record.ID, hostapi.Act{Action: sandbox.Delete, Reason: reason})
	})
	// A host removes the replica only if it is still the owner.
	if err != nil || !record.ReplicatedAt.IsZero() {
		s.bury(ctx, record)
	}
	return err
}

// bury has another host put a deletion in object storage, where it outlasts Redis. The sweeper repeats it until the owner answers.
func (s *Service) bury(ctx context.Context, record sandbox.Record) {
	ctx, cancel := context.WithTimeout(ctx, deleteWait)
	defer cancel()
	owner, err := s.store.Host(ctx, record.Host)
	if err != nil {
		return
	}
	buried := false
	if owner.HasStorage || owner.Forgotten {
		fleet, _ := s.fleet(ctx) // Without it there is nobody to ask.
		host, err := s.first(ctx, rank(fleet.Hosts, need{storage: true, avoid: record.Host}))
		buried = err == nil && s.client(host).Bury(ctx, record.ID) == nil
	}
	if owner.Forgotten && (buried || record.ReplicatedAt.IsZero()) && record.State == sandbox.Deleted {
		_, _ = s.store.Put(ctx, sandbox.Report{Record: record}) // Stands for the acknowledgement that will never come.
	}
}
