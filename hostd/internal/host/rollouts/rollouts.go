// Package rollouts changes what a sandbox runs while it is in use: deploys, rollbacks and upgrades.
//
// Each holds the sandbox's turn, and so new requests, from the end of the old service until the new one is ready. The manifest
// changes last. Until then any failure, or the next daemon after a crash, brings back what the manifest describes.
package rollouts

import (
	"context"
	"time"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
	"github.com/rouse-proxy/rouse/hostd/internal/hostpath"
	"github.com/rouse-proxy/rouse/internal/retry"
)

// Manager makes the rollouts of one host.
type Manager struct {
	Registry *instance.Registry
	Driver   *transition.Driver
}

const (
	// A request that has been in flight for slowRequest delays a rollout, for up to slowPatience. No request is held meanwhile.
	slowRequest, slowPatience = 500 * time.Millisecond, 30 * time.Second
	// drainGrace is how long the requests in flight then have, while new ones are held.
	drainGrace = 3 * time.Second
)

// awaitSlowRequests waits for a moment at which the requests in flight are likely to end soon.
func awaitSlowRequests(ctx context.Context, i *instance.Instance) {
	ctx, cancel := context.WithTimeout(ctx, slowPatience)
	defer cancel()
	for slow := true; slow && ctx.Err() == nil; {
		slow = false
		_, _ = i.InTurn(ctx, func(t *instance.Turn) error { // The rollout's own turn meets the same error.
			for _, reply := range t.Claims.Ask(hostapi.Notice{Explain: true}, 0) {
				slow = slow || reply.Activity != nil && reply.Activity.Longest > slowRequest
			}
			return nil
		})
		if slow {
			retry.Pause(ctx, 100*time.Millisecond)
		}
	}
}

// describe returns the cause of a failed rollout for its tenant, and logs it whole.
func describe(t *instance.Turn, cause error) string {
	t.Log.Info("a rollout failed", "error", cause)
	return hostpath.Describe(t.Registry.Dir, cause)
}
