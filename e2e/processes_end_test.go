package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestServiceTakesItsWholeTreeWithIt(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	// Like a process manager, it puts its child in a group of its own.
	s.Serve(`echo $$ >/main; NAME=" $(cat /version)" setsid /app & wait`)
	s.Get("/hello").WantBody("hello ")
	s.Write("/version", "two")
	s.Sh("kill -9 $(cat /main)")
	rig.Eventually(t, "the next run serves", func() bool { return s.Get("/hello").Body == "hello two" })

	// A server that puts itself in the background lasts until the service is replaced.
	s.Serve(`pidof app || { NAME=" daemon" setsid /app & sleep 0.2; }`)
	s.Get("/hello").WantBody("hello daemon")
	s.Get("/count").WantBody("1")
	rig.Eventually(t, "the service has run again", func() bool {
		return strings.Contains(s.API("GET", "/services", "").Body, `"restarts":2`) || strings.Count(s.API("GET", "/logs", "").Body, "exit code 0") > 1
	})
	s.Get("/count").WantBody("2")
	s.Serve(`NAME=" new" exec /app`)
	s.Get("/hello").WantBody("hello new")
}

func TestStopOfAHibernatedSandboxSignalsItsProcesses(t *testing.T) {
	c := startCLI(t)
	s := c.Create(`"name": "store", "memory_mb": 128, "persistent": true`)
	for _, step := range []struct{ from, stop, saved string }{
		{"hibernate", "sandbox stop store", "unsaved"}, {"hibernate", "sandbox stop store --discard-memory", ""}, {"resume", "sandbox stop store --discard-memory", ""},
	} {
		s.Serve(`trap 'echo -n unsaved >/saved; exit' TERM; : >/saved; touch /dev/shm/ready; while sleep 0.1 || true; do :; done`)
		rig.Eventually(t, "the service is ready", func() bool { return s.Read("/dev/shm/ready").Status == 200 })
		s.Act(step.from)
		c.prints("is stopped", step.stop)
		s.API("DELETE", "/services/app", "").Want(200)
		s.Read("/saved").WantBody(step.saved)
	}
}

func TestWhatNeverSleepsIsBroughtBack(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	worker, asked := up.CreateApp(`"idle_timeout_seconds": 0`), up.CreateApp(`"idle_timeout_seconds": 0`)
	asked.Act("hibernate")
	back := func(after string, epoch int) {
		rig.Eventually(t, "it runs again after "+after, func() bool { r := worker.Record(); return r.State == "running" && r.Epoch == epoch })
	}
	worker.Get("/count").WantBody("1")
	up.Stop()
	up.Start()
	back("a restart of Rouse", 2)
	worker.Get("/count").WantBody("2")
	for epoch := 3; epoch <= 4; epoch++ {
		rig.Kill(t, worker.ID)
		back("a crash", epoch)
	}
	up.Signal(syscall.SIGKILL)
	rig.Kill(t, worker.ID)
	up.Start()
	back("a power cut", 5)
	asked.WantState("hibernated")
}

func TestWaitForACommandKeepsTheSandboxAwake(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	for _, clocks := range []string{`"persistent": true, "idle_timeout_seconds": 2`, `"ttl_seconds": 2`} {
		s := up.Create(`"memory_mb": 128, "keep_awake_seconds": 600, ` + clocks)
		waiter := attach(t, s, startProcess(s, `{"cmd": "sleep 5; exit 3"}`), 0)
		s.Clocks(`"keep_awake_seconds": 0`)
		waiter.wantClose(websocket.StatusNormalClosure)
		equal(t, "the exit in "+waiter.notes, strings.Contains(waiter.notes, `"exit_code":3`), true)
		rig.Eventually(t, "it falls idle afterwards", func() bool { return s.Record().State != "running" })
	}
}

func TestForkFailsInTheGuestAtItsProcessLimit(t *testing.T) {
	skipOnFirecracker(t)
	s := rig.StartUp(t).Create(`"memory_mb": 3072, "cpu": 2`)
	result := s.Exec(rig.JSON("cmd", "i=0; while [ $((i += 1)) -le 2100 ]; do sleep 9999 >/dev/null 2>&1 & done"))
	equal(t, "the shell's complaint in "+result.Stderr, strings.Contains(result.Stderr, "fork"), true)
	// The agent can still start a command, with which to end the others.
	equal(t, "the processes", s.Sh("set -- /proc/[0-9]*; echo $#; kill -9 -1"), "2000")
	equal(t, "the epoch", s.WantState("running").Epoch, 1)
}
