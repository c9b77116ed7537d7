package transition

import (
	"errors"
	"fmt"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

const maxRestartDelay = 30 * time.Second

// stop lets the guest's processes end, then ends the machine. m is the manifest of that machine, and note becomes last_error.
func (d *Driver) stop(t *instance.Turn, m manifest.Manifest, note string) {
	m = asleep(m, sandbox.Stopped, note)
	if t.Run() != nil {
		// A guest that has begun to shut down starts no process again, so the next daemon must not take it over.
		_ = t.WriteAhead(m) // endMachine saves again, and logs a failure.
		t.Relays.PrepareClose()
		if err := shutDown(t); err != nil {
			t.Log.Warn("the guest did not shut down; ending it", "error", err)
		} else {
			returnFreeSpace(t, d.Runtime.Traits())
		}
	}
	d.endMachine(t, m)
}

// shutDown has the guest end its processes and flush its writes. Its services choose how long they take, so they stay within its rates.
func shutDown(t *instance.Turn) error {
	r := t.Run()
	ctx, cancel := r.Bind(t.Life)
	defer cancel()
	err := errors.Join(thaw(t), t.Call(ctx, r.Agent.Shutdown))
	if err == nil {
		t.RefreshLogs()
	} else if r.Rates != nil && *r.Rates != (sandbox.Rates{}) {
		return errors.Join(err, freeze(t)) // The limits may be all that has kept it from flushing.
	}
	return err
}

// endMachine drops whatever memory the sandbox has, and makes m its state.
func (d *Driver) endMachine(t *instance.Turn, m manifest.Manifest) {
	t.Relays.Close()
	_ = d.Release(t)
	dropImage(t) // With the image gone, an older manifest on disk also leads to a boot.
	t.Set(m, instance.Save)
}

// DropDamagedImage stops a hibernated sandbox whose memory image has been found damaged, so that no guest starts from it.
func (d *Driver) DropDamagedImage(t *instance.Turn, damage error) {
	resume := t.Manifest().ResumeOnStart
	defer func(cause instance.Cause) { t.Cause = cause }(t.Cause) // A wake may go on.
	t.Because(sandbox.ByFailure, "")
	m := asleep(t.Manifest(), sandbox.Stopped, fmt.Sprintf("stopped with its disk kept, because its memory image could not be read: %v", damage))
	m.ResumeOnStart = resume
	t.Log.Warn(m.Record.LastError)
	d.endMachine(t, m)
}

// StopUnasked stops a sandbox whose user did not ask for that. With resume it is started again as soon as it can be.
func (d *Driver) StopUnasked(t *instance.Turn, resume bool, note string) {
	d.stop(t, t.Manifest(), note)
	if m := t.Manifest(); resume {
		m.ResumeOnStart = true
		t.Set(m, instance.Save)
	}
}

// stopHibernated restores the guest for as long as its processes take to save their work and end. No hook runs, just as
// none runs when a paused sandbox is stopped.
func (d *Driver) stopHibernated(t *instance.Turn) error {
	if d.reserveMemory(t) != nil {
		d.Budget.Force(&t.Memory, t.Record().MemoryMB) // A full host must not refuse a stop, which needs the memory for only seconds.
	}
	err := d.prepareStart(t)
	m := t.Manifest()
	if err == nil && m.Image == nil {
		return nil // Its archived image was damaged, so it is stopped already.
	} else if err == nil {
		if m, err = d.restore(t, m); err == nil {
			d.stop(t, m, "")
			return nil
		} else if t.Life.Err() == nil && !imageIsStillGood(err) {
			d.endMachine(t, asleep(m, sandbox.Stopped, fmt.Sprintf("stopped with no signal to its processes, because the memory image could not be restored: %v", err)))
			return nil
		}
	}
	if problem := sandbox.ProblemFor(err, ""); problem.Retryable && problem.Code != sandbox.CodeMoving {
		return sandbox.Errorf(problem.Code, "a stop wakes the sandbox to signal its processes, unless discard_memory is set: %s", problem.Detail)
	}
	return err
}

// cutPower stops the sandbox with no signal to its processes. What they have written to files is kept.
func (d *Driver) cutPower(t *instance.Turn) {
	t.RecallClaims(sandbox.Recall{Grace: InFlightGrace, Because: "the sandbox was asked to stop"})
	if t.Run() != nil {
		if err := freeze(t); err != nil {
			t.Log.Warn("the guest did not flush its writes; ending it", "error", err)
		}
	}
	t.Cause.Detail = "its memory was discarded"
	d.endMachine(t, asleep(t.Manifest(), sandbox.Stopped, ""))
}

func (d *Driver) restart(t *instance.Turn) error {
	t.Cause.Detail = "restart"
	d.stop(t, t.Manifest(), "")
	err := d.Wake(t)
	if problem := sandbox.ProblemFor(err, ""); err != nil && problem.Retryable {
		// The stop has had its effect, so the error must not be a retryable one.
		return sandbox.Errorf(sandbox.CodeInterrupted, "the sandbox was stopped, and did not start again; resume it: %s", problem.Detail)
	}
	return err
}

// fail ends the machine, keeps the disk, and returns the error for the caller. Failures in a row delay the next start.
func (d *Driver) fail(t *instance.Turn, cause error) error {
	why := t.ForTenant(cause.Error())
	t.Cause.Reason, t.Cause.Detail = sandbox.ByFailure, why
	t.RecallClaims(sandbox.Recall{Because: "the sandbox failed: " + why})
	t.Relays.Close()
	_ = d.Release(t)
	var delay time.Duration
	if t.Failures > 0 {
		delay = min(time.Second<<min(t.Failures-1, 8), maxRestartDelay)
	}
	t.Failures++
	t.Delay(func(d *instance.Delays) { d.StartAt = time.Now().Add(delay) })
	was, m := t.Record(), asleep(t.Manifest(), sandbox.Failed, why)
	m.ResumeOnStart = was.NeverSleeps() && was.State != sandbox.Creating && was.State != sandbox.Paused
	t.Log.Error("sandbox failed", "error", cause)
	t.Set(m, instance.Save)
	dropImage(t)
	return sandbox.Errorf(sandbox.CodeFailed, "the sandbox failed: %s", why)
}
