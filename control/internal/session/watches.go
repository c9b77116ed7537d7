package session

import (
	"context"
	"net/http"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Watches are the watches that a guest keeps for a caller who polls, and holds no stream open.
type Watches struct{ guest Guest }

// WatchesOf returns a guest's kept watches.
func WatchesOf(g Guest) Watches { return Watches{g.needing(sandbox.FeatureFileDetails)} }

// Start begins to collect the changes in a folder, and returns the watch's ID.
func (w Watches) Start(ctx context.Context, path string, recursive bool) (string, error) {
	return askAboutFile[string](ctx, w.guest, http.MethodPost, "/fs/watches", path, nil, "recursive", recursive)
}

// Take returns the changes since the last call.
func (w Watches) Take(ctx context.Context, id string) (sandbox.WatchedChanges, error) {
	if err := sandbox.CheckName("the watch's ID", id); err != nil {
		return sandbox.WatchedChanges{}, err
	}
	return askAgent[sandbox.WatchedChanges](ctx, w.guest, http.MethodGet, "/fs/watches?id="+id, nil)
}

// Stop ends a watch.
func (w Watches) Stop(ctx context.Context, id string) error {
	if err := sandbox.CheckName("the watch's ID", id); err != nil {
		return err
	}
	return w.guest.callAgent(ctx, http.MethodDelete, "/fs/watches?id="+id, nil, ignoreAnswer)
}
