package caddymodule

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// traceWake adds the wake that a request has waited for to the span of Caddy's tracing handler, if there is one. The host
// reports only how long its steps took, so they are laid out to end when the edge had its answer.
func traceWake(ctx context.Context, v *values) {
	waited := &v.trace
	if waited.WokeFrom == "" || !trace.SpanFromContext(ctx).IsRecording() {
		return
	}
	tracer := trace.SpanFromContext(ctx).TracerProvider().Tracer("rouse")
	at, ended := waited.ArrivedAt, waited.ArrivedAt.Add(waited.Wake)
	ctx, wake := tracer.Start(ctx, "rouse.wake", trace.WithTimestamp(at), trace.WithAttributes(
		attribute.String("rouse.sandbox.id", v.request.Target.ID.String()), attribute.String("rouse.sandbox.name", waited.SandboxName),
		attribute.String("rouse.wake.from", string(waited.WokeFrom)),
	))
	defer wake.End(trace.WithTimestamp(ended))
	before := func(ms float64) time.Time { return waited.WokeAt.Add(-time.Duration(ms * float64(time.Millisecond))) }
	host := waited.Steps
	for _, step := range []struct {
		name string
		ends time.Time
	}{
		{"locate", before(host.DurationMS)}, {"runtime", before(host.GuestMS + host.HookMS)}, {"guest", before(host.HookMS)}, {"hook", waited.WokeAt}, {"port", ended},
	} {
		// A request that joined a wake has missed its first steps.
		if step.ends.After(at) {
			_, span := tracer.Start(ctx, "rouse.wake."+step.name, trace.WithTimestamp(at))
			span.End(trace.WithTimestamp(step.ends))
			at = step.ends
		}
	}
}
