package directory

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// scope returns the sandbox that ref stands for, or uuid.Nil for the whole workspace if ref is empty.
func (s *Directory) scope(ctx context.Context, workspace, ref string) (uuid.UUID, error) {
	if ref == "" {
		return uuid.Nil, nil
	}
	record, err := s.Live(ctx, workspace, ref)
	return record.ID, err
}

// Events returns a page of the events of a sandbox or, with an empty ref, of a workspace, oldest first.
func (s *Directory) Events(ctx context.Context, workspace, ref, cursor string, limit int) (events []sandbox.Event, next string, err error) {
	id, err := s.scope(ctx, workspace, ref)
	if err == nil {
		events, err = s.store.Events(ctx, workspace, id, cursor, limit+1)
	}
	if len(events) > limit {
		events, next = events[:limit], events[limit-1].ID
	}
	return events, next, err
}

// LatestEvent returns the ID after which the workspace's next event comes.
func (s *Directory) LatestEvent(ctx context.Context, workspace string) (string, error) {
	return s.store.LatestEvent(ctx, workspace)
}

// FollowEvents passes on each batch of events after the given one, starting with a batch that may be empty. It returns
// when ctx ends or the sandbox is deleted, and waits out an outage of Redis.
func (s *Directory) FollowEvents(ctx context.Context, workspace, ref, after string, send func([]sandbox.Event)) error {
	const batch, recheck = 256, 5 * time.Second
	news, stop := s.store.Listen(workspace)
	defer stop()
	id, err := s.scope(ctx, workspace, ref)
	if err != nil {
		return err
	}
	for first := true; ctx.Err() == nil; first = false {
		events, err := s.store.Events(ctx, workspace, id, after, batch)
		if err != nil && first {
			return err
		}
		if send(events); len(events) > 0 {
			after = events[len(events)-1].ID
		}
		if id != uuid.Nil && slices.ContainsFunc(events, func(e sandbox.Event) bool { return e.To == sandbox.Deleted }) {
			break
		}
		if len(events) < batch {
			select {
			case <-news:
			case <-time.After(recheck):
			case <-ctx.Done():
			}
		}
	}
	return nil
}
