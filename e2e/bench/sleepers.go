package main

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/e2e/internal/rig"
)

// startWithSleepers returns one app among count hibernated sandboxes.
func startWithSleepers(b *bench, count int) guest {
	up := startUp(b)
	var makers errgroup.Group
	makers.SetLimit(3)
	for i := range count - 1 {
		makers.Go(func() error {
			name := fmt.Sprint("sleeper-", i)
			for _, reply := range []rig.Reply{
				up.API("POST", "/v1/sandboxes", `{"name": "`+name+`", `+small+"}"), up.API("POST", "/v1/sandboxes/"+name+"/hibernate", ""),
			} {
				if reply.Err != nil || reply.Status >= http.StatusBadRequest {
					return errors.New(reply.String())
				}
			}
			return nil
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
}
