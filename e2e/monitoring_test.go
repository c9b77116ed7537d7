package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestWakeShowsInMetricsAndSpans(t *testing.T) {
	t.Parallel()
	site, caddyfile := rig.NewClient(t, rig.Address()), filepath.Join(t.TempDir(), "Caddyfile")
	_, port, _ := strings.Cut(site.Address, ":")
	rig.Must(t, os.WriteFile(caddyfile, fmt.Appendf(nil, `http://wiki.test:%s {
		tracing
		rouse_app wiki 3000 {
			template base
			service web "exec httpd -f -p 3000 -h /etc"
		}
	}
	http://gone.test:%[1]s {
		rouse_app gone 3000
	}`, port), 0o600))
	up := rig.StartUp(t, "--caddyfile", caddyfile, "--compact-after", "1ms")
	up.Stop()
	up.Env = []string{"OTEL_TRACES_EXPORTER=console", "OTEL_BSP_SCHEDULE_DELAY=50"}
	up.Start()
	get := func(host string) rig.Reply { return site.Do(site.Request("GET", "http://"+host+"/passwd", nil)) }
	get("wiki.test").Want(200)
	s := &rig.Sandbox{Client: up.Client, ID: (&rig.Sandbox{Client: up.Client, ID: "wiki"}).Act("stop").ID}
	get("wiki.test").Want(200).WantWake("stopped")
	get("gone.test").Want(404)
	s.Act("hibernate")
	up.AwaitCompacted(s)

	tenant, _ := up.NewWorkspace("tenant")
	tenant.API("GET", "/metrics", "").WantProblem(403, "FORBIDDEN")
	up.As("wrong").API("GET", "/metrics", "").WantProblem(401, "UNAUTHORIZED")
	// A reload gives Caddy a new registry.
	rig.Must(t, syscall.Kill(up.Pid(), syscall.SIGUSR1))
	up.AwaitOutput("reloaded the Caddyfile")
	metrics := up.API("GET", "/metrics", "")
	for series, want := range map[string]float64{
		`rouse_app_requests_total{app="wiki"`: 2, `rouse_app_refusals_total{app="gone",code="SANDBOX_NOT_FOUND"`: 1, `rouse_app_state{app="wiki",state="hibernated"`: 1,
		`rouse_app_wake_seconds_count{app="wiki",from="stopped"`: 1, `rouse_host_sandboxes{state="hibernated"`: 1, "rouse_host_memory_reserved_bytes": 0,
	} {
		equal(t, series, metrics.Metric(series), want)
	}
	if packed, source := metrics.Metric("rouse_host_chunk_bytes"), metrics.Metric("rouse_host_chunk_source_bytes"); packed <= 0 || packed >= source {
		t.Errorf("%v bytes of memory are in %v of packs", source, packed)
	}
	rules, err := os.ReadFile(rig.Path("configs/helm/rouse/alerts.yaml"))
	rig.Must(t, err)
	for _, name := range regexp.MustCompile(`rouse_\w+`).FindAllString(string(rules), -1) {
		metrics.Metric(name) // It fails if an alert names a metric that is not there.
	}

	type span struct {
		Name                string
		SpanContext, Parent struct{ SpanID string }
		StartTime, EndTime  time.Time
	}
	spans := map[string]span{}
	rig.Eventually(t, "the wake's span is exported", func() bool {
		for line := range strings.Lines(up.Output()) {
			if found := new(span); json.Unmarshal([]byte(line), found) == nil {
				spans[found.Name], spans[found.SpanContext.SpanID] = *found, *found
			}
		}
		return spans[spans["rouse.wake"].Parent.SpanID].Name != ""
	})
	wake := spans["rouse.wake"]
	for _, name := range []string{"locate", "runtime", "guest", "port"} {
		step := spans["rouse.wake."+name]
		if step.Parent != wake.SpanContext || step.StartTime.Before(wake.StartTime) || step.EndTime.After(wake.EndTime) || !step.EndTime.After(step.StartTime) {
			t.Errorf("%+v is not a step of %+v", step, wake)
		}
	}
}
