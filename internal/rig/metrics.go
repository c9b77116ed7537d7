package rig

import (
	"net/http"
	"strconv"
	"strings"
)

// Metric returns the sum of the series in a Prometheus answer that begin with the given text, such as a name and its first labels.
func (r Reply) Metric(start string) (sum float64) {
	r.t.Helper()
	found := false
	for line := range strings.Lines(r.Want(http.StatusOK).Body) {
		if rest, ok := strings.CutPrefix(line, start); ok && (strings.Contains(start, "{") || rest[0] == ' ' || rest[0] == '{') {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			Must(r.t, err)
			sum, found = sum+value, true
		}
	}
	if !found {
		r.t.Fatalf("no series begins with %s", start)
	}
	return sum
}
