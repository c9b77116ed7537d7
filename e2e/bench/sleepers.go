package main

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// failure is Want for a goroutine that must not end the benchmark.
func failure(reply rig.Reply) error {
	if reply.Err != nil || reply.Status >= http.StatusBadRequest {
		return errors.New(reply.String())
	}
	return nil
}

// startWithSleepers returns one app among count hibernated sandboxes.
func startWithSleepers(b *bench, count int) guest {
	up := startUp(b)
	var makers errgroup.Group
	makers.SetLimit(6)
	for i := range count - 1 {
		makers.Go(func() error {
			name := fmt.Sprint("sleeper-", i)
			created := up.API("POST", "/v1/sandboxes", `{"name": "`+name+`", `+small+"}")
			return errors.Join(failure(created), failure(up.API("POST", "/v1/sandboxes/"+name+"/hibernate", "")))
		})
	}
	rig.Must(b, makers.Wait())
	return startGuest(b, up, apps["go"])
}

func measureSleepers(b *bench) {
	many, few := *sleepers, max(*sleepers/100, 1)
	large, small := startWithSleepers(b, many), startWithSleepers(b, few)
	among, against := fmt.Sprintf("%d real sleepers", many), fmt.Sprint("with ", few)

	took := interleave(*wakes, large.wakeFrom("hibernate"), small.wakeFrom("hibernate"))
	b.compare("Wake with "+among, "%.0f ms", took[0].median(), against, took[1].median(), atMost(1.2, 1))

	// The two idle side by side, for periods that each hold a heartbeat.
	const period = 10 * time.Second
	large.Act("hibernate")
	small.Act("hibernate")
	time.Sleep(calm)
	var idle [2]samples
	for range min(*rounds, 3) {
		meters := []func() float64{cpuMeter(b, large.up), cpuMeter(b, small.up)}
		time.Sleep(period)
		for i, used := range meters {
			idle[i] = append(idle[i], used()/period.Seconds())
		}
	}
	b.compare("Idle CPU with "+among, "%.1f ms/s", idle[0].median(), against, idle[1].median(), atMost(1.2, 1))

	ours, theirs := megabytes(large.up.Pid(), "status", "RssAnon"), megabytes(small.up.Pid(), "status", "RssAnon")
	each := (ours - theirs) * 1024 / float64(max(many-few, 1))
	b.rows = append(b.rows, row{
		measure: "Memory of edge and hostd with them", rouse: fmt.Sprintf("%.1f MB", ours), against: against, baseline: fmt.Sprintf("%.1f MB", theirs),
		result: fmt.Sprintf("%.1f KB each", each), target: "at most 20 KB", missed: each > 20,
	})
	var kilobytes float64
	_, err := fmt.Fscan(strings.NewReader(rig.Run(b, "du", "-sk", filepath.Join(large.up.Dir, "host", "sandboxes"))), &kilobytes)
	rig.Must(b, err)
	b.note("Disk of one of them", "%.1f MB", kilobytes/1024/float64(many))
	b.note("Redis memory of one of them", "%.1f KB", (redisInfo(b, large.up, "used_memory")-redisInfo(b, small.up, "used_memory"))/1024/float64(max(many-few, 1)))
	var bytes, events float64
	ask := `redis-cli -s "$0" memory usage "$1" samples 0; redis-cli -s "$0" xlen "$1"`
	_, err = fmt.Sscan(rig.Run(b, "sh", "-ec", ask, large.up.RedisSocket(), "{rouse}:v1:sandbox-events:"+large.ID), &bytes, &events)
	rig.Must(b, err)
	b.note("Redis memory of one event", "%.0f bytes", bytes/events)
}
