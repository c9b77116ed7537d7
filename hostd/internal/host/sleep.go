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
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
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
func (b *box) act(ctx context.Context, act hostapi.Act) error {
	from := b.record().State
	to, err := from.After(act.Action)
	switch {
	case err != nil:
		return err
	case to == from && act.Action != sandbox.Restart:
		return b.stayAsleep()
	case act.Action == sandbox.Resume:
		return b.wake(ctx)
	case act.DiscardMemory:
		b.recall(sandbox.Recall{Grace: inFlightGrace, Because: "the sandbox was asked to stop"})
		b.cutPower(ctx)
		return nil
	}
	b.retire(ctx, "the sandbox was asked to "+string(act.Action))
	if from == sandbox.Running {
		b.failures = 0 // This run has ended well, however short it was.
	}
	switch {
	case act.Action == sandbox.Pause:
		return b.pause(ctx)
	case act.Action == sandbox.Hibernate:
		return b.hibernate(ctx, false)
	case act.Action == sandbox.Restart:
		return b.restart(ctx)
	case from == sandbox.Hibernated:
		return b.stopHibernated(ctx)
	}
	b.stop(ctx, b.manifest(), "")
	return nil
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

// hibernate leaves a guest that cannot be saved paused, and that is no error.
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
		if why, ok := errors.AsType[machine.Unsavable](err); ok {
			b.pauseInstead(why)
			return nil
		}
		return b.stayAwake(ctx, "hibernated", err)
	}
	_ = b.release() // Logged there. The sandbox is safely asleep either way.
	b.settle(m)     // The meter now has what the machine used.
	return nil
}

// pauseInstead keeps a frozen guest in memory. Its reason stays on the record, so only the first such pause has it in an event.
func (b *box) pauseInstead(why machine.Unsavable) {
	b.mu.Lock()
	b.dialledEarly, b.unsavable = false, why
	b.mu.Unlock()
	m := b.manifest()
	was := m.Record
	if was.State != sandbox.Paused {
		m = enter(m, sandbox.Paused)
	}
	if m.Record.LastError = "paused and not hibernated, because " + string(why); m.Record.LastError == was.LastError {
		b.publish(m)
		return
	}
	b.log.Warn(m.Record.LastError)
	b.publishAs(m, sandbox.EventSleepFailed, m.Record.LastError)
}

// hibernateFully is hibernate for a caller to whom a pause is of no use.
func (b *box) hibernateFully(ctx context.Context, resumeOnStart bool) error {
	err := b.hibernate(ctx, resumeOnStart)
	if record := b.record(); err == nil && record.State != sandbox.Hibernated {
		return sandbox.Errorf(sandbox.CodeSleepFailed, "the sandbox is %s", record.LastError)
	}
	return err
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
