package soak

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

const compactAfter = time.Second

// system is Redis, an edge and a host daemon, each a process that can be killed alone.
type system struct {
	api, hostMetrics   *rig.Client
	redisPort, hostDir string
	daemons            [3]*daemon
}

type daemon struct {
	*rig.Process
	start func()
}

func startSystem(t *testing.T) *system {
	s := &system{api: rig.NewClient(t, rig.Address()), hostMetrics: rig.NewClient(t, rig.Address()), hostDir: t.TempDir()}
	// A write has no Idempotency-Key, so net/http does not repeat it on another connection.
	transport := s.api.HTTP.Transport.(*http.Transport)
	transport.DisableKeepAlives, transport.MaxIdleConnsPerHost = false, *sandboxes
	redis, redisDir, caddyfile := rig.Address(), t.TempDir(), filepath.Join(t.TempDir(), "Caddyfile")
	_, s.redisPort, _ = strings.Cut(redis, ":")
	_, port, _ := strings.Cut(s.api.Address, ":")
	const secret = "the secret of the soak test"
	rig.Must(t, os.WriteFile(caddyfile, fmt.Appendf(nil, `{
		admin off
		rouse {
			redis redis://%s
			api_key %s
			host_secret %q
		}
	}
	http://:%s {
		rouse_preview
		rouse_api
	}`, redis, rig.Key, secret, port), 0o600))
	startHost := func() *rig.Process {
		return rig.Start(t, []string{"ROUSE_HOST_SECRET=" + secret}, rig.Path("bin/rouse-hostd"), append(rig.HostFlags(), "--dir", s.hostDir,
			"--control", "http://"+s.api.Address, "--metrics", s.hostMetrics.Address, "--compact-after", compactAfter.String(), "--hibernate-on-exit")...)
	}
	for i, start := range []func() *rig.Process{
		func() *rig.Process { return rig.StartRedis(t, redis, redisDir) },
		func() *rig.Process { return rig.Start(t, nil, rig.Path("bin/rouse"), "run", "--config", caddyfile) },
		startHost,
	} {
		d := new(daemon)
		d.start, s.daemons[i] = func() { d.Process = start() }, d
		d.start()
	}
	s.api.AwaitHealthy()
	return s
}

// holding is one thing that could grow, with the growth that is only noise.
type holding struct {
	name         string
	value, slack float64
	// ofDaemon means that a kill starts it afresh.
	ofDaemon bool
}

const megabyte = 1 << 20

// measure stops the sandboxes, so that their memory images, which vary, are not counted.
func (r *run) measure() (all []holding) {
	t, s := r.t, r.system
	for _, w := range r.workers {
		w.Act("stop")
		w.wasStopped = true
	}
	for i, client := range []*rig.Client{s.api, s.hostMetrics} {
		name, metrics := []string{"edge", "host daemon"}[i], client.API("GET", "/metrics", "")
		// The collector's next goal is twice the live heap. Resident memory also has what Go has not given back yet.
		all = append(all,
			holding{name + "'s descriptors", metrics.Metric("process_open_fds"), 16, true},
			holding{name + "'s goroutines", metrics.Metric("go_goroutines"), 32, true},
			holding{name + "'s heap, MB", metrics.Metric("go_memstats_next_gc_bytes") / 2 / megabyte, 4, true},
			holding{name + "'s resident memory, MB", metrics.Metric("process_resident_memory_bytes") / megabyte, 16, true})
	}
	number := func(script string) (value float64) {
		_, err := fmt.Sscan(rig.Run(t, "sh", "-c", script, s.hostDir, s.redisPort), &value)
		rig.Must(t, err)
		return value
	}
	mark, count := filepath.Base(rig.RunDir(t, s.hostDir)), float64(len(r.workers))
	return append(all,
		holding{"Redis's data, MB", number(`redis-cli -p $1 info memory | sed -n 's/^used_memory_dataset://p'`) / megabyte, 1, false},
		holding{"mounts", float64(len(rig.Mounts(""))), 0, false},
		holding{"processes", number(`ls -d /proc/[0-9]* | wc -l`), 0, false},
		holding{"processes, mounts, cgroups and run files of the host", float64(len(rig.Traces(mark))), 0, false},
		holding{"network links", number(`ip -o link | wc -l`), 0, false},
		// A sandbox's file of events grows by half a megabyte, and is then cut down.
		holding{"the host's folder apart from disks, MB", number(`du -sk --exclude disk.img "$0"`) / 1024, count, false},
		// A disk takes more room until ext4 has used all of its journal once.
		holding{"the largest disk, MB", number(`du -k "$0"/sandboxes/*/disk.img | sort -rn`) / 1024, 64, false})
}

// measureAtRest first waits out the 15 seconds for which a busy host keeps more prepared machines.
func (r *run) measureAtRest() []holding {
	r.measure()
	time.Sleep(18 * time.Second)
	return r.measure()
}

// wantNoGrowth waits until nothing is held beyond first.
func (r *run) wantNoGrowth(when string, first []holding, sameDaemons bool) {
	var table strings.Builder
	for began := time.Now(); ; time.Sleep(time.Second) {
		grown := false
		table.Reset()
		for i, now := range r.measure() {
			if sameDaemons || !now.ofDaemon {
				grown = grown || now.value > first[i].value+now.slack
				fmt.Fprintf(&table, "\n%-55s %8.1f %8.1f", now.name, first[i].value, now.value)
			}
		}
		if !grown {
			r.t.Logf("at first, and %s:%s", when, &table)
			return
		} else if time.Since(began) > time.Minute {
			r.t.Errorf("something has grown; at first, and %s:%s", when, &table)
			return
		}
	}
}
