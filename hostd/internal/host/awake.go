package host

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// cpuPeriod is under the shortest idle timeout.
const cpuPeriod = 500 * time.Millisecond

// askPatience outlasts the turns that others take to ask the same.
const askPatience = 250 * time.Millisecond

// watchCPU counts a busy guest's work as activity, for as long as r lives. Without busy_cpu it sets no timer.
func (b *box) watchCPU(r *run) {
	for {
		var sampled <-chan time.Time
		var before float64
		record, began := b.record(), time.Now()
		if record.BusyCPU > 0 {
			sampled, before = time.After(cpuPeriod), r.Usage().CPUSeconds
		}
		select {
		case <-sampled:
			if cores := (r.Usage().CPUSeconds - before) / time.Since(began).Seconds(); cores >= record.BusyCPU && len(b.turn) == 0 {
				b.touch(fmt.Sprintf("CPU use of %.2f cores", cores))
			}
		case <-r.changed:
		case <-r.life.Done():
			return
		}
	}
}

// askEdges brings the sandbox's activity up to date, and returns what is in flight. It does not wait out a transition.
func (b *box) askEdges() (inFlight sandbox.Activity) {
	select {
	case b.turn <- struct{}{}:
		defer b.endTurn()
	case <-time.After(askPatience):
		return inFlight
	}
	var mu sync.Mutex
	b.eachClaim(func(c *claim) {
		if activity := c.ask(hostapi.Notice{Explain: true}, 0).Activity; activity != nil && activity.Request != "" {
			b.touchAt(time.Now().Add(-activity.Idle), activity.Request)
			mu.Lock()
			defer mu.Unlock()
			if activity.InFlight > 0 {
				inFlight.InFlight, inFlight.Request = inFlight.InFlight+activity.InFlight, activity.Request
			}
		}
	})
	return inFlight
}

// obstacles lists what keeps the sandbox from sleeping now.
func (b *box) obstacles() (all []sandbox.Obstacle) {
	edges := b.askEdges()
	b.mu.Lock()
	defer b.mu.Unlock()
	record := b.man.Record
	add := func(holds bool, reason string, until time.Time, detail string) {
		if obstacle := (sandbox.Obstacle{Reason: reason, Detail: detail}); holds && !passed(until) && record.State == sandbox.Running {
			if !until.IsZero() {
				obstacle.Until = new(until.UTC())
			}
			all = append(all, obstacle)
		}
	}
	sleeps := record.Persistent && record.IdleTimeoutSeconds > 0
	add(!record.Persistent, "not_persistent", time.Time{}, "only a persistent sandbox sleeps by itself")
	add(record.Persistent && !sleeps, "no_idle_timeout", time.Time{}, "idle_timeout_seconds is 0")
	add(!record.AwakeUntil.IsZero(), "keep_awake", record.AwakeUntil, "keep_awake_seconds has not run out")
	add(edges.InFlight > 0, "requests_in_flight", time.Time{}, fmt.Sprintf("%d in flight, among them %s", edges.InFlight, edges.Request))
	add(b.waiters > 0, "requests_in_flight", time.Time{}, fmt.Sprintf("%d waiting for the end of a command", b.waiters))
	add(sleeps && edges.InFlight+b.waiters == 0, "recent_activity", b.activeAt.Add(time.Duration(record.IdleTimeoutSeconds)*time.Second), cmp.Or(b.activeFor, "the start of its host daemon"))
	add(!b.sleepAfter.IsZero(), "sleep_failed", b.sleepAfter, record.LastError)
	return all
}
