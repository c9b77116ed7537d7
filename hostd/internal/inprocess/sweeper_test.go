package inprocess

import (
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestIdleSandboxSleepsOnceWhileTwoEdgesSweep(t *testing.T) {
	t.Parallel()
	for _, sleep := range sleeps {
		t.Run(sleep.action, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, options{edges: 2})
			s := c.CreateApp()
			used := time.Now()
			s.Via(c.edge(1)).Get("/count").WantBody("1")
			s.Clocks(`"idle_timeout_seconds": 1, "idle_action": "` + sleep.action + `"`)
			equal(t, "the epoch", s.Await(sleep.state).Epoch, 1)
			equal(t, "it slept before its timeout", time.Since(used) < time.Second, false)
			events := s.API("GET", "/events", "").Want(200).Body
			equal(t, "the sleeps in "+events, strings.Count(events, `"to":"`+sleep.state+`"`), 1)
			s.Get("/count").WantBody(map[bool]string{true: "1", false: "2"}[sleep.action == "stop"]).WantWake(sleep.state)
		})
	}
}

func TestRequestThroughOneEdgeHoldsOffTheSweepOfBoth(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2})
	s := c.CreateApp() // The first edge now has a claim that it does not use.
	busy := keepBusy(s.Via(c.edge(1)))
	s.Clocks(`"idle_timeout_seconds": 1`)
	c.outlast(3)
	equal(t, "the epoch", s.WantState("running").Epoch, 1)
	busy.Close()
	s.Await("hibernated")
}

func TestOtherEdgeSweepsWhenOneHasStopped(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2})
	s := c.CreateApp()
	keepBusy(s)
	s.Clocks(`"idle_timeout_seconds": 1`)
	c.edges[0].stop()
	s.Via(c.edge(1)).Await("hibernated")
}

func TestTTLDeletesOnlyAfterIdleness(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2})
	s := c.CreateApp(`"name": "short"`)
	busy := keepBusy(s)
	s.Clocks(`"persistent": false, "ttl_seconds": 2`)
	c.outlast(3)
	s.WantState("running")
	ended := time.Now()
	busy.Close()
	equal(t, "deleted_reason", s.Await("deleted").DeletedReason, "ttl")
	if idle := time.Since(ended); idle < 1500*time.Millisecond {
		t.Errorf("deleted after %v of idleness; the TTL is 2s", idle)
	}
	s.Get("/hello").WantProblem(404, "SANDBOX_NOT_FOUND")
	equal(t, "its disk is left", c.hosts[0].hasDisk(s), false)

	asleep := c.Create(`"name": "short"`)
	asleep.Act("hibernate")
	asleep.Clocks(`"ttl_seconds": 1`)
	equal(t, "deleted_reason of a sleeper", asleep.Await("deleted").DeletedReason, "ttl")
}

func TestDeadlineDeletesABusySandbox(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2})
	s, spared := c.CreateApp(), c.Create(`"deadline_seconds": 3600`)
	spared.Clocks(`"deadline_seconds": 3`)
	spared.Clocks(`"deadline_seconds": 0`)
	cut := background(func() rig.Reply { return s.Get("/hang") })
	rig.Eventually(t, "the request is in the app", func() bool { return s.Read("/hanging").Status == 200 })
	set := time.Now()
	s.API("POST", "/resume", `{"deadline_seconds": 3}`).Want(200)
	cut().WantProblem(502, "SANDBOX_INTERRUPTED")
	equal(t, "deleted_reason", s.Await("deleted").DeletedReason, "deadline")
	if time.Since(set) < 3*time.Second {
		t.Error("deleted before its deadline")
	}
	spared.WantState("running")
}

func TestPausedSandboxIsHibernatedAtThePauseLimit(t *testing.T) {
	t.Parallel()
	s := startCluster(t, options{edges: 2, pauseLimit: 2 * time.Second}).CreateApp()
	s.Get("/count").WantBody("1")
	asked := time.Now()
	s.Act("pause")
	s.Await("hibernated")
	if time.Since(asked) < 2*time.Second {
		t.Error("hibernated before the limit")
	}
	s.Get("/count").WantBody("2").WantWake("hibernated")
}

func TestDeletionWaitsForAnAbsentHost(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2, lease: shortLease})
	deleted, expiring, kept, h := c.CreateApp(), c.CreateApp(), c.CreateApp(), c.hosts[0]
	kept.Get("/count").WantBody("1")
	expiring.Clocks(`"deadline_seconds": 5`)
	h.stop()
	deleted.API("DELETE", "", "").Want(204)
	h.await("lost")
	equal(t, "the failure names the host", strings.Contains(kept.Await("failed").LastError, h.id), true)
	equal(t, "deleted_reason with no host", expiring.Await("deleted").DeletedReason, "deadline")
	equal(t, "the host still has the deleted sandbox", h.hasDisk(deleted), true)

	h.start()
	rig.Eventually(t, "the host has carried out the deletions", func() bool { return !h.hasDisk(deleted) && !h.hasDisk(expiring) })
	deleted.WantState("deleted")
	deleted.Via(c.edge(1)).Get("/hello").WantProblem(404, "SANDBOX_NOT_FOUND")
	kept.Await("running")
	patiently(t, func() rig.Reply { return kept.Get("/count") }).WantBody("2")
	machines, err := h.runtime.Holding()
	rig.Must(t, err)
	equal(t, "the machines", len(machines), 1)
}
