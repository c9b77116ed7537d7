package host

import (
	"context"
	"errors"
	"os"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/durable"
)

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
