package instance

import (
	"context"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/eventfile"
	"github.com/rouse-proxy/rouse/internal/history"
)

// KeepEvents takes over events that Redis is about to drop. It needs no turn, so a long transition does not make Redis grow.
func (r *Registry) KeepEvents(_ context.Context, id uuid.UUID, events []sandbox.Event) error {
	i, err := r.Find(id)
	if err != nil {
		return err
	}
	i.Logs.Lock()
	defer i.Logs.Unlock()
	if i.Life.Err() != nil {
		return i.Gone()
	}
	return eventfile.Append(i.Dir, events)
}

// Events returns a page of the events that KeepEvents was given.
func (r *Registry) Events(_ context.Context, id uuid.UUID, query hostapi.EventQuery) ([]sandbox.Event, error) {
	i, err := r.Find(id)
	if err != nil {
		return nil, err
	}
	events, err := eventfile.Read(i.Dir)
	return history.Page(events, query.After, max(query.Limit, 0)), err
}
