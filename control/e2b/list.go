package e2b

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	nextPageHeader       = "X-Next-Token"
	defaultPage, maxPage = 100, 500
)

// listFilter is the part of a list's query that Rouse's index does not serve.
type listFilter struct {
	states       []string
	template     string
	startedAfter time.Time
	newestFirst  bool
	// after is the position of the last sandbox of the previous page.
	after string
}

func parseListFilter(query url.Values) (f listFilter, err error) {
	f.after, f.states = query.Get("nextToken"), strings.Fields(strings.ReplaceAll(strings.Join(query["state"], ","), ",", " "))
	if slices.ContainsFunc(f.states, func(state string) bool { return state != "running" && state != "paused" }) {
		return f, sandbox.Invalid("state", "must be running, paused or both")
	}
	if f.newestFirst = query.Get("order") != "asc"; !slices.Contains([]string{"", "asc", "desc"}, query.Get("order")) {
		return f, sandbox.Invalid("order", "must be asc or desc")
	}
	if f.template = query.Get("template"); f.template != "" {
		f.template = templateOf(f.template)
	}
	if text := query.Get("startedAfter"); text != "" {
		if f.startedAfter, err = time.Parse(time.RFC3339, text); err != nil {
			return f, sandbox.Invalid("startedAfter", "must be a time such as 2030-01-31T12:00:00Z, not %.40q", text)
		}
	}
	return f, nil
}

func (f listFilter) selects(record *sandbox.Record) bool {
	return record.State != sandbox.Creating && (len(f.states) == 0 || slices.Contains(f.states, stateOf(record))) &&
		(f.template == "" || f.template == record.Template) && !record.CreatedAt.Before(f.startedAfter) &&
		(f.after == "" || f.newestFirst && positionOf(record) < f.after || !f.newestFirst && positionOf(record) > f.after)
}

// positionOf returns text that sorts as the index does.
func positionOf(record *sandbox.Record) string {
	return fmt.Sprintf("%016x%s", record.CreatedAt.UnixMicro(), record.ID)
}

// parseMetadata reads a query string whose keys and values were escaped once more.
func parseMetadata(text string) (map[string]string, error) {
	pairs, err := url.ParseQuery(text)
	metadata := map[string]string{}
	for escaped := range pairs {
		key, keyErr := url.PathUnescape(escaped)
		value, valueErr := url.PathUnescape(pairs.Get(escaped))
		metadata[key], err = value, cmp.Or(err, keyErr, valueErr)
	}
	if err != nil || len(metadata) > sandbox.MaxMetadataPairs {
		return nil, sandbox.Invalid("metadata", "must be a query string of up to %d pairs", sandbox.MaxMetadataPairs)
	}
	return metadata, nil
}

// list reads the index from its oldest end, so a page of the newest sandboxes has to pass all that have the metadata.
func list(c *call) error {
	filter, filterErr := parseListFilter(c.r.URL.Query())
	metadata, metadataErr := parseMetadata(c.r.URL.Query().Get("metadata"))
	limit, err := c.number("limit", defaultPage, 1, maxPage)
	if err = cmp.Or(filterErr, metadataErr, err); err != nil {
		return err
	}
	var found []sandbox.Record
	wanted := int(limit) + 1 // One more shows that there is a next page.
	for query, more := (control.Query{Metadata: metadata, Limit: maxPage}), true; more; more = query.Cursor != "" && (filter.newestFirst || len(found) < wanted) {
		var page []sandbox.Record
		if page, query.Cursor, err = c.workspace.List(c.ctx, query); err != nil {
			return err
		}
		found = append(found, slices.DeleteFunc(page, func(record sandbox.Record) bool { return !filter.selects(&record) })...)
		if filter.newestFirst {
			found = found[max(0, len(found)-wanted):]
		}
	}
	if filter.newestFirst {
		slices.Reverse(found)
	}
	if len(found) >= wanted {
		found = found[:limit]
		c.w.Header().Set(nextPageHeader, positionOf(&found[limit-1]))
	}
	views := []object{}
	for _, record := range found {
		views = append(views, viewDetail(&record))
	}
	return c.answer(http.StatusOK, views, nil)
}
