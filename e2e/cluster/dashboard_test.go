package cluster

import "testing"

func TestDashboardShowsADrainAndALostHost(t *testing.T) {
	t.Parallel()
	c := start(t, "")
	lost := c.Create(`"name": "lost", "memory_mb": 128, "persistent": true, "idle_timeout_seconds": 0, "deadline_seconds": 7200`)
	h := c.hostOf(lost)
	drained := c.hostOf(c.Create(`"memory_mb": 128, "persistent": true`))
	equal(t, "the second sandbox is on another host", drained != h, true)
	c.Browse("dashboard/cluster.js", map[string]func(){
		"cut the power": func() { c.cutPower(h) }, "stop storage": func() { c.storage.down.Store(true) }, "start storage": func() { c.storage.down.Store(false) },
	}, "LOST_HOST="+h.id, "DRAINED_HOST="+drained.id, "EDGE_ADDRESS="+c.edges[0].ip)
}
