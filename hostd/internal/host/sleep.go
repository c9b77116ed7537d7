package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/durable"
)

const (
	// inFlightGrace is how long an explicit sleep waits for requests in flight.
	inFlightGrace = 2 * time.Second
	// sleepBackoff keeps a sleep that fails from freezing the guest over and over.
	sleepBackoff = 10 * time.Second
	// diskReserve is the free space that a memory image or a copy must leave. Sandbox
	// disks are sparse, and writes to them fail once the host's disk is full.
	diskReserve = 64 << 20
)

// act makes a transition other than deletion. It runs in a turn.
func (b *box) act(ctx context.Context, action sandbox.Action) error {
	from := b.record().State
	to, err := from.After(action)
	if err != nil {
		return err
	}
	if to == from && action != sandbox.Restart {
		return b.stayAsleep()
	}
	if action == sandbox.Resume {
		return b.wake(ctx)
	}
	b.retire(ctx, "the sandbox was asked to "+string(action))
	switch action {
	case sandbox.Pause:
		return b.pause(ctx)
	case sandbox.Hibernate:
		return b.hibernate(ctx, false)
	case sandbox.Restart:
		b.cause.detail = "restart"
		return errors.Join(b.stop(ctx, ""), b.wake(ctx))
	default:
		return b.stop(ctx, "")
	}
}

// stayAsleep keeps the next start from resuming a sandbox that its user has since put to sleep.
func (b *box) stayAsleep() error {
	m := b.manifest()
	if !m.ResumeOnStart {
		return nil
	}
	m.ResumeOnStart = false
	return b.commit(m)
}

// asleep returns m after a sleep that went well. That, and not the wake, is
// what clears last_error, so that the run after a fault still shows its cause.
func asleep(m manifest.Manifest, state sandbox.State) manifest.Manifest {
	m.Record.LastError = ""
	return enter(m, state)
}

// freeze pauses a running machine with everything that it has written on disk.
func (b *box) freeze(ctx context.Context, r *run) error {
	if r.Paused() {
		return nil
	}
	ctx, cancel := r.bind(ctx)
	defer cancel()
	b.freshenLogs()
	if err := b.call(ctx, r.agent.Sync); err != nil {
		return err
	}
	r.agent.CloseIdle()
	r.freezes.Add(1)
	if err := b.call(ctx, r.Pause); err != nil {
		return err
	}
	return r.Sync()
}

func (b *box) pause(ctx context.Context) error {
	if err := b.freeze(ctx, b.current()); err != nil {
		return b.stayAwake(ctx, "paused", err)
	}
	b.mu.Lock()
	b.dialledEarly = false
	b.mu.Unlock()
	b.publish(asleep(b.manifest(), sandbox.Paused))
	return nil
}

func (b *box) hibernate(ctx context.Context, resumeOnStart bool) error {
	m := asleep(b.manifest(), sandbox.Hibernated)
	m.ResumeOnStart = resumeOnStart
	b.dropImage()
	err := b.writeImage(ctx, b.current(), b.dir)
	if err == nil {
		m.Image, err = manifest.SealImage(b.dir)
	}
	if err == nil {
		// The machine is ended only once the manifest vouches for its image.
		err = b.save(m)
	}
	if err != nil {
		b.dropImage()
		return b.stayAwake(ctx, "hibernated", err)
	}
	_ = b.release() // Logged there. The sandbox is safely asleep either way.
	b.settle(m)     // The meter now has what the machine used.
	return nil
}

func checkSpace(dir string, bytes int64) error {
	free, err := disk.Free(dir)
	if need := bytes + diskReserve; err == nil && free < need {
		return fmt.Errorf("no space left on the host's disk: %d MB is free and about %d MB is needed", free>>20, need>>20)
	}
	return err
}

// writeImage freezes the machine, and writes its memory to dir. The image has yet to be sealed.
func (b *box) writeImage(ctx context.Context, r *run, dir string) error {
	if err := checkSpace(dir, r.ImageSize()); err != nil {
		return err
	}
	if err := b.freeze(ctx, r); err != nil {
		return err
	}
	if err := os.Mkdir(manifest.ImageDir(dir), 0o700); err != nil {
		return err
	}
	if err := b.call(ctx, func(ctx context.Context) error { return r.Snapshot(ctx, manifest.ImageDir(dir)) }); err != nil {
		return err
	}
	// Taking a snapshot can flush more of the guest's writes.
	return r.Sync()
}

