package transition

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/pace"
	"github.com/rouse-proxy/rouse/hostd/internal/host/relays"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/chunks"
	"github.com/rouse-proxy/rouse/internal/retry"
)

// Wake brings the sandbox to running from any state.
func (d *Driver) Wake(t *instance.Turn) error {
	began, from := time.Now(), t.Record().State
	if from == sandbox.Running {
		return nil
	}
	bringUp := d.start
	if from == sandbox.Paused {
		bringUp = d.unpause
	}
	m, err := bringUp(t)
	if err != nil {
		return err
	}
	var hookFailure string
	ready := time.Now()
	if from != sandbox.Creating || t.CopiesASleeper {
		hookFailure = runHook(t.Life, t, "after_wake", m.Record.AfterWake)
	}
	if from != sandbox.Creating {
		m.Record.LastWake = &sandbox.Wake{
			At: time.Now().UTC(), From: from, Reason: t.Cause.Reason, RuntimeMS: sandbox.Milliseconds(t.RuntimeTook),
			GuestMS: sandbox.Milliseconds(ready.Sub(began) - t.RuntimeTook), HookMS: sandbox.Milliseconds(time.Since(ready)), DurationMS: sandbox.Milliseconds(time.Since(began)),
		}
		if t.Cause.Reason == sandbox.ByTraffic {
			m.Record.LastWake.Request = t.Cause.Detail
		}
	}
	t.Activity.Note("its start")
	t.Set(m.In(sandbox.Running), instance.NoSave)
	noteHookFailure(t, hookFailure)
	linkRelays(t)
	return nil
}

// linkRelays joins the relays to a machine that has woken, so that the app can speak first. If there are many, those
// with nothing to deliver wait, and do not delay the answer that the wake was for.
func linkRelays(t *instance.Turn) {
	const few, headStart = 4, 30 * time.Millisecond
	i, run := t.Instance, t.Run()
	all := slices.DeleteFunc(t.Relays.All(), func(r *relays.Relay) bool { linked, _, _ := r.End.State(); return linked })
	for _, r := range all {
		if _, pending, _ := r.End.State(); pending || len(all) <= few {
			r.Link(t.Life, run.Agent)
		}
	}
	if len(all) <= few {
		return
	}
	i.Registry.Workers.Go(func() {
		retry.Pause(run.Life, headStart)
		for _, r := range all {
			// Each link takes the turn, because linking to a frozen guest would close the relay.
			_, _ = i.InTurn(run.Life, func(t *instance.Turn) error {
				if t.Run() == run && t.Record().State == sandbox.Running {
					r.Link(t.Life, run.Agent)
				}
				return nil
			})
		}
	})
}

// Revive wakes a sandbox that is meant to be running. If the wake fails, a sandbox that never sleeps is tried again
// when its Revival timer is due.
func (d *Driver) Revive(t *instance.Turn) {
	if !t.Manifest().ResumeOnStart {
		return
	}
	if err := d.Wake(t); err != nil {
		t.Log.Error("could not resume the sandbox", "error", err)
		if t.Record().State != sandbox.Failed {
			t.Delay(func(d *instance.Delays) { d.StartAt = time.Now().Add(retryDelay) })
		}
	}
}

func (d *Driver) unpause(t *instance.Turn) (manifest.Manifest, error) {
	began := time.Now()
	err := thaw(t)
	t.RuntimeTook = time.Since(began)
	if err == nil && t.AgentOutdated.Load() {
		err = Configure(t.Life, t)
	}
	if err != nil {
		return manifest.Manifest{}, d.fail(t, fmt.Errorf("it could not be unpaused: %w", orCrash(t, err)))
	}
	return t.Manifest(), nil
}

