package e2b

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

type watchRequest struct {
	Path                    string
	Recursive, IncludeEntry bool
}

// eventTypes returns E2B's events for a change. An upload appears in one step, where E2B's is made, given its owner and written.
func eventTypes(change sandbox.FileChange) []string {
	switch {
	case change.Cause == sandbox.ChangedByUpload:
		return []string{"CREATE", "CHMOD", "WRITE"}
	case change.Cause == sandbox.ChangedByMove && change.Type == "remove":
		return []string{"RENAME"}
	case change.Type == "create" || change.Type == "write" || change.Type == "remove" || change.Type == "chmod":
		return []string{strings.ToUpper(change.Type)}
	}
	return nil
}

// viewEvents translates a change under the folder root.
func viewEvents(c *call, root string, change sandbox.FileChange, withEntry bool) (views []object) {
	var entry object
	if withEntry && change.Type != "remove" {
		if found, err := c.files().Stat(c.ctx, change.Path); err == nil { // The file may have gone again.
			entry = viewEntry(found)
		}
	}
	name := strings.TrimPrefix(strings.TrimPrefix(change.Path, root), "/")
	for _, kind := range eventTypes(change) {
		view := object{"name": name, "type": "EVENT_TYPE_" + kind}
		if entry != nil {
			view["entry"] = entry
		}
		views = append(views, view)
	}
	return views
}

// errMissed tells a caller of an overflow, for which E2B has no event.
var errMissed = sandbox.Errorf(sandbox.CodeQuota, "changes were missed, because they came faster than they were read")

func watch(c *call, in watchRequest, out *stream) error {
	var root string
	var missed bool
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer out.keepAlive(ctx, pingInterval, object{"keepalive": object{}})()
	err := c.files().Watch(ctx, inHome(in.Path), in.Recursive, func(change sandbox.FileChange) {
		switch change.Type {
		case "ready":
			root = change.Path
			out.send(object{"start": object{}})
		case "overflow":
			missed = true
			cancel()
		default:
			for _, event := range viewEvents(c, root, change, in.IncludeEntry) {
				out.send(object{"filesystem": event})
			}
		}
	})
	if missed {
		return errMissed
	} else if sandbox.Is(err, sandbox.CodeInterrupted) {
		return c.cutShort()
	}
	return err
}

// withEntries ends the ID of a watcher whose events are to have entries. The edge keeps nothing between the calls.
const withEntries = ".entries"

func createWatcher(c *call, in watchRequest) (object, error) {
	id, err := session.WatchesOf(c.files()).Start(c.ctx, inHome(in.Path), in.Recursive)
	if in.IncludeEntry {
		id += withEntries
	}
	return object{"watcherId": id}, err
}

type watcherRequest struct{ WatcherID string }

func takeWatcherEvents(c *call, in watcherRequest) (object, error) {
	id, withEntry := strings.CutSuffix(in.WatcherID, withEntries)
	seen, err := session.WatchesOf(c.files()).Take(c.ctx, id)
	events, bytes := []json.RawMessage{}, 0
	for _, change := range seen.Changes {
		for _, event := range viewEvents(c, seen.Path, change, withEntry) {
			view, _ := json.Marshal(event) // It has only plain values.
			events, bytes = append(events, view), bytes+len(view)
		}
		if change.Type == "overflow" || bytes > maxListing {
			return nil, errMissed
		}
	}
	return object{"events": events}, err
}

func removeWatcher(c *call, in watcherRequest) (object, error) {
	return nil, session.WatchesOf(c.files()).Stop(c.ctx, strings.TrimSuffix(in.WatcherID, withEntries))
}
