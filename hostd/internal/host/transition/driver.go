// Package transition takes one sandbox from one state to another. It has the steps of each transition, and its callers
// decide when to make one. Each step takes the sandbox's Turn, and ends early only if the sandbox's Life does.
package transition

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/budget"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/hostd/internal/host/pace"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
	"github.com/rouse-proxy/rouse/internal/peerapi"
)

// Driver makes transitions with one runtime.
type Driver struct {
	Runtime machine.Runtime
	Budget  *budget.Budget
	Library *library.Library
	Pacer   *pace.Pacer
	// Edges connects guests to their peers.
	Edges *peerapi.Client
	// CPUFeatures are this machine's instruction sets.
	CPUFeatures sandbox.Features
	// Replicas is asked before a sandbox's disk can change, and for what only object storage has.
	Replicas interface {
		// Unarchive gives an archived sandbox its disk back. Its memory image may stay in object storage.
		Unarchive(*instance.Turn) error
		// FetchAll makes sure that the host has the sandbox's disk and all of its memory image.
		FetchAll(*instance.Turn) error
		// Locate returns the memory image in a sandbox's folder, with the way to any packs that are in object storage.
		Locate(ctx context.Context, dir string, image manifest.Image) (memimage.Stored, error)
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
		Rootfs: d.Library.Templates.Store.Layers(m.Record.TemplateID), Agent: d.Library.Agents.Path(m.Agent), Secret: m.Secret, Config: agentConfig(i, m),
		OnNetwork: func(gateway machine.Gateway) { openLink(i, gateway, d.Edges, m.Peers) },
		OnRefusal: func(detail string) { noteRefusal(i, detail) },
		ResolvePeer: func(ctx context.Context, name string) (netip.Addr, error) {
			if link := i.Link.Load(); link != nil {
				return link.Peers.Resolve(ctx, name)
			}
			return netip.Addr{}, sandbox.NotFound()
		},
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

// usedImage is the name that a memory image has between a restore and its removal.
const usedImage = "used-memory"

// dropImage removes a memory image that the manifest no longer lists. A machine that still reads from it keeps its open files.
func dropImage(t *instance.Turn) {
	if err := errors.Join(os.RemoveAll(manifest.ImageDir(t.Dir)), os.RemoveAll(filepath.Join(t.Dir, usedImage))); err != nil {
		t.Log.Warn("could not remove a used memory image", "error", err)
	}
}

// dropImageSoon is dropImage for a wake. Freeing a file's blocks can wait for a busy disk, so it is left until the request has had its answer.
func dropImageSoon(t *instance.Turn, pacer *pace.Pacer) {
	used, registry := filepath.Join(t.Dir, usedImage), t.Registry
	if os.Rename(manifest.ImageDir(t.Dir), used) != nil {
		dropImage(t)
		return
	}
	registry.Workers.Go(func() {
		_ = pacer.Yield(registry.Life)
		_ = os.RemoveAll(used) // The next dropImage tries again.
	})
}
