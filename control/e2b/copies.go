package e2b

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

func fork(c *call) error {
	in := struct {
		Timeout *int64
		Count   int
	}{Count: 1}
	parent, err := c.liveWith(&in)
	limit, limitErr := runLimit(in.Timeout)
	if err = cmp.Or(err, limitErr); err != nil {
		return err
	}
	forks, err := c.sandbox().Fork(c.ctx, in.Count, sandbox.ForkRequest{Metadata: parent.Metadata})
	ctx, results := context.WithoutCancel(c.ctx), []object{}
	for _, record := range forks {
		// E2B's forks outlive their parent, and have their own timeout.
		child := c.workspace.Sandbox(record.ID.String())
		_, err := child.Change(ctx, sandbox.Change{Clocks: sandbox.ClockChange{RunLimitSeconds: limit}})
		if err == nil {
			_, err = child.Promote(ctx, hostapi.Promote{})
		}
		if err != nil {
			_ = child.Delete(ctx) // If this fails too, the fork goes with its parent.
			results = append(results, object{"error": c.explain(err).forREST()})
		} else {
			results = append(results, object{"sandbox": c.viewHandle(&record)})
		}
	}
	return c.answer(http.StatusCreated, results, err)
}

func viewSnapshot(snapshot sandbox.Snapshot) object {
	names := []string{}
	if snapshot.Name != "" {
		names = append(names, snapshot.Name)
	}
	return object{"snapshotID": snapshot.ID, "names": names}
}

func takeSnapshot(c *call) error {
	var in struct {
		Name   string
		Memory *bool
	}
	record, err := c.liveWith(&in)
	if err != nil {
		return err
	} else if isFalse(in.Memory) && record.State != sandbox.Stopped {
		return notServed("a snapshot has the sandbox's memory; for one of the files alone, first pause the sandbox without its memory")
	}
	snapshot, err := c.sandbox().TakeSnapshot(c.ctx, in.Name)
	return c.answer(http.StatusCreated, viewSnapshot(snapshot), err)
}

func listSnapshots(c *call) error {
	query, views := c.r.URL.Query(), []object{}
	limit, err := c.number("limit", defaultPage, 1, maxPage)
	of, _ := sandbox.ParseID(query.Get("sandboxID"))
	if err != nil || of == uuid.Nil && query.Get("sandboxID") != "" {
		return c.answer(http.StatusOK, views, err)
	}
	cursor, name := query.Get("nextToken"), query.Get("name")
	for more := true; more; more = cursor != "" && len(views) == 0 {
		var page []sandbox.Snapshot
		if page, cursor, err = c.workspace.Snapshots(c.ctx, of, cursor, int(limit)); err != nil {
			return err
		}
		for _, snapshot := range page {
			if name == "" || strings.EqualFold(name, snapshot.Name) {
				views = append(views, viewSnapshot(snapshot))
			}
		}
	}
	if cursor != "" {
		c.w.Header().Set(nextPageHeader, cursor)
	}
	return c.answer(http.StatusOK, views, nil)
}

func removeSnapshot(c *call) error {
	return c.done(c.workspace.RemoveSnapshot(c.ctx, c.r.PathValue("snapshot")))
}
