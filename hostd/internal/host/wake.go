package host

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

const maxRestartBackoff = 30 * time.Second

// wake brings the sandbox to running from any state. It runs in a turn.
func (b *box) wake(ctx context.Context) error {
	began := time.Now()
	from := b.record().State
	if from == sandbox.Running {
		return nil
	}
	var m manifest.Manifest
	var err error
	if from == sandbox.Paused {
		m, err = b.unpause(ctx)
	} else {
		m, err = b.start(ctx)
	}
	if err != nil {
		return err
	}
	var hookFailure string
	ready := time.Now()
	if from != sandbox.Creating || b.copiesASleeper {
		hookFailure = b.runHook(ctx, "after_wake", m.Record.AfterWake)
	}
	if from != sandbox.Creating {
		m.Record.LastWake = &sandbox.Wake{
			At: time.Now().UTC(), From: from, Reason: b.cause.reason, RuntimeMS: sandbox.Milliseconds(b.runtimeTook),
			GuestMS: sandbox.Milliseconds(ready.Sub(began) - b.runtimeTook), HookMS: sandbox.Milliseconds(time.Since(ready)), DurationMS: sandbox.Milliseconds(time.Since(began)),
		}
		if b.cause.reason == sandbox.ByTraffic {
			m.Record.LastWake.Request = b.cause.detail
		}
	}
	b.mu.Lock()
	b.portWait, b.unsavable = 0, ""
	b.mu.Unlock()
	b.touch("its start")
	b.publish(enter(m, sandbox.Running))
	b.tellOfHook(hookFailure)
	b.relinkRelays(ctx)
	return nil
}

func (b *box) unpause(ctx context.Context) (manifest.Manifest, error) {
	run, began := b.current(), time.Now()
	err := b.call(ctx, run.Resume)
	b.runtimeTook = time.Since(began)
	if err == nil && b.unconfigured.Load() {
		err = b.configure(ctx, run)
	}
	if err != nil {
		return manifest.Manifest{}, b.fail(fmt.Errorf("it could not be unpaused: %w", err))
	}
	return b.manifest(), nil
}

// start gives the sandbox a machine: from its memory image if that can be
// trusted, and otherwise from its disk. It returns the manifest to publish.
func (b *box) start(ctx context.Context) (manifest.Manifest, error) {
	m := b.manifest()
	b.mu.Lock()
	wait := time.Until(b.restartAfter)
	b.mu.Unlock()
	if m.Record.State == sandbox.Failed && wait > 0 {
		return m, sandbox.Errorf(sandbox.CodeFailed, "the sandbox failed: %s; it can start again in %v", m.Record.LastError, wait.Round(100*time.Millisecond))
	}
	if err := b.prepareStart(ctx); err != nil {
		return m, err
	}
	if m = b.manifest(); m.Image != nil {
		restored, err := b.restore(ctx, m)
		if err == nil || ctx.Err() != nil || sparesImage(err) {
			return restored, err
		}
		m.Record.LastError = fmt.Sprintf("booted from disk, because the memory image could not be restored: %v", err)
		m.Record.Epoch++ // The failed attempt may have used the next one.
		b.log.Warn(m.Record.LastError)
		b.closeRelays()
		m = enter(m, sandbox.Stopped)
		b.dropImage()
		b.settle(m)
	}
	m.Agent, m.Secret, m.CPUFeatures, m.Record.BootMode = b.host.agent, rand.Text(), b.host.CPUFeatures, sandbox.BootCold
	booted, err := b.launch(ctx, m, "", func() error { return nil })
	if err != nil && ctx.Err() == nil && !sandbox.Is(err, sandbox.CodeHostFull) {
		err = b.fail(fmt.Errorf("it could not boot: %w", err))
	}
	return booted, err
}

// prepareStart reserves the sandbox's memory, and makes sure that no other host has it.
func (b *box) prepareStart(ctx context.Context) error {
	if err := b.makeRoom(); err != nil {
		return err
	}
	if err := b.withdraw(ctx); err != nil {
		return errors.Join(err, b.host.reserve(b, 0, true))
	}
	return nil
}

// sparesImage reports whether a restore failed by the host's fault, and left the sandbox hibernated.
func sparesImage(err error) bool {
	return sandbox.Is(err, sandbox.CodeHostFull) || sandbox.Is(err, sandbox.CodeFailed)
}

// checkImage refuses an image that this host's runtime or CPU cannot run.
func (h *Host) checkImage(m manifest.Manifest) error {
	if now := h.Runtime.Version(); m.RuntimeVersion != now {
		return fmt.Errorf("it is from runtime version %s, and this is %s", m.RuntimeVersion, now)
	}
	if lacking := m.CPUFeatures.Without(h.CPUFeatures); lacking != "" {
		return fmt.Errorf("it is from a CPU with features that this one lacks: %.200s", lacking)
	}
	return nil
}

