package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/retry"
)

// syncRetry is the pause between tries at a host that has yet to send its records again.
const syncRetry = 50 * time.Millisecond

// Rebuilding returns the error for a call that cannot be answered until the hosts have refilled an emptied Redis.
func Rebuilding() error {
	return sandbox.Errorf(sandbox.CodeStoreUnavailable, "Redis has lost its data, and the hosts are sending their records again")
}

// RebuiltSince reports whether Redis is known to have lacked records at any time since the given one.
func (f *Fleet) RebuiltSince(at time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.awaited > 0 || f.rebuilt.After(at) || slices.ContainsFunc(f.latest.Hosts, func(host store.Host) bool { return host.AwaitsStorage && !host.Lost })
}

// awaitRecords has a host send all its records to an emptied Redis. It gives up after one lease, and the host's sandboxes
// are then unknown until the host returns.
func (f *Fleet) awaitRecords(host store.Host) {
	ctx, cancel := context.WithTimeout(f.life, f.store.Lease)
	defer cancel()
	for f.Client(host).Sync(ctx) != nil && ctx.Err() == nil {
		retry.Pause(ctx, syncRetry)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.awaited--
	f.rebuilt = time.Now()
}

// ConfirmMissing passes on the error of a read from Redis. If the read found nothing, and began while Redis lacked records, it returns Rebuilding instead.
func (f *Fleet) ConfirmMissing(ctx context.Context, began time.Time, err error) error {
	if !sandbox.Is(err, sandbox.CodeNotFound) && !sandbox.Is(err, sandbox.CodeNoSnapshot) {
		return err
	}
	// Anyone can ask for a sandbox that does not exist, so this path must be cheap. It lists all hosts only if Redis has
	// been emptied since this edge last listed them.
	born, storeErr := f.store.Born(ctx)
	f.mu.Lock()
	known := born != 0 && born == f.latest.Born
	f.mu.Unlock()
	if storeErr == nil && !known {
		_, storeErr = f.List(ctx)
	}
	if storeErr != nil {
		return storeErr
	} else if f.RebuiltSince(began) {
		return Rebuilding()
	}
	return err
}
