package host

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// runHook runs a hook, if there is one, and says how it failed. A transition goes on either way.
func (b *box) runHook(ctx context.Context, name string, hook sandbox.Hook) (failure string) {
	r := b.current()
	if hook.Cmd == "" || r == nil || r.Paused() {
		return ""
	}
	ctx, unbind := r.bind(ctx)
	defer unbind()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(hook.TimeoutSeconds)*time.Second+b.host.CallTimeout)
	defer cancel()
	result, err := r.agent.Exec(ctx, sandbox.Exec{Cmd: hook.Cmd, TimeoutSeconds: float64(hook.TimeoutSeconds)})
	switch {
	case err != nil:
		return fmt.Sprintf("%s could not be run: %.200v", name, err)
	case result.TimedOut:
		return fmt.Sprintf("%s was killed after %d s", name, hook.TimeoutSeconds)
	case result.ExitCode != 0:
		return strings.TrimSpace(fmt.Sprintf("%s ended with exit code %d\n%s", name, result.ExitCode, result.Stderr[max(0, len(result.Stderr)-500):]))
	}
	return ""
}

// tellOfHook adds an event for a hook that has failed. It runs in a turn.
func (b *box) tellOfHook(failure string) {
	if failure != "" {
		b.publishAs(b.manifest(), sandbox.EventHookFailed, failure)
	}
}

// retire takes a sandbox out of use for a sleep: it recalls the claims, and lets the guest prepare until ctx ends. It runs in a turn.
func (b *box) retire(ctx context.Context, because string) {
	b.retiredAt = b.turnBegan
	b.recall(sandbox.Recall{Grace: inFlightGrace, Because: because})
	b.tellOfHook(b.runHook(ctx, "before_sleep", b.record().BeforeSleep))
}