// restore starts the machine from its image. Unless sparesImage says otherwise, an error means that the image is of no use.
func (b *box) restore(ctx context.Context, m manifest.Manifest) (manifest.Manifest, error) {
	if err := b.host.checkImage(m); err != nil {
		return m, err
	}
	if m.Record.State == sandbox.Creating {
		m.Secret = rand.Text() // The image is a copy, and holds the secret of its source.
	}
	var damage error
	fresh := b.imageIsFresh
	b.imageIsFresh = false
	m.Record.BootMode = sandbox.BootSnapshot
	restored, err := b.launch(ctx, m, manifest.ImageDir(b.dir), func() error {
		if _, damage = os.Stat(b.host.agentPath(m.Agent)); damage == nil && !fresh {
			damage = m.Image.Verify(b.dir)
		}
		return damage
	})
	switch {
	case errors.Is(damage, manifest.ErrDamaged) || errors.Is(damage, os.ErrNotExist):
		return m, damage
	case errors.Is(err, machine.ErrNeverRan):
		// The disk is untouched, so the image is good for another try.
		kept := b.manifest()
		kept.Record.LastError = err.Error()
		b.settle(kept)
		return m, sandbox.Errorf(sandbox.CodeFailed, "the sandbox could not be woken: %v", err)
	}
	return restored, err
}

// launch starts a machine and waits for its agent. On failure it leaves none.
func (b *box) launch(ctx context.Context, m manifest.Manifest, image string, verify func() error) (manifest.Manifest, error) {
	began := time.Now()
	if err := b.host.reserve(b, m.Record.MemoryMB, false); err != nil {
		return m, err
	}
	m = enter(m, sandbox.Running)
	m.RuntimeVersion = b.host.Runtime.Version()
	m.Record.Epoch++
	// The manifest stops vouching for the image before the guest can change the
	// disk. After a power cut the sandbox is then stopped, never rolled back.
	cleared := func() error {
		var steps errgroup.Group
		steps.Go(verify)
		steps.Go(func() error { return b.save(m) })
		return steps.Wait()
	}
	err := b.callWithClock(ctx, func(ctx context.Context, clock *time.Timer) error {
		started, err := b.host.Runtime.Start(ctx, b.guest(m), image, func() error {
			// A large image on a slow disk takes long to check. That is no hang of the runtime, and no damage.
			if !clock.Stop() {
				<-ctx.Done()
				return context.Cause(ctx)
			}
			defer clock.Reset(b.host.CallTimeout)
			return cleared()
		})
		if b.runtimeTook = time.Since(began); err != nil {
			return err
		}
		r := b.adopt(started, m.Secret)
		ctx, cancel := r.bind(ctx)
		defer cancel()
		// A needless call to the agent would take CPU from the services that it is starting.
		if err := r.agent.Await(ctx); err != nil || r.Configured() {
			return err
		}
		if inImage := b.manifest().Secret; image != "" && inImage != m.Secret {
			if err := agentapi.NewClient(r.Dial, inImage).Rekey(ctx, m.Secret); err != nil {
				return err
			}
		}
		return b.configure(ctx, r)
	})
	if err != nil {
		_ = b.release() // Logged there. The start's error says more.
		if !errors.Is(err, machine.ErrNeverRan) {
			// The guest may have run, and a code in its answer must not pass for a fault of the host that spares the image.
			err = errors.New(err.Error())
		}
		return m, err
	}
	m.Record.GuestIP, m.Record.BootMS = b.current().IP(), time.Since(began).Milliseconds()
	b.dropImage()
	return m, nil
}

// dropImage removes a memory image that the manifest no longer vouches for. A
// machine that still reads from it keeps its open files.
func (b *box) dropImage() {
	if err := os.RemoveAll(manifest.ImageDir(b.dir)); err != nil {
		b.log.Warn("could not remove a used memory image", "error", err)
	}
}

// configure tells the agent what to run.
func (b *box) configure(ctx context.Context, r *run) error {
	config := b.guest(b.manifest()).Config
	// No relay opens meanwhile, or the agent would close it for being missing from the list.
	b.opening.Lock()
	defer b.opening.Unlock()
	for _, open := range b.listRelays() {
		config.Relays = append(config.Relays, open.id)
	}
	ctx, cancel := r.bind(ctx)
	defer cancel()
	err := b.call(ctx, func(ctx context.Context) error { return r.agent.Configure(ctx, config) })
	b.unconfigured.Store(err != nil)
	return err
}

// fail ends the machine, keeps the disk, and returns the error for the caller.
func (b *box) fail(cause error) error {
	b.cause.reason, b.cause.detail = sandbox.ByFailure, cause.Error()
	b.recall(sandbox.Recall{Because: "the sandbox failed: " + cause.Error()})
	b.closeRelays()
	_ = b.release() // Logged there.
	var backoff time.Duration
	if b.failures > 0 {
		backoff = min(time.Second<<min(b.failures-1, 8), maxRestartBackoff)
	}
	b.failures++
	b.holdOffStart(backoff)
	was := b.record()
	m := enter(b.manifest(), sandbox.Failed)
	m.ResumeOnStart = was.NeverSleeps() && was.State != sandbox.Creating && was.State != sandbox.Paused
	m.Record.LastError = cause.Error()
	b.log.Error("sandbox failed", "error", cause)
	b.settle(m)
	b.dropImage()
	return sandbox.Errorf(sandbox.CodeFailed, "the sandbox failed: %v", cause)
}

func (b *box) holdOffStart(wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.restartAfter = time.Now().Add(wait)
}

// revive wakes a sandbox that is meant to be running. If that fails, one that never sleeps comes due again. It runs in a turn.
func (b *box) revive(ctx context.Context) {
	if !b.manifest().ResumeOnStart {
		return
	}
	if err := b.wake(ctx); err != nil {
		b.log.Error("could not resume the sandbox", "error", err)
		if b.record().State != sandbox.Failed {
			b.holdOffStart(sleepBackoff)
		}
	}
}
