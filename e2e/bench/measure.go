package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/rig"
)

type samples []float64

func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(q*float64(len(s))))-1]
}

func (s samples) median() float64 { return s.quantile(0.5) }

// interleave runs the sides in turn, with another going first in each round.
func interleave(rounds int, sides ...func() float64) []samples {
	all := make([]samples, len(sides))
	for round := range rounds {
		for i := range sides {
			side := (round + i) % len(sides)
			all[side] = append(all[side], sides[side]())
		}
	}
	return all
}

// calm outlasts what either side does in the background after its last step, such as making a spare.
const calm = 450 * time.Millisecond

// timed returns the milliseconds that fn takes on a machine that has come to rest.
func timed(fn func()) float64 {
	syscall.Sync()
	time.Sleep(calm)
	return stopwatch(fn)
}

func stopwatch(fn func()) float64 {
	began := time.Now()
	fn()
	return time.Since(began).Seconds() * 1000
}

// megabytes reads one figure of a process from a file such as /proc/PID/status.
func megabytes(pid int, file, name string) float64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // A process that has ended holds nothing.
	_, rest, _ := strings.Cut(string(text), "\n"+name+":")
	var kilobytes float64
	_, _ = fmt.Sscan(rest, &kilobytes)
	return kilobytes / 1024
}

// redisInfo reads one figure from the private Redis.
func redisInfo(b *bench, up *rig.Up, name string) (figure float64) {
	_, rest, _ := strings.Cut(rig.Run(b, "redis-cli", "-s", up.RedisSocket(), "info"), "\n"+name+":")
	_, err := fmt.Sscan(rest, &figure)
	rig.Must(b, err)
	return figure
}

// cpuMeter returns a function that gives the milliseconds of CPU that the edge, the host daemon and Redis have used since.
func cpuMeter(b *bench, up *rig.Up) func() float64 { return meterOf(b, up.Pid(), redisPid(b, up)) }

func redisPid(b *bench, up *rig.Up) int { return int(redisInfo(b, up, "process_id")) }

func meterOf(b *bench, pids ...int) func() float64 {
	read := func() (total float64) {
		for _, pid := range pids {
			var used unix.Timespec
			rig.Must(b, unix.ClockGettime(int32(^pid<<3|2), &used)) // This is how the kernel numbers a process's clock.
			total += float64(used.Nano()) / 1e6
		}
		return total
	}
	before := read()
	return func() float64 { return read() - before }
}
