package egress

import "time"

// bucket is a token bucket. It starts with burst tokens, and regains one in each interval.
type bucket struct {
	burst    int
	interval time.Duration
	fullAt   time.Time
}

// take takes a token, if there is one.
func (b *bucket) take() bool {
	owed := max(time.Until(b.fullAt), 0) + b.interval
	if owed > time.Duration(b.burst)*b.interval {
		return false
	}
	b.fullAt = time.Now().Add(owed)
	return true
}
