package cell

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/retry"
)

// reapPatience is far longer than a killed process takes to end.
const reapPatience = 10 * time.Second

// reap waits for those of the killed processes that are the daemon's children. A process leaves its cgroup some time before
// it can be reaped, and one becomes the daemon's child only when its own parent has ended. So all are tried until none is left.
func reap(ctx context.Context, pids []int) {
	ctx, cancel := context.WithTimeout(ctx, reapPatience)
	defer cancel()
	for {
		var reaped, ending bool
		for n, pid := range pids {
			if pid > 0 {
				ended, err := unix.Wait4(pid, nil, unix.WNOHANG, nil) // It fails for a process that is not a child.
				if ending = ending || err == nil && ended == 0; ended == pid {
					reaped, pids[n] = true, 0 // Another process may get its ID.
				}
			}
		}
		if !reaped && (!ending || !retry.Pause(ctx, time.Millisecond)) {
			return
		}
	}
}
