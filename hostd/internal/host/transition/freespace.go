package transition

import (
	"context"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
)

// returnFreeSpace gives the host's filesystem back the blocks of the files that a running guest has deleted, if the runtime does not.
func returnFreeSpace(t *instance.Turn, traits machine.Traits) {
	r, image := t.Run(), disk.Path(t.Dir)
	if !traits.KeepsFreedBlocks || r.Paused() || !t.Record().AgentFeatures.Has(sandbox.FeatureFreeSpace) {
		return
	}
	unthrottle(t)
	ctx, cancel := r.Bind(t.Life)
	defer cancel()
	err := t.Call(ctx, func(ctx context.Context) error {
		return r.Agent.WithFreeSpace(ctx, disk.Allocated(image), func(free []agentapi.Extent) (err error) {
			for n := 0; n < len(free) && err == nil && ctx.Err() == nil; n++ {
				err = disk.Punch(image, free[n].Offset, free[n].Length)
			}
			return err
		})
	})
	if err != nil {
		t.Log.Warn("could not return the disk's free space to the host", "error", err)
	}
}
