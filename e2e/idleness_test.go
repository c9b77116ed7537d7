package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// keepDoing repeats fn until the function that it returns is called.
func keepDoing(t *testing.T, fn func()) (stop func()) {
	quit := make(chan struct{})
	done := background(func() rig.Reply {
		for {
			select {
			case <-quit:
				return rig.Reply{}
			case <-time.After(50 * time.Millisecond):
				fn()
			}
		}
	})
	stop = sync.OnceFunc(func() { close(quit); done() })
	t.Cleanup(stop)
	return stop
}

// outlast waits until a sandbox with an idle timeout of that many seconds has slept, which shows that clocks have had time to fire.
func outlast(c *rig.Client, seconds int) {
	c.Create(fmt.Sprintf(`"memory_mb": 128, "persistent": true, "idle_action": "pause", "idle_timeout_seconds": %d`, seconds)).Await("paused")
}

func TestIgnoredRequestsNeitherWakeNorCount(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp(`"ignore": [{"path": "/slow", "method": "get", "status": 204}, {"user_agent": "ExampleBot"}, {"path": "/stream*"}, {"websocket_protocol": "tab"}]`)
	tab, _, err := websocket.Dial(t.Context(), s.URL(3000, "/ws"), &websocket.DialOptions{HTTPClient: up.HTTP, Subprotocols: []string{"a", "tab"}}) //nolint:bodyclose // The library closes it.
	rig.Must(t, err)
	defer func() { _ = tab.CloseNow() }()
	up.OpenEvents(up.Request("GET", s.URL(3000, "/stream?n=100000&ms=50"), nil))
	s.Get("/slow").WantBody("done")
	crawl := func() rig.Reply { return s.Get("/hello", "User-Agent", "Mozilla/5.0 (compatible; examplebot/2.1)") }
	stop := keepDoing(t, func() {
		_ = tab.Write(t.Context(), websocket.MessageText, []byte("ping"))
		if check, page := s.Get("/slow?ms=100"), crawl(); check.Status != 200 && check.Status != 204 || page.Status != 200 && !strings.Contains(page.Body, "SANDBOX_ASLEEP") {
			t.Errorf("got %v and %v", check, page)
		}
	})
	s.Clocks(`"idle_timeout_seconds": 1`)
	epoch := s.Await("hibernated").Epoch
	outlast(up.Client, 1)
	equal(t, "the epoch", s.WantState("hibernated").Epoch, epoch)
	s.Get("/slow").Want(204)
	crawl().WantProblem(503, "SANDBOX_ASLEEP")
	s.Post("/slow", "").WantBody("done").WantWake("hibernated")
	stop()

	s.Await("hibernated")
	s.Clocks(`"ignore": []`)
	crawl().WantBody("hello")
	for rules, mention := range map[string]string{`{}`: "needs a path", `{"path": "/a*b"}`: "ignore[0].path", `{"path": "/", "status": 99}`: "status"} {
		s.API("PATCH", "/lifecycle", `{"ignore": [`+rules+`]}`).WantProblem(422, "INVALID_REQUEST", mention)
	}
}

func TestKeepAlivesLetASocketSleep(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	pinging, leaving, stopped, deleted := openSocket(t, s, "?ping=50"), openSocket(t, s, "?id=leaving"), openSocket(t, s, ""), up.CreateApp()
	pinging.CloseRead(t.Context())
	stop := keepDoing(t, func() {
		// One that is on its way as the guest freezes is answered at the next wake.
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_ = pinging.Ping(ctx)
	})
	s.Clocks(`"idle_timeout_seconds": 1`)
	epoch := s.Await("hibernated").Epoch
	stop()
	rig.Must(t, pinging.Ping(t.Context()))
	rig.Must(t, leaving.Close(websocket.StatusNormalClosure, ""))
	outlast(up.Client, 1)
	equal(t, "the epoch", s.WantState("hibernated").Epoch, epoch)
	s.Clocks(`"idle_timeout_seconds": 0`)
	rig.Eventually(t, "the app hears that one has left", func() bool { return seenBy(s)["leaving"] == 1 })

	s.Act("stop")
	stopped.wantGoodbye()
	last := openSocket(t, deleted, "")
	deleted.Act("hibernate")
	deleted.API("DELETE", "", "").Want(204)
	last.wantGoodbye()
}

type explanation struct {
	AwakeBecause []struct{ Reason, Detail, Until string } `json:"awake_because"`
	LastWake     struct {
		From, Reason, Request string
		Duration              float64 `json:"duration_ms"`
		Runtime               float64 `json:"runtime_ms"`
		Guest                 float64 `json:"guest_ms"`
		Hook                  float64 `json:"hook_ms"`
		Port                  float64 `json:"port_ms"`
	} `json:"last_wake"`
}

func explain(s *rig.Sandbox) (e explanation) {
	s.API("GET", "/lifecycle", "").Want(200).Decode(&e)
	return e
}

func awakeBecause(s *rig.Sandbox) (text string) {
	for _, obstacle := range explain(s).AwakeBecause {
		text += obstacle.Reason + ": " + obstacle.Detail + "; "
	}
	return text
}

