package inprocess

import (
	"strconv"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestDrainMovesEverythingAndKeepsItsState(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2, hosts: 2, storage: true, lease: 2 * shortLease})
	running := c.CreateApp()
	running.Get("/count").WantBody("1")
	running.Write("/file", "kept")
	hibernated, stopped, from := beside(running), beside(running), c.hostOf(running)
	hibernated.Act("hibernate")
	stopped.Act("stop")
	snapshot := running.Snapshot()
	rig.Eventually(t, "the snapshot is replicated", func() bool {
		return strings.Contains(c.API("GET", "/v1/snapshots/"+snapshot, "").Body, `"replicated"`)
	})

	c.API("POST", "/v1/hosts/"+from.id+"/drain", "").Want(200)
	// Requests through both edges go on during the move, and none is refused, lost or repeated.
	count := 1
	rig.Eventually(t, "the running sandbox has moved", func() bool {
		count++
		running.Via(c.edge(count)).Get("/count").WantBody(strconv.Itoa(count))
		return c.hostOf(running) != from
	})
	from.await("drained")
	from.cutPower()
	for _, want := range []struct {
		*rig.Sandbox
		state string
		count int
	}{{running, "running", count + 1}, {hibernated, "hibernated", 2}, {stopped, "stopped", 1}, {c.Create(`"from_snapshot": "` + snapshot + `"`), "running", 2}} {
		equal(t, "it is on the drained host", want.Await(want.state).Host == from.id, false)
		want.Get("/count").WantBody(strconv.Itoa(want.count))
		want.Read("/file").WantBody("kept")
	}
	equal(t, "its history has the move", strings.Contains(running.API("GET", "/events", "").Body, `"type":"moved"`), true)
}

func TestDrainWithoutStorageSaysWhyAndMovesNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{hosts: 2})
	s := c.CreateApp()
	from := c.hostOf(s)
	c.API("POST", "/v1/hosts/"+from.id+"/drain", "").Want(200)
	from.awaitMention("no object storage")
	record := s.WantState("running")
	equal(t, "its host", record.Host, from.id)
	equal(t, "its epoch", record.Epoch, 1)
	c.API("DELETE", "/v1/hosts/"+from.id+"/drain", "").Want(200)
	from.await("alive")
}

func TestWakeOnAFullHostMakesRoomOrMoves(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2, hosts: 2, storage: true, limits: hostapi.Capacity{MemoryMB: 256}})
	s := c.CreateApp()
	s.Get("/count").WantBody("1")
	s.Act("hibernate")
	home, neighbour, far := c.hostOf(s), c.Create(`"memory_mb": 256`), c.Create(`"memory_mb": 256`)
	if c.hostOf(far) == home {
		neighbour, far = far, neighbour
	}
	s.Get("/count").WantProblem(503, "HOST_FULL", "256 MB", "no other host")

	// A paused neighbour gives way, although the other host has room too.
	neighbour.Act("pause")
	far.Act("stop")
	s.Get("/count").WantBody("2")
	equal(t, "its host", s.Record().Host, home.id)
	neighbour.Await("hibernated")

	s.Act("hibernate")
	neighbour.Act("resume")
	for _, reply := range together(10, func(i int) rig.Reply { return s.Via(c.edge(i)).Get("/count") }) {
		reply.Want(200)
	}
	s.Get("/count").WantBody("13")
	equal(t, "its new host", s.Record().Host, far.Record().Host)
	rig.Eventually(t, "the old host has removed its copy", func() bool { return !home.hasDisk(s) })
}

func TestSleeperIsRescuedFromALostHost(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2, hosts: 2, storage: true, lease: shortLease})
	s := c.CreateApp()
	s.Get("/count").WantBody("1")
	neverSlept, lost := beside(s), c.hostOf(s)
	c.replicate(s)
	s.API("PUT", "/ports/4000", `{"visibility": "public"}`).Want(200)
	lost.cutPower()
	lost.await("lost")
	equal(t, "its host after a read", s.WantState("hibernated").Host, lost.id)

	for _, reply := range together(10, func(i int) rig.Reply { return s.Via(c.edge(i)).Get("/count") }) {
		reply.Want(200)
	}
	s.Get("/count").WantBody("12")
	equal(t, "a setting that is later than the replica is kept", strings.Contains(s.API("GET", "/ports", "").Body, `"port":4000`), true)
	neverSlept.Await("failed")
	neverSlept.Via(c.edge(1)).Get("/hello").WantProblem(503, "HOST_LOST")

	lost.start()
	rig.Eventually(t, "the old host has removed its copy", func() bool { return !lost.hasDisk(s) })
	s.Get("/count").WantBody("13")
	patiently(t, func() rig.Reply { return neverSlept.Get("/hello") }).WantBody("hello")
}

func TestOutdatedReplicaIsUsedOnlyWithConsent(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2, hosts: 2, storage: true, lease: shortLease})
	s := c.CreateApp()
	s.Write("/file", "replicated")
	c.replicate(s)
	s.Write("/file", "later")
	lost := c.hostOf(s)
	lost.stop() // Its machine runs on.
	s.Await("failed")

	s.Get("/hello").WantProblem(503, "HOST_LOST", "accept_rollback")
	s.API("POST", "/resume", "").WantProblem(409, "ROLLBACK_REQUIRED")
	equal(t, "its host after the refusals", s.Record().Host, lost.id)
	s.Via(c.edge(1)).API("POST", "/resume", `{"accept_rollback": true}`).Want(200)
	s.Read("/file").WantBody("replicated")
	equal(t, "the record owns up to the rollback", strings.Contains(s.Record().LastError, "rolled back"), true)

	lost.start()
	rig.Eventually(t, "the old host has ended its copy", func() bool {
		machines, err := lost.runtime.Holding()
		return err == nil && len(machines) == 0
	})
	s.Read("/file").WantBody("replicated")
}
