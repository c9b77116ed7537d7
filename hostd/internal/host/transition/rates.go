package transition

import (
	"context"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
)

// throttle holds a running machine to the sandbox's rates. A sandbox whose host cannot do that runs all the same, and its log says so.
func throttle(t *instance.Turn) {
	if err := setRates(t, t.Record().Within(t.Registry.Ceilings)); err != nil {
		t.Log.Error("could not limit the sandbox's rates", "error", err)
		t.AddLogs([]sandbox.LogLine{{Time: time.Now().UTC(), Service: "rates", Stream: "system", Line: "the host could not limit the rates of the disk and the network; its log says why"}})
	}
}

// unthrottle lifts the limits before a sleep, which has to flush the guest's writes in time. No memory image then has limits in it.
func unthrottle(t *instance.Turn) {
	if err := setRates(t, sandbox.Rates{}); err != nil {
		t.Log.Warn("could not lift the sandbox's rate limits, so its flush may be slow", "error", err)
	}
}

func setRates(t *instance.Turn, rates sandbox.Rates) error {
	r := t.Run()
	if r.Rates != nil && *r.Rates == rates {
		return nil
	}
	r.Rates = nil
	err := t.Call(t.Life, func(ctx context.Context) error { return r.Throttle(ctx, rates) })
	if err == nil {
		r.Rates = &rates
	}
	return err
}

// thaw undoes freeze.
func thaw(t *instance.Turn) error {
	r := t.Run()
	var unsaved int64
	if r.MayBeSaving {
		unsaved, r.MayBeSaving = int64(t.Record().MemoryMB)<<20, false
	}
	err := t.CallDuringSnapshot(t.Life, unsaved, r.Resume)
	if err == nil {
		throttle(t)
	}
	return err
}
