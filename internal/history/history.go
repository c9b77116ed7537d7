// Package history joins the parts of a sandbox's events, of which Redis has the latest and its host the earlier ones.
package history

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Length is how many of a sandbox's events its host keeps.
const Length = 1000

// Compare orders two events' IDs, which are those of a Redis stream. The empty ID comes before all others.
func Compare(a, b string) int {
	parse := func(id string) (milliseconds, sequence uint64) {
		first, second, _ := strings.Cut(id, "-")
		milliseconds, _ = strconv.ParseUint(first, 10, 64)
		sequence, _ = strconv.ParseUint(second, 10, 64)
		return milliseconds, sequence
	}
	aTime, aSequence := parse(a)
	bTime, bSequence := parse(b)
	return cmp.Or(cmp.Compare(aTime, bTime), cmp.Compare(aSequence, bSequence))
}

// Merge returns the events of all the parts in order, each once.
func Merge(parts ...[]sandbox.Event) []sandbox.Event {
	all := slices.Concat(parts...)
	slices.SortFunc(all, func(a, b sandbox.Event) int { return Compare(a.ID, b.ID) })
	return slices.CompactFunc(all, func(a, b sandbox.Event) bool { return a.ID == b.ID })
}

// Page returns up to limit of the events, which are in order, after the one with this ID.
func Page(events []sandbox.Event, after string, limit int) []sandbox.Event {
	for len(events) > 0 && Compare(events[0].ID, after) <= 0 {
		events = events[1:]
	}
	return events[:min(limit, len(events))]
}
