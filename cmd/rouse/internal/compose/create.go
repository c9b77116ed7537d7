package compose

import (
	"context"
	"fmt"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// create makes a service's sandbox and starts its entry point, without waiting for that to get ready.
func create(ctx context.Context, client *rouse.Client, p plan, clocks rouse.ClockChange) (*rouse.Sandbox, error) {
	box, _, err := client.Create(ctx, rouse.SandboxRequest{
		Name: p.spec.Name, Template: p.spec.Template, Metadata: p.spec.Metadata, Network: p.spec.Network, Persistent: new(true),
		CPU: &p.spec.CPU, MemoryMB: &p.spec.MemoryMB, Volumes: p.spec.Volumes, Ports: recast[[]rouse.Port](p.spec.Ports),
		IdleTimeoutSeconds: clocks.IdleTimeoutSeconds, DeleteAfterSeconds: clocks.DeleteAfterSeconds,
	})
	if err != nil {
		return nil, err
	}
	// The entry point is added last, so that it finds its folders.
	if err = makeFolders(ctx, box, p); err == nil {
		err = box.SetService(ctx, sandbox.EntrypointService, recast[rouse.PutServiceRequest](p.entrypoint()))
	}
	if err != nil {
		return nil, discard(ctx, box, err)
	}
	return box, nil
}

func makeFolders(ctx context.Context, box *rouse.Sandbox, p plan) error {
	for _, folder := range p.folders() {
		if err := box.MakeDir(ctx, folder); err != nil {
			return err
		}
	}
	return nil
}

// discard deletes a new sandbox that has failed to start, and returns cause with what was done. After Ctrl-C it deletes nothing.
func discard(ctx context.Context, box *rouse.Sandbox, cause error) error {
	if err := box.Delete(ctx); err != nil {
		return fmt.Errorf("%w\nIts new sandbox could not be deleted: %w", cause, err)
	}
	return fmt.Errorf("%w\nIts new sandbox has been deleted", cause)
}
