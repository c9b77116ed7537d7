package transition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// Recover makes the state that an earlier daemon saved agree with what the runtime has.
func (d *Driver) Recover(t *instance.Turn) {
	t.Because(sandbox.ByRecovery, "")
	m := t.Manifest()
	defer settleDisks(t)
	t.Visited.Store(m.Record.State == sandbox.Running) // The last daemon's visitors are not known.
	switch state := m.Record.State; {
	case state == sandbox.Deleted:
		_ = d.Delete(t, m.Record.DeletedReason) // Pruning tries again.
	case state == sandbox.Creating:
		_ = d.Delete(t, sandbox.DeletedCreateFailed) // No user was told that the sandbox exists. Pruning tries again.
	case state.HasMachine():
		if err := d.takeOverMachine(t, m); err != nil {
			t.CountAsStopped()
			_ = d.Release(t)
			d.StopUnasked(t, state == sandbox.Running && m.Record.NeverSleeps(), fmt.Sprintf("stopped with its disk kept, because %v", err))
		}
		dropImage(t)
	default:
		_ = d.Release(t)
		if m.Record.Archived {
			_ = os.Remove(disk.Path(t.Dir)) // Only a crash leaves one.
		}
		if m.Image == nil {
			dropImage(t)
		}
		t.Set(m, instance.NoSave)
	}
}

func (d *Driver) takeOverMachine(t *instance.Turn, m manifest.Manifest) error {
	var found machine.Machine
	// The last daemon may have died during a snapshot, which the runtime finishes before it answers.
	err := t.CallDuringSnapshot(t.Life, int64(m.Record.MemoryMB)<<20, func(ctx context.Context) (err error) {
		found, err = d.Runtime.Attach(ctx, d.guest(t.Instance, m))
		return err
	})
	if err != nil {
		return fmt.Errorf("its machine could not be taken over: %w", err)
	}
	if found == nil {
		return errors.New("its machine ended while the host daemon was not running")
	}
	r, state := d.supervise(t, found, m.Secret), sandbox.Running
	if m.Record.GuestIP = r.IP(); r.Paused() {
		state = sandbox.Paused
		t.AgentOutdated.Store(true)
	} else if err := cmp.Or(t.Call(t.Life, r.Agent.Await), Configure(t.Life, t)); err != nil {
		return fmt.Errorf("its agent did not answer the new host daemon: %w", err)
	} else {
		r.Rates = nil
		throttle(t)
	}
	if state != m.Record.State {
		m = m.In(state)
	}
	t.Set(m, instance.NoSave)
	return nil
}
