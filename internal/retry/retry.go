// Package retry spaces out the tries at something that has failed, or that must be repeated.
package retry

import (
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Doubling returns pauses that start at first and double up to longest.
func Doubling(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, Multiplier: 2, MaxInterval: longest}
}

// Pause waits for d or until ctx ends, and reports whether it waited all of d.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Every calls fn once a period until stop is called. stop waits for a call in progress.
func Every(period time.Duration, fn func()) (stop func()) {
	done := make(chan struct{})
	var loop sync.WaitGroup
	loop.Go(func() {
		for ticks := time.Tick(period); ; {
			select {
			case <-ticks:
				fn()
			case <-done:
				return
			}
		}
	})
	return func() { close(done); loop.Wait() }
}
