package cluster

import (
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestStacks(t *testing.T) {
	t.Parallel()
	c := start(t, "", "--memory-mb", "256")
	c.pooledConnectionCrossesHosts()
	c.scheduleFiresOnceAPeriod()
}

func (c *cluster) pooledConnectionCrossesHosts() {
	web := c.CreateApp(`"network": "shop"`)
	db := c.CreateTCPApp(`"name": "db", "network": "shop", "ports": [{"port": 3000, "visibility": "public"}, {"port": 4000, "protocol": "tcp"}]`)
	equal(c.t, "they share a host", c.hostOf(web) == c.hostOf(db), false)
	for _, word := range []string{"first", "second"} {
		c.act(web, "hibernate", "").Want(200)
		c.act(db, "hibernate", "").Want(200)
		web.Get("/pooled?to=db.internal:4000&word=" + word).WantBody(word)
	}
	db.Get("/open").WantBody("1")
	web.API("DELETE", "", "").Want(204)
	rig.Eventually(c.t, "the connection has ended with its client", func() bool { return db.Get("/open").Body == "0" })
	db.API("DELETE", "", "").Want(204)
}

func (c *cluster) scheduleFiresOnceAPeriod() {
	const period = 10
	s := c.Create(`"memory_mb": 128, "persistent": true, "idle_timeout_seconds": 1, "schedules": [{"name": "tick", "cron": "*/10 * * * * *", "cmd": "date +%s >>/ticks"}]`).Via(c.edges[1].Client)
	awaitRuns := func(count int) {
		rig.Eventually(c.t, "there are more runs", func() bool { return len(s.Details("schedule")) >= count })
	}
	// untilJustBefore returns a moment before the next run is due.
	untilJustBefore := func() {
		time.Sleep(time.Until(time.Now().Truncate(period * time.Second).Add(period*time.Second - 200*time.Millisecond)))
	}
	awaitRuns(1)
	untilJustBefore()
	c.edges[0].Signal(syscall.SIGKILL)
	awaitRuns(2)
	c.startEdge(c.edges[0])
	untilJustBefore()
	c.redis.stopWhile(func() { time.Sleep(time.Second) })
	c.settle()
	awaitRuns(4)

	s.Clocks(`"schedules": [], "idle_timeout_seconds": 0`)
	var periods []int
	for tick := range strings.FieldsSeq(s.Sh("cat /ticks")) {
		at, _ := strconv.Atoi(tick)
		periods = append(periods, at/period)
	}
	for n := range periods {
		equal(c.t, "the period of a run, among "+s.Sh("echo $(cat /ticks)"), periods[n], periods[0]+n)
	}
	rig.Eventually(c.t, "each run has one event", func() bool {
		return slices.Equal(s.Details("schedule"), slices.Repeat([]string{"tick ended with exit code 0"}, len(periods)))
	})
}
