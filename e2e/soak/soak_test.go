// Package soak puts real sandboxes to sleep and wakes them for as long as it is told to, with numbered writes
// and random kills of the daemons. Run it with `make soak`; docs/reliability.md has the method.
package soak

import (
	"flag"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

var (
	length     = flag.Duration("for", 0, "how long to run")
	sandboxes  = flag.Int("sandboxes", 8, "how many sandboxes sleep and wake at a time")
	hibernated = flag.Float64("hibernated", 0.021, "the share of the sleeps that are hibernations")
	stopped    = flag.Float64("stopped", 0.0022, "the share that are stops; the rest are pauses")
	killEvery  = flag.Duration("kill-every", 15*time.Second, "the mean time between kills, in the second half of the run")
	seed       = flag.Uint64("seed", uint64(time.Now().Unix()), "picks the sleeps and the kills")
	runsFile   = flag.String("runs", ".tools/soak.jsonl", "a file of the checkout, to which each run that passes adds its counts")
)

func TestMain(m *testing.M) {
	isolated.Enter()
	os.Exit(m.Run())
}

func TestSoak(t *testing.T) {
	if *length == 0 {
		t.Skip("NOT RUN: this takes as long as it is told to; see `make soak`")
	}
	t.Logf("seed %d", *seed)
	s, random := startSystem(t), rand.New(rand.NewPCG(*seed, 0))
	r := &run{t: t, system: s}
	for n := range *sandboxes {
		r.workers = append(r.workers, &worker{Sandbox: s.api.CreateApp(`"memory_mb": 128`), run: r, random: rand.New(rand.NewPCG(*seed, uint64(n+1)))})
	}

	// A kill would free whatever a daemon has leaked, so the daemons are measured over a stretch without one. Before
	// that, pools fill and the workspace's stream of events reaches its limit.
	r.work(func() {
		for time.Sleep(*length / 10); r.total().wakes() < 6000 && !t.Failed(); {
			time.Sleep(time.Second)
		}
	})
	first := r.measureAtRest()
	r.work(func() { time.Sleep(*length * 4 / 10) })
	r.wantNoGrowth("without faults", first, true)
	r.work(func() {
		for ends := time.Now().Add(*length / 2); time.Now().Before(ends) && !t.Failed(); {
			time.Sleep(min(time.Duration(random.Int64N(2*int64(*killEvery))), time.Until(ends)))
			r.strike(random)
		}
	})
	r.wantNoGrowth("after the faults", first, false)

	t.Logf("this run: %v", r.total())
	if !t.Failed() {
		t.Logf("all runs in %s: %v", *runsFile, addRun(t, r.total()))
	}
}

// run is the workers, and the faults that they meet.
type run struct {
	t       *testing.T
	system  *system
	workers []*worker
	// faults rises when a fault begins and when it is over, so it is odd during one.
	faults atomic.Int64
}

// work has every worker go round and round while meanwhile runs.
func (r *run) work(meanwhile func()) {
	var stop atomic.Bool
	var all sync.WaitGroup
	for _, w := range r.workers {
		w.Act("resume")
		all.Go(func() {
			for !stop.Load() && !r.t.Failed() {
				w.round()
			}
		})
	}
	defer func(began time.Time, before int) {
		r.t.Logf("%d wakes in %v", r.total().wakes()-before, time.Since(began).Round(time.Second))
	}(time.Now(), r.total().wakes())
	defer all.Wait()
	defer stop.Store(true)
	meanwhile()
}

// strike kills one daemon or all three, and starts them again. The fault is over when each worker has made a whole round since.
func (r *run) strike(random *rand.Rand) {
	r.faults.Add(1)
	defer r.faults.Add(1)
	victims := r.system.daemons[:]
	if pick := random.IntN(len(victims) + 1); pick < len(victims) {
		victims = victims[pick : pick+1]
	}
	for _, d := range victims {
		d.Signal(syscall.SIGKILL)
	}
	time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
	for _, d := range victims {
		d.start()
	}
	r.system.api.AwaitHealthy()
	for _, w := range r.workers {
		rounds := w.counts().Rounds
		rig.Eventually(r.t, w.ID+" works again", func() bool { return w.counts().Rounds > rounds+1 || r.t.Failed() })
	}
}

func (r *run) total() (sum counts) {
	for _, w := range r.workers {
		sum.add(w.counts())
	}
	sum.Runs, sum.Faults = 1, int(r.faults.Load()/2)
	return sum
}
