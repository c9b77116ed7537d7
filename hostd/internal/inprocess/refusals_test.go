package inprocess

import (
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestWakeLongerThanTheHold(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{defaultHold: true})
	s := c.CreateApp()
	s.Get("/count").WantBody("1")
	s.Act("hibernate")
	unblock := c.hosts[0].runtime.Block("restore")
	defer unblock()

	const browser = "text/html,application/xhtml+xml,*/*;q=0.8"
	get := func(header ...string) func() rig.Reply {
		return background(func() rig.Reply { return s.Get("/count", header...) })
	}
	pages := []func() rig.Reply{get("Accept", browser, "Sec-Fetch-Mode", "navigate"), get("Accept", browser)}
	programs := []func() rig.Reply{
		get("Accept", "*/*", "Sec-Fetch-Mode", "no-cors", "Sec-Fetch-Dest", "script"),
		get("Accept", "text/html", "Sec-Fetch-Mode", "cors"),
		get("Accept", "application/json"),
		background(func() rig.Reply { return s.API("POST", "/exec", `{"cmd": "touch /ran"}`) }),
	}
	for _, program := range programs {
		program().WantProblem(503, "SANDBOX_WAKING")
	}
	for _, page := range pages {
		reply := page().Want(503)
		equal(t, "Content-Type", reply.Header.Get("Content-Type"), "text/html; charset=utf-8")
		equal(t, "Cache-Control", reply.Header.Get("Cache-Control"), "no-store")
		equal(t, "Retry-After", reply.Header.Get("Retry-After"), "1")
		equal(t, "the page says what is happening", strings.Contains(reply.Body, "Waking up"), true)
	}
	for _, reply := range append(pages, programs...) {
		if took := reply().Took; took < 10*time.Second {
			t.Errorf("refused after %v; the hold is 10s", took)
		}
	}

	unblock()
	s.Await("running") // With nobody waiting, the wake has gone on.
	s.Get("/count").WantBody("2")
	s.Read("/ran").WantProblem(404, "FILE_NOT_FOUND")
}

// It runs alone, because its crowd would starve the heartbeats of other tests.
func TestWaitersOverTheCapAreRefusedAtOnce(t *testing.T) {
	c := startCluster(t, options{})
	crowded, awake, asleep := c.CreateApp(), c.CreateApp(), c.CreateApp()
	crowded.Act("hibernate")
	asleep.Act("stop")
	unblock := c.hosts[0].runtime.Block("restore")
	defer unblock()

	const limit, excess = 1024, 76
	replies := make(chan rig.Reply, limit+excess)
	for range limit + excess {
		go func() { replies <- crowded.Get("/hello") }()
	}
	// The wake is blocked, so only a refusal can come back.
	for range excess {
		(<-replies).WantProblem(503, "TOO_MANY_HELD", "1024")
	}
	awake.Get("/hello").WantBody("hello")
	asleep.Get("/hello").WantBody("hello").WantWake("stopped")
	unblock()
	for range limit {
		(<-replies).WantBody("hello")
	}
}

func TestSleeperThatIsNotPersistentStaysAsleep(t *testing.T) {
	t.Parallel()
	s := startCluster(t, options{}).CreateApp(`"persistent": false`)
	for _, sleep := range sleeps {
		s.Act(sleep.action)
		s.Get("/hello").WantProblem(409, "SANDBOX_NOT_RUNNING", sleep.state)
		s.API("POST", "/exec", `{"cmd": "true"}`).WantProblem(409, "SANDBOX_NOT_RUNNING")
		s.Read("/etc/passwd").WantProblem(409, "SANDBOX_NOT_RUNNING")
		s.API("POST", "/restart", "").WantProblem(409, "SANDBOX_NOT_RUNNING")
		s.WantState(sleep.state)
		equal(t, "ready", s.Act("wake").Ready, true)
		s.Get("/hello").WantBody("hello")
	}
}

func TestFullHostRefusesAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{limits: hostapi.Capacity{MemoryMB: 400}})
	s := c.CreateApp()
	s.Get("/count").WantBody("1")
	c.API("POST", "/v1/sandboxes", `{"name": "second", "memory_mb": 256}`).WantProblem(503, "HOST_FULL", "256 MB")
	s.Act("hibernate")
	second := c.Create(`"name": "second", "memory_mb": 256`)
	s.Get("/count").WantProblem(503, "HOST_FULL")
	second.Act("stop")
	s.Get("/count").WantBody("2").WantWake("hibernated")
}
