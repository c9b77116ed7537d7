package transition

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/budget"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
)

// retryDelay keeps a sleep that fails from freezing the guest over and over.
const retryDelay = 10 * time.Second

// PrepareSleep takes a sandbox out of use: it recalls the claims, and runs before_sleep until ctx ends. because is the
// reason given to the requests that are cut.
func PrepareSleep(ctx context.Context, t *instance.Turn, because string) {
	t.SleepBegan = t.Began
	t.RecallClaims(sandbox.Recall{Grace: InFlightGrace, Because: because})
	noteHookFailure(t, runHook(ctx, t, "before_sleep", t.Record().BeforeSleep))
}

// stayAsleep keeps the next daemon from resuming a sandbox that its user has since put to sleep.
func stayAsleep(t *instance.Turn) error {
	m := t.Manifest()
	if !m.ResumeOnStart {
		return nil
	}
	m.ResumeOnStart = false
	return t.Commit(m)
}

// asleep returns m in a state of sleep, with note as its last_error. A successful sleep thus clears last_error and a wake
// does not, so the run after a fault still shows the cause.
func asleep(m manifest.Manifest, state sandbox.State, note string) manifest.Manifest {
	m.Record.LastError = note
	return m.In(state)
}

// freeze pauses a running machine with everything that it has written on disk.
func freeze(t *instance.Turn) error {
	r := t.Run()
	if r.Paused() {
		return nil
	}
	ctx, cancel := r.Bind(t.Life)
	defer cancel()
	unthrottle(t)
	t.Relays.Link(ctx, r.Agent) // After a short run some may still be waiting for that, with output to deliver.
	t.RefreshLogs()
	if err := t.Call(ctx, r.Agent.Sync); err != nil {
		return err
	}
	r.Agent.CloseIdle()
	r.Freezes.Add(1)
	if err := t.Call(ctx, r.Pause); err != nil {
		return err
	}
	return r.Sync()
}

func (d *Driver) pause(t *instance.Turn) error {
	if err := freeze(t); err != nil {
		return d.undoSleep(t, sandbox.Paused, err)
	}
	t.Set(asleep(t.Manifest(), sandbox.Paused, ""), instance.NoSave)
	return nil
}

// Hibernate writes the guest's memory to disk and ends its machine. It leaves a guest that
// cannot be saved paused, and that is no error. With resumeOnStart, the next daemon or host wakes the sandbox.
func (d *Driver) Hibernate(t *instance.Turn, resumeOnStart bool) error {
	defer d.Pacer.Urgent()()
	m := asleep(t.Manifest(), sandbox.Hibernated, "")
	m.ResumeOnStart = resumeOnStart
	dropImage(t)
	returnFreeSpace(t, d.Runtime.Traits())
	err := writeImage(t, t.Dir, func() { m.Connections = t.Relays.Hold() })
	if err == nil {
		m.Image, err = memimage.Seal(t.Dir, t.Dir)
	}
	if err == nil {
		err = t.WriteAhead(m) // The machine is ended only once the manifest lists its image.
	}
	if err != nil {
		dropImage(t)
		t.Relays.Release()
		if why, ok := errors.AsType[machine.Unsavable](err); ok {
			pauseInstead(t, why)
			return nil
		}
		return d.undoSleep(t, sandbox.Hibernated, err)
	}
	_ = d.Release(t)        // The sandbox is safely asleep either way.
	t.Set(m, instance.Save) // The meter now has what the machine used.
	return nil
}

// MustHibernate is like Hibernate, but returns an error if the guest could only be paused.
func (d *Driver) MustHibernate(t *instance.Turn, resumeOnStart bool) error {
	err := d.Hibernate(t, resumeOnStart)
	if record := t.Record(); err == nil && record.State != sandbox.Hibernated {
		return sandbox.Errorf(sandbox.CodeSleepFailed, "the sandbox is %s", record.LastError)
	}
	return err
}

// writeImage freezes the machine, calls onFrozen, and writes the memory to dir. The image has yet to be synced and checksummed.
func writeImage(t *instance.Turn, dir string, onFrozen func()) error {
	r := t.Run()
	size := r.ImageSize()
	if err := budget.CheckSpace(dir, size); err != nil {
		return err
	}
	if err := freeze(t); err != nil {
		return err
	}
	onFrozen()
	if err := os.Mkdir(manifest.ImageDir(dir), 0o700); err != nil {
		return err
	}
	if err := t.CallDuringSnapshot(t.Life, size, func(ctx context.Context) error { return r.Snapshot(ctx, manifest.ImageDir(dir)) }); err != nil {
		r.MayBeSaving = true
		return err
	}
	return r.Sync() // Taking a snapshot can flush more of the guest's writes.
}

// pauseInstead leaves a frozen guest paused, because it cannot be hibernated. The reason stays on the record, so only the
// first such pause adds a sleep_failed event.
func pauseInstead(t *instance.Turn, why machine.Unsavable) {
	t.Delay(func(d *instance.Delays) { d.Unsavable = why })
	m := t.Manifest()
	was := m.Record
	if was.State != sandbox.Paused {
		m = m.In(sandbox.Paused)
	}
	if m.Record.LastError = "paused and not hibernated, because " + string(why); m.Record.LastError == was.LastError {
		t.Set(m, instance.NoSave)
		return
	}
	t.Log.Warn(m.Record.LastError)
	t.Set(m, instance.NoSave, instance.Event{Type: sandbox.EventSleepFailed, Detail: m.Record.LastError})
}

// undoSleep takes a sandbox back to where it was before a sleep that failed, and puts the cause on the record.
func (d *Driver) undoSleep(t *instance.Turn, goal sandbox.State, cause error) error {
	if t.Life.Err() != nil {
		return cause // A deletion is waiting.
	}
	m := t.Manifest()
	if m.Record.State == sandbox.Running {
		if err := thaw(t); err != nil {
			return d.fail(t, fmt.Errorf("it could not be %s, and did not resume: %w", goal, orCrash(t, errors.Join(cause, err))))
		}
		// This hook undoes what before_sleep did.
		defer noteHookFailure(t, runHook(t.Life, t, "after_wake", m.Record.AfterWake))
	}
	t.Delay(func(d *instance.Delays) { d.SleepAt = time.Now().Add(retryDelay) })
	m.Record.NoteFailedSleep(goal, cause)
	t.Log.Warn(m.Record.LastError)
	t.Set(m, instance.Save, instance.Event{Type: sandbox.EventSleepFailed, Detail: t.ForTenant(m.Record.LastError)})
	return sandbox.Errorf(sandbox.CodeSleepFailed, "the sandbox is %s", t.Record().LastError)
}
