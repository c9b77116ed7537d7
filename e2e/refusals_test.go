package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestWakeLongerThanTheHold(t *testing.T) {
	t.Parallel()
	up, faults := startFaulty(t, t.TempDir())
	s := up.CreateApp()
	s.Get("/count").WantBody("1")
	s.Act("hibernate")
	faults.Block("restore")
	time.AfterFunc(15*time.Second, func() { faults.Unblock("restore") })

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

	s.Await("running") // With nobody waiting, the wake has gone on.
	s.Get("/count").WantBody("2")
	s.Read("/ran").WantProblem(404, "FILE_NOT_FOUND")
}

func TestWaitersOverTheCapAreRefusedAtOnce(t *testing.T) {
	up, faults := startFaulty(t, t.TempDir(), "--hold", "1m")
	crowded, awake, asleep := up.CreateApp(), up.CreateApp(), up.CreateApp()
	crowded.Act("hibernate")
	asleep.Act("stop")
	faults.Block("restore")

	const limit, excess = 1024, 76
	replies := make(chan rig.Reply)
	for range limit + excess {
		go func() { replies <- crowded.Get("/hello") }()
	}
	// The wake is blocked, so only a refusal can come back.
	for range excess {
		(<-replies).WantProblem(503, "TOO_MANY_HELD", "1024")
	}
	awake.Get("/hello").WantBody("hello")
	asleep.Get("/hello").WantBody("hello").WantWake("stopped")
	faults.Unblock("restore")
	for range limit {
		(<-replies).WantBody("hello")
	}
}

func TestPortThatDoesNotListenNamesThoseThatDo(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	s.API("PUT", "/ports/4000", `{"visibility": "public"}`).Want(200)
	up.Do(up.Request("GET", s.URL(4000, "/"), nil)).WantProblem(503, "PORT_NOT_LISTENING", "port 4000", "listening: 3000")
}

func TestSleeperThatIsNotPersistentStaysAsleep(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp(`"persistent": false`)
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

func TestPrivatePortsAreRefusedBeforeAnyWake(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	ws := openSocket(t, s, "?id=open")
	ws.echo("public")
	s.API("PUT", "/ports/3000", `{"visibility": "private"}`).Want(200)
	if _, _, err := ws.Read(t.Context()); err == nil {
		t.Fatal("the socket outlived its port's visibility")
	}
	s.Get("/hello").WantProblem(401, "UNAUTHORIZED")
	s.Act("hibernate")
	s.Get("/hello").WantProblem(401, "UNAUTHORIZED")
	up.Do(up.Request("GET", s.URL(4000, "/"), nil)).WantProblem(401, "UNAUTHORIZED")
	s.API("PUT", "/ports/3000", `{"visibility": "PUBLIC"}`).Want(200)
	s.WantState("hibernated")
	s.Get("/hello").WantBody("hello")
	s.API("DELETE", "/ports/3000", "").Want(200)
	s.Get("/hello").WantProblem(401, "UNAUTHORIZED")
}

func TestPreviewHostsServeOnlyPreviews(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	unknown := &rig.Sandbox{Client: up.Client, ID: uuid.NewString()}
	for _, url := range []string{unknown.URL(3000, "/v1/sandboxes"), s.URL(1021, "/inspect"), s.URL(70000, "/v1/sandboxes"), "http://3000-nonsense.localhost/v1/sandboxes"} {
		up.Do(up.Request("GET", url, nil, "X-API-Key", rig.Key)).WantProblem(404, "SANDBOX_NOT_FOUND")
	}
	equal(t, "the app's own 404", s.Get("/v1/sandboxes", "X-API-Key", rig.Key).Want(404).Body, "404 page not found\n")
	s.API("PUT", "/ports/1021", `{"visibility": "public"}`).WantProblem(422, "INVALID_REQUEST", "agent")
}

func TestFullHostRefusesAndLosesNothing(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t, "--memory-mb", "400")
	s := up.CreateApp()
	s.Get("/count").WantBody("1")
	up.API("POST", "/v1/sandboxes", `{"name": "second", "memory_mb": 256}`).WantProblem(503, "HOST_FULL", "256 MB")
	s.Act("hibernate")
	second := up.Create(`"name": "second", "memory_mb": 256`)
	s.Get("/count").WantProblem(503, "HOST_FULL")
	second.Act("stop")
	s.Get("/count").WantBody("2").WantWake("hibernated")
}
