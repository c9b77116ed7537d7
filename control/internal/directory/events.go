package directory

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/history"
)

// hostPatience bounds the wait for a host's events.
const hostPatience = 5 * time.Second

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
	return s.History(ctx, workspace, ref, cursor, limit, func(error) {})
}

// History is Events that calls incomplete if it leaves out a sandbox's earlier events, because its host does not give them.
func (s *Directory) History(ctx context.Context, workspace, ref, cursor string, limit int, incomplete func(cause error)) (events []sandbox.Event, next string, err error) {
	id, err := s.scope(ctx, workspace, ref)
	if err == nil {
		events, err = s.events(ctx, workspace, id, cursor, limit+1, incomplete)
	}
	if len(events) > limit {
		events, next = events[:limit], events[limit-1].ID
	}
	return events, next, err
}

// events reads Redis before the host, which by then has all that Redis had dropped.
func (s *Directory) events(ctx context.Context, workspace string, id uuid.UUID, after string, limit int, incomplete func(error)) ([]sandbox.Event, error) {
	latest, err := s.store.Events(ctx, workspace, id, after, limit)
	if err != nil || id == uuid.Nil || len(latest) == 0 || latest[0].From == sandbox.Creating {
		return latest, err
	}
	oldest, err := s.store.Events(ctx, workspace, id, "", 1)
	if err != nil || len(oldest) > 0 && history.Compare(oldest[0].ID, after) <= 0 {
		return latest, err
	}
	earlier, err := s.eventsOnHost(ctx, id, hostapi.EventQuery{After: after, Limit: limit})
	if err != nil {
		incomplete(err)
	}
	return history.Page(history.Merge(earlier, latest), after, limit), nil
}

func (s *Directory) eventsOnHost(ctx context.Context, id uuid.UUID, query hostapi.EventQuery) ([]sandbox.Event, error) {
	record, err := s.Locate(ctx, id)
	if err != nil {
		return nil, err
	}
	switch host, err := s.store.Host(ctx, record.Host); {
	case err != nil:
		return nil, err
	case host.Lost:
		return nil, s.fleet.HostLost()
	case !host.Features.Has(sandbox.FeatureHistory):
		return nil, nil
	default:
		ctx, cancel := context.WithTimeout(ctx, hostPatience)
		defer cancel()
		return hostapi.History{Client: s.fleet.Client(host)}.Events(ctx, id, query)
	}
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
		var away bool
		events, err := s.events(ctx, workspace, id, after, batch, func(cause error) {
			away = sandbox.Is(cause, sandbox.CodeHostUnavailable) || sandbox.Is(cause, sandbox.CodeMoving)
		})
		if err != nil && first {
			return err
		} else if away {
			events = nil // The host either comes back with the earlier ones, or is lost soon.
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
