package main

import (
	"fmt"
	"strings"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func measureWakes(b *bench) {
	up := startUp(b)
	g := startGuest(b, up, apps["go"])
	b.scope(func() {
		base := startBaseline(g)
		measurePaused(b, g, base)
		measureBoots(b, g, base)
	})
	measureCrowd(b, g)
	g.delete()
	for name := range strings.SplitSeq(*languages, ",") {
		b.scope(func() { measureHibernated(b, startGuest(b, up, apps[name])) })
	}
}

func measurePaused(b *bench, g guest, base baseline) {
	// These are so short that the scheduler adds much to their spread.
	took := interleave(2**wakes, g.wakeFrom("pause"), func() float64 { g.request(); return timed(g.request) }, base.fromPaused)
	ours, theirs := took[0].median(), took[2].median()
	b.compare("First byte from paused", "%.2f ms", ours, "a warm request, new connection", took[1].median(), atMost(3, 1.5))
	b.rows = append(b.rows, row{
		measure: "  the same", rouse: fmt.Sprintf("%.2f ms", ours), against: "bare " + base.name + " resume", baseline: fmt.Sprintf("%.2f ms", theirs),
		result: fmt.Sprintf("%+.1f ms", ours-theirs), target: "at most +10 ms", missed: ours > theirs+10,
	})
}

func measureBoots(b *bench, g guest, base baseline) {
	took := interleave(*wakes, g.wakeFrom("stop"), func() float64 {
		var made *rig.Sandbox
		defer func() { g.in(made).delete() }()
		return timed(func() { made = g.up.Create(small); made.Sh("true") })
	}, base.fromNothing)
	against := "bare " + base.name + " boot"
	b.compare("First byte from stopped", "%.0f ms", took[0].median(), against, took[2].median(), atMost(1.3, 0.8))
	b.compare("Create to first exec", "%.0f ms", took[1].median(), against, took[2].median(), atMost(1.3, 0.8))
}

func measureHibernated(b *bench, g guest) {
	base := startBaseline(g)
	sides := []func() float64{g.wakeFrom("hibernate"), base.fromImage}
	if g.app == apps["go"] {
		// The wake just before has taken what the host had ready.
		other := startGuest(b, g.up, g.app)
		defer other.delete()
		sides = append(sides, func() float64 {
			other.Act("hibernate")
			g.Act("hibernate")
			timed(other.request)
			return stopwatch(g.request)
		})
	}
	took := interleave(*wakes, sides...)
	against := "bare " + base.name + " restore"
	want := atMost(1.1, 0.6)
	if g.app == apps["go"] {
		want.limit = 0.9
	}
	b.compare("First byte from hibernated, "+g.app.name, "%.0f ms", took[0].median(), against, took[1].median(), want)
	b.compare("  its p99", "%.0f ms", took[0].quantile(0.99), "its median", took[0].median(), atMost(2, 0))
	if len(took) > 2 {
		b.compare("  straight after another wake", "%.0f ms", took[2].median(), against, took[1].median(), goal{})
	}
	g.delete()
}

func measureCrowd(b *bench, g guest) {
	crowd := func() { rig.Must(b, g.crowd(*waiters)) }
	took := interleave((*wakes+2)/3, func() float64 {
		g.Act("hibernate")
		return timed(crowd)
	}, func() float64 { return g.wakeFrom("hibernate")() + timed(crowd) })
	b.compare(fmt.Sprintf("%d waiters on one sleeper, last answer", *waiters), "%.0f ms", took[0].median(),
		fmt.Sprintf("one wake and %d warm requests", *waiters), took[1].median(), atMost(1.5, 1.1))
}
