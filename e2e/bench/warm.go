package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func measureWarm(b *bench) {
	g := startGuest(b, startUp(b), apps["go"])
	startNativeServer(g)
	const stock = "Caddy's reverse_proxy"
	compareProxies(b, "native server", stock, atLeast(1.5, 2), g.port(nativePort), startCaddy(g, nativePort), startNginx(g, nativePort))
	compareProxies(b, "real guest", stock, atLeast(1.2, 0), g.site, startCaddy(g, 3000), startNginx(g, 3000))
	countRedisCalls(b, g)
}

// compareProxies takes Rouse, Caddy and perhaps nginx.
func compareProxies(b *bench, backend, stock string, want goal, proxies ...site) {
	for _, conns := range []int{*connections / 8, *connections} {
		sides, slowest := make([]func() float64, len(proxies)), make([]samples, len(proxies))
		for i, proxy := range proxies {
			sides[i] = func() float64 {
				// Each has opened its connections to the backend by the time that counts.
				_, err := proxy.load(conns, *length/8)
				rig.Must(b, err)
				took, err := proxy.load(conns, *length)
				rig.Must(b, err)
				slowest[i] = append(slowest[i], took.quantile(0.99))
				return float64(len(took)) / length.Seconds()
			}
		}
		rates := interleave(*rounds, sides...)
		b.compare(fmt.Sprintf("Warm requests, %s, %d connections", backend, conns), "%.0f/s", rates[0].median(), stock, rates[1].median(), want)
		if len(proxies) > 2 {
			b.compare("  their p99", "%.1f ms", slowest[0].median(), stock, slowest[1].median(), atMost(1, 0))
			b.compare("  the same requests", "%.0f/s", rates[0].median(), "nginx", rates[2].median(), goal{})
		}
	}
}

// countRedisCalls has a trickle for its baseline. Sweeps and batches of activity run on timers, so one request a batch causes as many calls as thousands do.
func countRedisCalls(b *bench, g guest) {
	calls := func(during func()) float64 {
		before := redisInfo(b, g.up, "total_reads_processed")
		during()
		return redisInfo(b, g.up, "total_reads_processed") - before
	}
	var served samples
	var err error
	var took float64
	loaded := calls(func() { took = stopwatch(func() { served, err = g.load(*connections/8, *length) }) })
	rig.Must(b, err)
	trickle := calls(func() {
		for began := time.Now(); time.Since(began).Seconds()*1000 < took; time.Sleep(50 * time.Millisecond) {
			g.Get("/hello").Want(http.StatusOK)
		}
	})
	b.rows = append(b.rows, row{
		measure: fmt.Sprintf("Redis calls during %d warm requests", len(served)), rouse: fmt.Sprint(loaded), against: "the same time at 20 requests/s", baseline: fmt.Sprint(trickle),
		result: fmt.Sprintf("%.3f each", max(loaded-trickle, 0)/float64(len(served))), target: "none", missed: loaded > 1.25*trickle,
	})
}
