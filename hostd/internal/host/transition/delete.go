package transition

import (
	"errors"
	"os"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Delete ends the sandbox and removes all of its files but a manifest that says so. It can be repeated until it succeeds.
func (d *Driver) Delete(t *instance.Turn, reason sandbox.DeletedReason) error {
	t.Interrupt()
	t.RecallClaims(sandbox.Recall{Because: "the sandbox was deleted"})
	PassActivityToParent(t.Instance)
	t.Relays.Close()
	m := t.Manifest()
	if m.Record.State != sandbox.Deleted {
		m = m.In(sandbox.Deleted)
		m.Record.DeletedReason, m.Record.Archived, m.Env, m.Secret, m.Agent = reason, false, nil, "", ""
	}
	// The deletion is recorded before the disk goes, so that a crash cannot leave a sandbox that has no disk. If the
	// host's disk is full, the deletion can be recorded only after the other files are removed.
	saved := make(chan error)
	go func() {
		err := errors.Join(durable.MkdirAll(t.Dir, 0o700), t.WriteAhead(m))
		if err == nil {
			// With the file removed now, the unmount frees the disk's blocks while the network is still being removed.
			_ = os.Remove(disk.Path(t.Dir)) // Strip tries again.
		}
		saved <- err
	}()
	err := d.Release(t)
	saveErr := <-saved
	t.Logs.Lock()
	err = errors.Join(err, manifest.Strip(t.Dir))
	t.Logs.Unlock()
	if saveErr != nil {
		err = errors.Join(err, t.WriteAhead(m))
	}
	t.Activity.Note("") // Prune counts the life of the deleted manifest from now.
	t.Set(m, instance.NoSave)
	return err
}

// PassActivityToParent renews the TTL of the parent of a fork that is about to be deleted or promoted.
func PassActivityToParent(fork *instance.Instance) {
	record := fork.Record()
	if parent, err := fork.Registry.Find(record.ParentID); err == nil && record.Dependent() && record.State != sandbox.Deleted && !parent.Record().Persistent {
		parent.Activity.NoteAt(time.Now().Add(-fork.Timers().Idle), "the activity of a fork")
	}
}
