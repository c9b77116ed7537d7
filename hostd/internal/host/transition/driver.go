// Package transition takes one sandbox from one state to another. It has the steps of each transition, and its callers
// decide when to make one. Each step takes the sandbox's Turn, and ends early only if the sandbox's Life does.
package transition

import (
	"context"
	"os"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/budget"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// Driver makes transitions with one runtime.
type Driver struct {
	Runtime machine.Runtime
	Budget  *budget.Budget
	Library *library.Library
	// CPUFeatures are this machine's instruction sets.
	CPUFeatures sandbox.Features
	// Replicas is asked before a sandbox's disk can change.
	Replicas interface {
		// Unpublish makes sure that no other host has the sandbox, or can take it from its replica.
		Unpublish(*instance.Turn) error
	}
}

// InFlightGrace is how long a sleep that a user asked for waits for requests in flight.
const InFlightGrace = 2 * time.Second

// Act makes a transition other than deletion.
func (d *Driver) Act(t *instance.Turn, act hostapi.Act) error {
	from := t.Record().State
	to, err := from.After(act.Action)
	switch {
	case err != nil:
		return err
	case to == from && act.Action != sandbox.Restart:
		return stayAsleep(t)
	case act.Action == sandbox.Resume:
		return d.Wake(t)
	case act.DiscardMemory:
		d.cutPower(t)
		return nil
	}
	PrepareSleep(t.Life, t, "the sandbox was asked to "+string(act.Action))
	if from == sandbox.Running {
		t.Failures = 0 // This run has ended well, however short it was.
	}
	switch {
	case act.Action == sandbox.Pause:
		return d.pause(t)
	case act.Action == sandbox.Hibernate:
		return d.Hibernate(t, false)
	case act.Action == sandbox.Restart:
		return d.restart(t)
	case from == sandbox.Hibernated:
		return d.stopHibernated(t)
	}
	d.stop(t, t.Manifest(), "")
	return nil
}

// guest describes a sandbox with the manifest m to the runtime.
func (d *Driver) guest(i *instance.Instance, m manifest.Manifest) machine.Guest {
	return machine.Guest{
		ID: i.ID, Dir: i.Dir, CPU: m.Record.CPU, MemoryMB: m.Record.MemoryMB, DiskGB: m.Record.DiskGB, Egress: m.Record.Egress,
		Rootfs: d.Library.Templates.Store.Layers(m.Record.TemplateID), Agent: d.Library.Agents.Path(m.Agent), Secret: m.Secret, Config: agentConfig(m),
	}
}

// Release ends the machine, if there is one, and frees all that it held. It logs a failure, so most callers carry on.
func (d *Driver) Release(t *instance.Turn) error {
	t.EndRun()
	defer d.Budget.Release(&t.Memory)
	// A deletion must not cut the clean-up short.
	err := t.Call(context.Background(), func(ctx context.Context) error { return d.Runtime.Release(ctx, d.guest(t.Instance, t.Manifest())) })
	if err != nil {
		t.Log.Error("could not release the sandbox's machine", "error", err)
	}
	return err
}

// dropImage removes a memory image that the manifest no longer lists. A machine that still reads from it keeps its open files.
func dropImage(t *instance.Turn) {
	if err := os.RemoveAll(manifest.ImageDir(t.Dir)); err != nil {
		t.Log.Warn("could not remove a used memory image", "error", err)
	}
}
