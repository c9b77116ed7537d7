package transition

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/internal/retry"
)

const (
	runtimePeriod = 30 * time.Second
	agentPeriod   = 5 * time.Second
	maxMisses     = 3
	// A machine that lasts for steadyRun clears the count of failures.
	steadyRun = time.Minute
	// meterPeriod is how often a machine's meter is saved, and so the most running time that a power cut leaves uncounted.
	meterPeriod = time.Minute
	// cpuPeriod is how often CPU use is sampled for busy_cpu. It is under the shortest idle timeout.
	cpuPeriod = 500 * time.Millisecond
)

// supervise makes m the sandbox's machine, and watches it until it ends or is detached. The sandbox fails if m
// ends by itself or stops answering.
func (d *Driver) supervise(t *instance.Turn, m machine.Machine, secret string) *instance.Run {
	i, r, began := t.Instance, t.BeginRun(m, secret), time.Now()
	failWith := func(cause error) {
		if r.Life.Err() != nil {
			return
		}
		r.Abort(cause) // This frees a transition that is waiting on the guest.
		_, _ = i.InTurn(context.Background(), func(t *instance.Turn) error {
			if t.Run() != r {
				return nil
			}
			if time.Since(began) > steadyRun {
				t.Failures = 0
			}
			return d.fail(t, cause)
		})
	}
	askAgent := func(ctx context.Context) error {
		defer noteCrashes(ctx, i, r)
		return i.CollectLogs(ctx, r)
	}
	workers := &i.Registry.Workers
	workers.Go(func() { failWith(fmt.Errorf("it crashed: %w", m.Wait())) })
	workers.Go(func() { failWith(probe(i, r, "agent", agentPeriod, askAgent)) })
	workers.Go(func() { failWith(probe(i, r, "runtime", runtimePeriod, r.Ping)) })
	workers.Go(func() { saveMeter(i, r) })
	workers.Go(func() { watchCPU(i, r) })
	return r
}

// orCrash returns why the machine has ended, or else err. A call to a dying machine fails before supervise learns the cause.
func orCrash(t *instance.Turn, err error) error {
	r := t.Run()
	ctx, cancel := context.WithTimeout(r.Life, t.Registry.CallTimeout/30)
	defer cancel()
	if r.Ping(ctx) != nil {
		<-ctx.Done()
	}
	return cmp.Or(context.Cause(r.Life), err)
}

// probe returns when its subject has missed too many probes in a row, or the machine has been let go.
func probe(i *instance.Instance, r *instance.Run, subject string, period time.Duration, ping func(context.Context) error) error {
	ticks := time.Tick(period)
	for misses := 0; ; {
		select {
		case <-ticks:
		case <-r.Life.Done():
			return r.Life.Err()
		}
		freezes := r.Freezes.Load()
		if i.Record().State != sandbox.Running || r.Paused() {
			continue
		}
		ctx, cancel := context.WithTimeout(r.Life, i.Registry.CallTimeout/6)
		err := ping(ctx)
		cancel()
		// A guest that was frozen meanwhile had no chance to answer.
		if err == nil || r.Paused() || r.Freezes.Load() != freezes {
			misses = 0
		} else if misses++; misses == maxMisses {
			return fmt.Errorf("its %s missed %d probes in a row: %w", subject, maxMisses, err)
		}
	}
}

func saveMeter(i *instance.Instance, r *instance.Run) {
	for retry.Pause(r.Life, meterPeriod) {
		_, _ = i.InTurn(r.Life, func(t *instance.Turn) error {
			if t.Run() == r {
				t.Set(t.Manifest(), instance.Save)
			}
			return nil
		})
	}
}

// watchCPU counts a busy guest's work as activity. Without busy_cpu it sets no timer.
func watchCPU(i *instance.Instance, r *instance.Run) {
	for {
		var sampled <-chan time.Time
		var before float64
		threshold, began := i.Record().BusyCPU, time.Now()
		if threshold > 0 {
			sampled, before = time.After(cpuPeriod), r.Usage().CPUSeconds
		}
		select {
		case <-sampled:
			if cores := (r.Usage().CPUSeconds - before) / time.Since(began).Seconds(); cores >= threshold && !i.Busy() {
				i.Activity.Note(fmt.Sprintf("CPU use of %.2f cores", cores))
			}
		case <-r.SettingsChanged:
		case <-r.Life.Done():
			return
		}
	}
}
