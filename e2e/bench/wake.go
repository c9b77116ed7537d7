package main

import (
	"fmt"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/e2e/internal/rig"
)

// timed returns the milliseconds that wake takes, once the work of going to sleep has died down.
func timed(wake func()) float64 {
	syscall.Sync()
	time.Sleep(400 * time.Millisecond)
	began := time.Now()
	wake()
	return time.Since(began).Seconds() * 1000
}

func measureWakes(b *bench, up *rig.Up, app *rig.Sandbox, rounds int) []row {
	app.Act("restart") // Drops the heap that the warm load grew, which the bare guest does not have.
	bare := startBare(b, bundleOf(b, up, app))
	var rows []row
	for _, m := range []struct {
		action, state, against string
		sleep, wake            func()
	}{
		{"pause", "paused", "resume on runsc's control socket", bare.pause, bare.resume},
		{"hibernate", "hibernated", "runsc restore", bare.checkpoint, bare.restore},
		{"stop", "stopped", "runsc run", bare.delete, bare.run},
	} {
		b.Logf("wakes from %s", m.state)
		ours, theirs := interleave(rounds, func() float64 {
			app.Act(m.action)
			return timed(func() { rig.Must(b, firstAnswer(up.Address, hostOf(app))) })
		}, func() float64 {
			m.sleep()
			return timed(func() { m.wake(); bare.request() })
		})
		r := row{
			"First byte from " + m.state, fmt.Sprintf("%.1f ms", ours), m.against, fmt.Sprintf("%.1f ms", theirs),
			fmt.Sprintf("%.2fx", ours/theirs), "at most 1.5x", ours <= 1.5*theirs,
		}
		if m.state == "paused" {
			r.result, r.target, r.met = fmt.Sprintf("%+.1f ms", ours-theirs), "at most +10 ms", ours <= theirs+10
		}
		rows = append(rows, r)
	}
	return rows
}
