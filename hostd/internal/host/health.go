package host

import (
	"context"
	"fmt"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
)

const (
	runtimePeriod = 30 * time.Second
	agentPeriod   = 5 * time.Second
	maxMisses     = 3
	// A machine that lasts this long clears the count of failures.
	steadyRun = time.Minute
)

// adopt makes m the sandbox's machine, and marks the sandbox failed if m ends on its own or stops answering.
func (b *box) adopt(m machine.Machine, secret string) *run {
	r := newRun(m, secret)
	b.mu.Lock()
	b.run = r
	b.mu.Unlock()
	began := time.Now()
	watch := func(until func() error) {
		cause := until()
		if r.life.Err() != nil {
			return
		}
		r.end(cause) // Frees a transition that is waiting on the guest.
		_, _ = b.inTurn(context.Background(), func(context.Context) error {
			if b.current() != r {
				return nil
			}
			if time.Since(began) > steadyRun {
				b.failures = 0
			}
			return b.fail(cause)
		})
	}
	b.host.watchers.Go(func() { watch(func() error { return fmt.Errorf("it crashed: %w", m.Wait()) }) })
	collect := func(ctx context.Context) error { return b.collectLogs(ctx, r) }
	b.host.watchers.Go(func() { watch(func() error { return b.probe(r, "agent", agentPeriod, collect) }) })
	b.host.watchers.Go(func() { b.keepMeter(r) })
	b.host.watchers.Go(func() { b.watchCPU(r) })
	b.host.watchers.Go(func() { watch(func() error { return b.probe(r, "runtime", runtimePeriod, r.Ping) }) })
	return r
}

// probe returns when its subject has missed too many probes in a row, or the machine has been let go.
func (b *box) probe(r *run, subject string, period time.Duration, ping func(context.Context) error) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for misses := 0; ; {
		select {
		case <-ticker.C:
		case <-r.life.Done():
			return r.life.Err()
		}
		freezes := r.freezes.Load()
		if b.record().State != sandbox.Running || r.Paused() {
			continue
		}
		ctx, cancel := context.WithTimeout(r.life, b.host.CallTimeout/6)
		err := ping(ctx)
		cancel()
		// A guest that was frozen meanwhile had no chance to answer.
		if err == nil || r.Paused() || r.freezes.Load() != freezes {
			misses = 0
		} else if misses++; misses == maxMisses {
			return fmt.Errorf("its %s missed %d probes in a row: %w", subject, maxMisses, err)
		}
	}
}

// mend has the runtime check its hold on the host, until ctx ends.
func (h *Host) mend(ctx context.Context) {
	ticker := time.NewTicker(runtimePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if err := h.Runtime.Mend(); err != nil {
			h.Log.Error("the host is not as the runtime needs it", "error", err)
		}
	}
}