// stayAwake undoes a sleep that failed, and puts the cause on the record.
func (b *box) stayAwake(ctx context.Context, goal string, cause error) error {
	if ctx.Err() != nil {
		return cause // A deletion is waiting.
	}
	m := b.manifest()
	if m.Record.State == sandbox.Running {
		if err := b.call(ctx, b.current().Resume); err != nil {
			return b.fail(fmt.Errorf("it could not be %s, and did not resume: %w", goal, errors.Join(cause, err)))
		}
		// It undoes what before_sleep did.
		defer b.tellOfHook(b.runHook(ctx, "after_wake", m.Record.AfterWake))
	}
	b.mu.Lock()
	b.sleepAfter = time.Now().Add(sleepBackoff)
	b.mu.Unlock()
	m.Record.LastError = fmt.Sprintf("still %s, because it could not be %s: %v", m.Record.State, goal, cause)
	b.log.Warn(m.Record.LastError)
	_ = b.save(m) // Only last_error would be forgotten.
	b.publishAs(m, sandbox.EventSleepFailed, m.Record.LastError)
	return sandbox.Errorf(sandbox.CodeSleepFailed, "the sandbox is %s", m.Record.LastError)
}

// stop lets the guest's processes end, then ends the machine. note becomes last_error.
func (b *box) stop(ctx context.Context, note string) error {
	m := asleep(b.manifest(), sandbox.Stopped)
	m.Record.LastError = note
	if r := b.current(); r != nil {
		// A guest that has begun to shut down starts no process again, so the next daemon must not adopt it.
		_ = b.save(m) // settle saves again, and logs a failure.
		b.warnRelays()
		ctx, cancel := r.bind(ctx)
		defer cancel()
		if err := errors.Join(b.call(ctx, r.Resume), b.call(ctx, r.agent.Shutdown)); err != nil {
			b.log.Warn("the guest did not shut down; ending it", "error", err)
		} else {
			b.freshenLogs()
		}
	}
	b.closeRelays()
	_ = b.release() // Logged there.
	// With the image gone, an older manifest on disk also leads to a boot.
	b.dropImage()
	b.settle(m)
	return nil
}

// deleteNow goes ahead of every transition that is waiting, and cuts short the one in progress.
func (b *box) deleteNow(ctx context.Context, reason sandbox.DeletedReason) (sandbox.Report, error) {
	b.doom()
	select {
	case b.turn <- struct{}{}:
	case <-ctx.Done():
		return sandbox.Report{}, ctx.Err()
	}
	if b.departed.Load() {
		b.endTurn()
		return sandbox.Report{}, moved()
	}
	b.requestID = hostapi.RequestID(ctx)
	b.because(sandbox.Reason(reason), "")
	err := b.delete(reason)
	b.endTurn()
	report := b.report()
	report.Forks = b.host.deleteForks(b.host.forksOf(b.id), sandbox.DeletedWithParent)
	return report, err
}

// delete runs in a turn, and can be repeated until it succeeds.
func (b *box) delete(reason sandbox.DeletedReason) error {
	b.doom()
	b.recall(sandbox.Recall{Because: "the sandbox was deleted"})
	b.bequeathActivity()
	b.closeRelays()
	m := b.manifest()
	if m.Record.State != sandbox.Deleted {
		m = enter(m, sandbox.Deleted)
		m.Record.DeletedReason, m.Env, m.Secret, m.Agent = reason, nil, "", ""
	}
	// The tombstone is written before the disk goes, so that a crash cannot leave a
	// sandbox without one. On a full disk it can be written only once the rest is gone.
	tombstone, saved := b.next(m), make(chan error)
	go func() {
		err := errors.Join(durable.MkdirAll(b.dir, 0o700), b.write(tombstone))
		if err == nil {
			// Its blocks are then freed by the unmount, while the network is still being removed.
			_ = os.Remove(disk.Path(b.dir)) // Strip tries again.
		}
		saved <- err
	}()
	err := b.release()
	saveErr := <-saved
	b.logs.mu.Lock()
	err = errors.Join(err, manifest.Strip(b.dir))
	b.logs.mu.Unlock()
	if saveErr != nil {
		err = errors.Join(err, b.save(m))
	}
	b.touch("")
	b.publish(m)
	return err
}
