package host

import (
	"context"
	"errors"
	"fmt"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// stop lets the guest's processes end, then ends the machine. m is the manifest of that machine, and note becomes last_error.
func (b *box) stop(ctx context.Context, m manifest.Manifest, note string) {
	m = stopped(m, note)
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
	b.endMachine(m)
}

func stopped(m manifest.Manifest, note string) manifest.Manifest {
	m = enter(m, sandbox.Stopped)
	m.Record.LastError = note
	return m
}

// endMachine drops whatever memory the sandbox has, and makes m its state.
func (b *box) endMachine(m manifest.Manifest) {
	b.closeRelays()
	_ = b.release() // Logged there.
	// With the image gone, an older manifest on disk also leads to a boot.
	b.dropImage()
	b.settle(m)
}

// stopInterrupted is stop for a sandbox whose user did not ask for it. With resume it is to be brought back.
func (b *box) stopInterrupted(ctx context.Context, resume bool, note string) {
	b.stop(ctx, b.manifest(), note)
	if m := b.manifest(); resume {
		m.ResumeOnStart = true
		b.settle(m)
	}
}

// stopHibernated restores the guest for as long as its processes take to save their work and end. No hook runs, as for a paused one.
func (b *box) stopHibernated(ctx context.Context) error {
	if b.makeRoom() != nil {
		_ = b.host.reserve(b, b.record().MemoryMB, true) // A full host must not refuse a stop, which needs the memory for only seconds.
	}
	err := b.prepareStart(ctx)
	m := b.manifest()
	if err == nil {
		if m, err = b.restore(ctx, m); err == nil {
			b.stop(ctx, m, "")
			return nil
		} else if ctx.Err() == nil && !sparesImage(err) {
			b.endMachine(stopped(m, fmt.Sprintf("stopped with no signal to its processes, because the memory image could not be restored: %v", err)))
			return nil
		}
	}
	if problem := sandbox.ProblemFor(err, ""); problem.Retryable && problem.Code != sandbox.CodeMoving {
		return sandbox.Errorf(problem.Code, "a stop wakes the sandbox to signal its processes, unless discard_memory is set: %s", problem.Detail)
	}
	return err
}

// cutPower stops the sandbox with no signal to its processes. What they have written to files is kept.
func (b *box) cutPower(ctx context.Context) {
	if r := b.current(); r != nil {
		if err := b.freeze(ctx, r); err != nil {
			b.log.Warn("the guest did not flush its writes; ending it", "error", err)
		}
	}
	b.cause.detail = "its memory was discarded"
	b.endMachine(stopped(b.manifest(), ""))
}

func (b *box) restart(ctx context.Context) error {
	b.cause.detail = "restart"
	b.stop(ctx, b.manifest(), "")
	err := b.wake(ctx)
	if problem := sandbox.ProblemFor(err, ""); err != nil && problem.Retryable {
		// The stop has had its effect, so this must not read as a call to send again.
		return sandbox.Errorf(sandbox.CodeInterrupted, "the sandbox was stopped, and did not start again; resume it: %s", problem.Detail)
	}
	return err
}
