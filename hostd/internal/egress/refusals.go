package egress

import (
	"fmt"
	"maps"
	"strings"
	"time"
)

const (
	// This many refusals are reported at once, and then one more in each interval.
	refusalBurst, refusalInterval = 20, time.Minute
	// repeatAfter is how long a name is not reported again. An app that keeps trying one name then leaves room for the others.
	repeatAfter = 10 * time.Minute
)

// refusals reports a guest's refused lookups at a bounded rate.
type refusals struct {
	report   func(detail string) // nil if nobody listens
	rate     bucket
	reported map[string]time.Time
	// dropped counts the refusals that were over the rate since the last report.
	dropped int
}

func newRefusals(report func(detail string)) refusals {
	return refusals{report: report, rate: bucket{burst: refusalBurst, interval: refusalInterval}, reported: map[string]time.Time{}}
}

// note reports one refusal. asked is a name as the dns package unpacks it, which escapes quotes and every byte that is not
// printable ASCII. Its letter case is kept, so that a secret in it can still be found and hidden.
func (r *refusals) note(asked, why string) {
	name := plain(asked)
	if r.report == nil || time.Since(r.reported[name]) < repeatAfter {
		return
	}
	if !r.rate.take() {
		r.dropped++
		return
	}
	maps.DeleteFunc(r.reported, func(_ string, at time.Time) bool { return time.Since(at) >= repeatAfter })
	r.reported[name] = time.Now()
	detail := fmt.Sprintf(`"%s" was refused: %s`, strings.TrimSuffix(asked, "."), why)
	if r.dropped > 0 {
		detail += fmt.Sprintf(" (%d earlier refusals have no event)", r.dropped)
	}
	r.dropped = 0
	r.report(detail)
}
