package agent

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"sync"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const maxKeptWatches, maxKeptChanges = 64, 4096

// keptWatches are the watches of callers that poll. They are in the guest's memory, so any edge can serve them, also after a sleep.
type keptWatches struct {
	mu  sync.Mutex   // guards all, and the changes of each
	all []*keptWatch // the least recently used first
}

type keptWatch struct {
	*watcher
	id      string
	changes []sandbox.FileChange
}

// start answers with the ID of a new watch. Callers abandon their watches, so at the limit the least recently used one ends.
func (ws *keptWatches) start(w http.ResponseWriter, r *http.Request) error {
	wt, err := openWatcher(r)
	if err != nil {
		return err
	}
	kept := &keptWatch{watcher: wt, id: rand.Text()}
	ws.mu.Lock()
	if ws.all = append(ws.all, kept); len(ws.all) > maxKeptWatches {
		_ = ws.all[0].inotify.Close()
		ws.all = slices.Delete(ws.all, 0, 1)
	}
	ws.mu.Unlock()
	go wt.follow(func(change sandbox.FileChange) {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		if len(kept.changes) == maxKeptChanges {
			change = sandbox.FileChange{Type: "overflow", Path: wt.root, IsDir: true}
		}
		if change.Type != "ready" && len(kept.changes) <= maxKeptChanges {
			kept.changes = append(kept.changes, change)
		}
	})
	return json.NewEncoder(w).Encode(kept.id)
}

// remove takes the watch that a request names out of the list. The caller holds mu.
func (ws *keptWatches) remove(r *http.Request) (*keptWatch, error) {
	at := slices.IndexFunc(ws.all, func(kept *keptWatch) bool { return kept.id == r.URL.Query().Get("id") })
	if at < 0 {
		return nil, sandbox.Errorf(sandbox.CodeNoRoute, "there is no such watch")
	}
	kept := ws.all[at]
	ws.all = slices.Delete(ws.all, at, at+1)
	return kept, nil
}

// take answers with the changes since it was last called.
func (ws *keptWatches) take(w http.ResponseWriter, r *http.Request) error {
	ws.mu.Lock()
	kept, err := ws.remove(r)
	if err != nil {
		ws.mu.Unlock()
		return err
	}
	seen := sandbox.WatchedChanges{Path: kept.root, Changes: kept.changes}
	ws.all, kept.changes = append(ws.all, kept), nil
	ws.mu.Unlock()
	return json.NewEncoder(w).Encode(seen)
}

func (ws *keptWatches) stop(_ http.ResponseWriter, r *http.Request) error {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	kept, err := ws.remove(r)
	if err != nil {
		return err
	}
	return kept.inotify.Close()
}