// start gives the sandbox a machine: from its memory image if that can be
// trusted, and otherwise from its disk. It returns the manifest of that machine.
func (d *Driver) start(t *instance.Turn) (manifest.Manifest, error) {
	m := t.Manifest()
	if wait := time.Until(t.Delays().StartAt); m.Record.State == sandbox.Failed && wait > 0 {
		return m, sandbox.Errorf(sandbox.CodeFailed, "the sandbox failed: %s; it can start again in %v", m.Record.LastError, wait.Round(100*time.Millisecond))
	}
	if err := d.prepareStart(t); err != nil {
		return m, err
	}
	if m = t.Manifest(); m.Image != nil {
		restored, err := d.restore(t, m)
		if err == nil || t.Life.Err() != nil || imageIsStillGood(err) {
			return restored, err
		}
		m = asleep(m, sandbox.Stopped, fmt.Sprintf("booted from disk, because the memory image could not be restored: %v", err))
		m.Record.Epoch++ // The failed restore may have used the next epoch.
		t.Log.Warn(m.Record.LastError)
		t.Relays.Close()
		dropImage(t)
		t.Set(m, instance.Save)
	}
	booted, err := d.boot(t, m)
	if err != nil && t.Life.Err() == nil && !sandbox.Is(err, sandbox.CodeHostFull) {
		err = d.fail(t, fmt.Errorf("it could not boot: %w", err))
	}
	return booted, err
}

// boot starts a machine from the sandbox's disk, with this daemon's agent.
func (d *Driver) boot(t *instance.Turn, m manifest.Manifest) (manifest.Manifest, error) {
	m.Agent, m.Secret, m.CPUFeatures, m.Record.BootMode = d.Library.Agents.Current, rand.Text(), d.CPUFeatures, sandbox.BootCold
	m.Record.AgentFeatures, m.Peers = sandbox.AgentFeatures, nil
	return d.launch(t, m, machine.Image{}, func() error { return nil })
}

// prepareStart reserves the sandbox's memory, and makes sure that this host has its disk and that no other host has the sandbox.
func (d *Driver) prepareStart(t *instance.Turn) error {
	if err := d.reserveMemory(t); err != nil {
		return err
	}
	err := d.Replicas.Unarchive(t)
	if err == nil {
		err = d.Replicas.Unpublish(t)
	}
	if err != nil {
		d.Budget.Release(&t.Memory)
	}
	return err
}

// imageIsStillGood reports whether a restore failed by the host's fault, and left the sandbox hibernated.
func imageIsStillGood(err error) bool {
	return sandbox.Is(err, sandbox.CodeHostFull) || sandbox.Is(err, sandbox.CodeFailed)
}

// CheckImage refuses a memory image that this host's runtime or CPU cannot run.
func (d *Driver) CheckImage(m manifest.Manifest) error {
	if now := d.Runtime.Version(); m.RuntimeVersion != now {
		return fmt.Errorf("it is from runtime version %s, and this is %s", m.RuntimeVersion, now)
	}
	if lacking := m.CPUFeatures.Without(d.CPUFeatures); lacking != "" {
		return fmt.Errorf("it is from a CPU with features that this one lacks: %.200s", lacking)
	}
	return nil
}

// restore starts the machine from its image. Unless imageIsStillGood says otherwise, an error means that the image is of no use.
func (d *Driver) restore(t *instance.Turn, m manifest.Manifest) (manifest.Manifest, error) {
	if err := d.CheckImage(m); err != nil {
		return m, err
	}
	if m.Record.State == sandbox.Creating {
		m.Secret = rand.Text() // The image is a copy, and holds the secret of its source.
	}
	stored, err := d.Replicas.Locate(t.Life, t.Dir, m.Image)
	if errors.Is(err, chunks.ErrDamaged) {
		return m, err
	} else if err != nil {
		return m, sandbox.Errorf(sandbox.CodeFailed, "the sandbox could not be woken: %v", err)
	}
	image, prepare := stored.ForRestore(t.ImageIsFresh, d.Runtime.Traits().LoadsOnDemand)
	var damage error
	t.ImageIsFresh, m.Record.BootMode = false, sandbox.BootSnapshot
	restored, err := d.launch(t, m, image, func() error {
		if damage = d.Library.Agents.Check(m.Agent); damage == nil {
			damage = prepare()
		}
		return damage
	})
	switch {
	case errors.Is(damage, chunks.ErrDamaged) || errors.Is(damage, os.ErrNotExist):
		return m, damage
	case errors.Is(err, machine.ErrNeverRan):
		// The disk is untouched, so the image is good for another try.
		kept := t.Manifest()
		kept.Record.LastError = "it could not be woken: " + err.Error()
		t.Log.Warn(kept.Record.LastError)
		t.Set(kept, instance.Save)
		return m, sandbox.Errorf(sandbox.CodeFailed, "the sandbox could not be woken: %v", err)
	}
	return restored, err
}