func TestSleepAndWakeAreExplained(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp(`"idle_timeout_seconds": 600, "after_wake": {"cmd": "sleep 0.2"}`)
	s.Get("/count?secret=1").Want(200)
	rig.Eventually(t, "the request is the latest activity", func() bool { return awakeBecause(s) == "recent_activity: GET /count on port 3000; " })
	stream := s.Client.OpenEvents(s.Client.Request("GET", s.URL(3000, "/stream?n=2&ms=3600000"), nil))
	s.Clocks(`"idle_timeout_seconds": 0, "keep_awake_seconds": 600`)
	equal(t, "with everything", awakeBecause(s), "no_idle_timeout: idle_timeout_seconds is 0; keep_awake: keep_awake_seconds has not run out; "+
		"requests_in_flight: 1 in flight, among them GET /stream on port 3000; ")
	stream.Close()

	s.Act("stop")
	equal(t, "asleep", awakeBecause(s), "")
	s.Serve("/app -delay 2s")
	s.Post("/count?secret=1", "").WantBody("1")
	wake := explain(s).LastWake
	equal(t, "the wake", fmt.Sprint(wake.From, ", ", wake.Reason, ", ", wake.Request), "stopped, traffic, POST /count on port 3000")
	if parts := wake.Runtime + wake.Guest + wake.Hook; wake.Runtime <= 0 || wake.Hook < 200 || wake.Port <= 0 || wake.Duration+wake.Port < 2000 || parts > wake.Duration+1 || parts < wake.Duration-50 {
		t.Errorf("the parts of %+v", wake)
	}
}

func TestLeaseAndBusyCPUHoldOffSleep(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	const idle = `"memory_mb": 128, "persistent": true, "idle_timeout_seconds": 2, `
	const building = `"services": [{"name": "build", "cmd": "until [ -e /done ]; do :; done; exec sleep 900"}], "cpu": 0.2`
	leased, doomed := up.Create(idle+`"keep_awake_seconds": 600`), up.Create(`"memory_mb": 128, "ttl_seconds": 1, "keep_awake_seconds": 600`)
	busy, unwatched := up.Create(idle+building+`, "busy_cpu": 0.05`), up.Create(idle+building)
	unwatched.Await("hibernated")
	outlast(up.Client, 2)
	for _, s := range []*rig.Sandbox{leased, doomed, busy} {
		equal(t, "the epoch", s.WantState("running").Epoch, 1)
	}
	equal(t, "why it is awake", strings.HasPrefix(awakeBecause(busy), "recent_activity: CPU use of 0."), true)

	busy.Sh("touch /done")
	leased.Clocks(`"keep_awake_seconds": 3`)
	doomed.Clocks(`"keep_awake_seconds": 0`)
	busy.Await("hibernated")
	leased.Await("hibernated")
	doomed.Await("deleted")
	busy.API("PATCH", "/lifecycle", `{"busy_cpu": -1}`).WantProblem(422, "INVALID_REQUEST", "busy_cpu")
	busy.API("PATCH", "/lifecycle", `{"keep_awake_seconds": -1}`).WantProblem(422, "INVALID_REQUEST", "keep_awake_seconds")
}

func TestHooksRunAroundEachSleep(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp(`"before_sleep": {"cmd": "echo -n '<' >> /hooks"}, "after_wake": {"cmd": "sleep 0.2; echo -n '>' >> /hooks"}`)
	for i, sleep := range sleeps {
		s.Act(sleep.action)
		s.Read("/hooks").WantBody(strings.Repeat("<>", i+1))
	}

	s.Act("hibernate")
	s.Fork(1)[0].Read("/hooks").WantBody("<><><><>")
	s.Act("resume")

	// A socket that talks all through a stop does not undo it.
	ws := openSocket(t, s, "")
	stop := keepDoing(t, func() { _ = ws.Write(t.Context(), websocket.MessageText, []byte("chatter")) })
	s.Clocks(`"before_sleep": {"cmd": "sleep 0.5"}`)
	s.Act("stop")
	stop()
	s.Clocks(`"before_sleep": {}`) // It waits for any wake.
	s.WantState("stopped")
	s.Act("resume")

	// A hook that fails stops neither the sleep nor the wake.
	s.Clocks(`"before_sleep": {"cmd": "sleep 900", "timeout_seconds": 1}, "after_wake": {"cmd": "echo broken >&2; exit 3"}`)
	equal(t, "the state", s.Act("pause").State, "paused")
	s.Get("/hello").WantBody("hello")
	events := s.API("GET", "/events", "").Body
	for _, failure := range []string{"before_sleep was killed after 1 s", `after_wake ended with exit code 3\nbroken`} {
		equal(t, "the events say that "+failure, strings.Contains(events, failure), true)
	}
	s.Clocks(`"before_sleep": {}`)
	equal(t, "the hook is gone", strings.Contains(s.API("GET", "/lifecycle", "").Body, `"before_sleep":{}`), true)
	s.API("PATCH", "/lifecycle", `{"after_wake": {"cmd": "true", "timeout_seconds": 301}}`).WantProblem(422, "INVALID_REQUEST", "after_wake.timeout_seconds")
}
