package transition

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Trial runs a stopped sandbox with another template or size. Until Keep its manifest stays as it was, on disk and for everyone
// who reads it. So no request reaches the machine, and after a crash the next daemon finds the sandbox stopped and unchanged.
type Trial struct {
	driver *Driver
	turn   *instance.Turn
	epoch  int64
}

// BeginTrial takes a sandbox that has no machine and no memory image. The caller must call Keep or Abandon.
func BeginTrial(d *Driver, t *instance.Turn) (*Trial, error) {
	err := d.prepareStart(t)
	if d.Budget.Release(&t.Memory); err != nil {
		return nil, err
	}
	t.OnTrial = true
	return &Trial{d, t, t.Record().Epoch}, nil
}

// Boot starts a machine as m describes it, and returns the manifest of that machine.
func (trial *Trial) Boot(m manifest.Manifest) (manifest.Manifest, error) {
	m.Record.Epoch = trial.epoch
	trial.epoch++
	return trial.driver.boot(trial.turn, m)
}

// EndMachine lets the processes of the trial's machine end, if there is one, and releases it.
func (trial *Trial) EndMachine() error {
	if trial.turn.Run() != nil {
		_ = shutDown(trial.turn) // The machine is ended either way.
	}
	return trial.driver.Release(trial.turn)
}

// asidePrefix and the ID of its template name a disk that a trial has set aside.
const asidePrefix = "disk-of-"

// ReplaceDisk sets the sandbox's disk aside, and gives it a new one with the template of m.
func (trial *Trial) ReplaceDisk(m manifest.Manifest) error {
	t, d := trial.turn, trial.driver
	if err := durable.Rename(disk.Path(t.Dir), filepath.Join(t.Dir, asidePrefix+t.Record().TemplateID)); err != nil {
		return err
	}
	return t.Call(t.Life, func(ctx context.Context) error { return d.Runtime.Create(ctx, d.guest(t.Instance, m)) })
}

// Keep makes the trial's machine the sandbox's, with the manifest m. After an error the caller must call Abandon.
func (trial *Trial) Keep(m manifest.Manifest) error {
	t := trial.turn
	t.OnTrial = false
	if err := errors.Join(t.Call(t.Life, t.Run().Agent.Sync), t.Run().Sync()); err != nil {
		return err
	}
	if err := t.Commit(m.In(sandbox.Running)); err != nil {
		return err
	}
	t.Activity.Note("its upgrade")
	settleDisks(t)
	return nil
}

// Abandon ends the trial's machine, and leaves the sandbox stopped with the disk that it had.
func (trial *Trial) Abandon() {
	t := trial.turn
	_ = trial.EndMachine() // Release has logged it.
	t.OnTrial = false
	settleDisks(t)
	m := t.Manifest()
	m.Record.Epoch = trial.epoch
	t.Set(m, instance.Save)
}

// settleDisks ends what a trial has left. A disk that was set aside comes back if the manifest still has its template, and is otherwise removed.
func settleDisks(t *instance.Turn) {
	entries, _ := os.ReadDir(t.Dir) // A deleted sandbox may have no folder.
	for _, entry := range entries {
		var err error
		path := filepath.Join(t.Dir, entry.Name())
		if template, isAside := strings.CutPrefix(entry.Name(), asidePrefix); isAside && template == t.Record().TemplateID {
			err = durable.Rename(path, disk.Path(t.Dir))
		} else if isAside {
			err = errors.Join(os.Remove(path), durable.Sync(t.Dir))
		}
		if err != nil {
			t.Log.Error("could not finish with the disk that an upgrade had set aside", "error", err)
		}
	}
}