// endNotice is how long the end of a machine may take to be noticed, after a call to its agent has failed.
const endNotice = 100 * time.Millisecond

// launch starts a machine and waits for its agent. No guest code runs unless verify passes. On failure it leaves no machine.
func (d *Driver) launch(t *instance.Turn, m manifest.Manifest, image machine.Image, verify func() error) (manifest.Manifest, error) {
	began := time.Now()
	if err := d.Budget.Reserve(&t.Memory, m.Record.MemoryMB); err != nil {
		return m, err
	}
	priority := pace.Held
	if t.Cause.Reason == sandbox.ByCreation || t.Cause.Reason == sandbox.ByRecovery {
		priority = pace.Other
	}
	done, err := d.Pacer.Start(t.Life, priority)
	if err != nil {
		return m, err
	}
	defer done()
	slept := m
	m = m.In(sandbox.Running)
	m.RuntimeVersion = d.Runtime.Version()
	m.Record.Epoch++
	err = t.CallWithClock(t.Life, func(ctx context.Context, clock *time.Timer) error {
		started, err := d.Runtime.Start(ctx, d.guest(t.Instance, m), image, func() error {
			// A large image on a slow disk takes long to check. That is no hang of the runtime, so the clock stops meanwhile.
			if !clock.Stop() {
				<-ctx.Done()
				return context.Cause(ctx)
			}
			defer clock.Reset(t.Registry.CallTimeout)
			var steps errgroup.Group
			steps.Go(verify)
			// The manifest on disk stops listing the image before the guest can change the
			// disk. After a power cut the sandbox is then stopped, and never rolled back.
			steps.Go(func() error { return t.WriteAhead(m) })
			return steps.Wait()
		})
		if t.RuntimeTook = time.Since(began); err != nil {
			return err
		}
		run := d.supervise(t, started, m.Secret)
		throttle(t)
		resumeConnections(t, slept)
		if err = greetAgent(ctx, t, !image.IsBoot(), m); err != nil && !retry.Pause(run.Life, endNotice) {
			return context.Cause(run.Life) // The machine has ended, which says more than the failed call does.
		}
		return err
	})
	if err != nil {
		_ = d.Release(t) // The start's error says more.
		if !errors.Is(err, machine.ErrNeverRan) {
			// The guest may have run, so the image is no longer valid. The error's code is dropped, or imageIsStillGood
			// could take a code from the guest for a fault of the host.
			err = errors.New(err.Error())
		}
		return m, err
	}
	m.Record.GuestIP, m.Record.BootMS = t.Run().IP(), time.Since(began).Milliseconds()
	dropImageSoon(t, d.Pacer)
	return m, nil
}

// greetAgent waits for the agent of a new machine, and gives it its secret and its configuration unless it has them.
func greetAgent(ctx context.Context, t *instance.Turn, restored bool, m manifest.Manifest) error {
	r := t.Run()
	ctx, cancel := r.Bind(ctx)
	defer cancel()
	await := r.Agent.Await
	if restored {
		await = r.Agent.AwaitRestored
	}
	// A needless call to the agent would take CPU from the services that it is starting.
	if err := await(ctx); err != nil || r.Configured() {
		return err
	}
	if inImage := t.Manifest().Secret; restored && inImage != m.Secret {
		if err := agentapi.NewClient(r.Dial, inImage).Rekey(ctx, m.Secret); err != nil {
			return err
		}
	}
	return ConfigureAs(ctx, t, m)
}
