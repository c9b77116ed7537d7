package hostapi

import (
	"context"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// History calls a host about the events that Redis has no room for. It needs sandbox.FeatureHistory.
type History struct{ Client *Client }

// EventQuery asks for up to Limit events after the one with the ID After.
type EventQuery struct {
	After string `json:"after"`
	Limit int    `json:"limit"`
}

// Keep has the host store events. Repeating it changes nothing.
func (h History) Keep(ctx context.Context, id uuid.UUID, events []sandbox.Event) error {
	_, err := call[struct{}](ctx, h.Client, pathOf(id)+"/keep-events", events)
	return err
}

// Events returns some of the events that the host has stored, oldest first.
func (h History) Events(ctx context.Context, id uuid.UUID, query EventQuery) ([]sandbox.Event, error) {
	return call[[]sandbox.Event](ctx, h.Client, pathOf(id)+"/events", query)
}
