package main

import (
	"context"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// measureBusy times wakes that have company.
func measureBusy(b *bench) {
	b.scope(func() { measureBesideAWriter(b) })
	b.scope(func() { measureIdleSockets(b) })
}

func measureBesideAWriter(b *bench) {
	up := startToday(b)
	g, writer := up.startHello(), up.Create(small)
	writer.API("PUT", "/services/writer", `{"cmd": "while :; do dd if=/dev/zero of=/file bs=1M count=64 conv=fsync 2>/dev/null; done"}`).Want(http.StatusOK)
	writer.Act("pause")
	g.rest()
	took := interleave(*wakes, func() float64 {
		g.dropCache()
		defer g.rest()
		writer.Act("resume")
		defer writer.Act("pause")
		time.Sleep(calm + rand.N(calm)) // The wake meets the writer at any point of its cycle.
		return stopwatch(g.request)
	}, g.coldWake(g.request))
	b.compare("A wake beside a guest that writes and syncs", "%.0f ms", took[0].median(), "a quiet host", took[1].median(), atMost(2, 1.3))
}

func measureIdleSockets(b *bench) {
	const count = 300
	up, ctx := startToday(b), context.Background()
	g, plain := up.startHello(), up.startHello()
	var sockets []*websocket.Conn
	echo := func(conn *websocket.Conn) {
		rig.Must(b, conn.Write(ctx, websocket.MessageText, []byte("hi")))
		_, _, err := conn.Read(ctx)
		rig.Must(b, err)
	}
	for range count {
		conn, _, err := websocket.Dial(ctx, g.URL(3000, "/ws"), &websocket.DialOptions{HTTPClient: up.HTTP}) //nolint:bodyclose // The library closes it.
		rig.Must(b, err)
		b.Cleanup(func() { _ = conn.CloseNow() })
		sockets = append(sockets, conn)
	}
	g.rest()
	plain.rest()
	took := interleave(*wakes, g.coldWake(func() { echo(sockets[rand.N(count)]) }), plain.coldWake(plain.request))
	for _, conn := range sockets {
		echo(conn)
	}
	b.compare("First echo on one of 300 idle WebSockets", "%.0f ms", took[0].median(), "a plain wake", took[1].median(), atMost(2, 1.2))
}

func measureBurst(b *bench) {
	const count = 20
	var sides []func() float64
	var middles [2]samples
	for i, v := range startVersions(b) {
		var sleepers []sleeper
		for range count {
			sleepers = append(sleepers, v.startHello())
		}
		sides = append(sides, func() float64 {
			for _, s := range sleepers {
				s.Act("hibernate")
			}
			for _, s := range sleepers {
				s.awaitStored()
				s.dropCache()
			}
			each := make(samples, count)
			last := timed(func() {
				var clients errgroup.Group
				for n, s := range sleepers {
					clients.Go(func() (err error) { each[n] = stopwatch(func() { err = s.answer() }); return err })
				}
				rig.Must(b, clients.Wait())
			})
			middles[i] = append(middles[i], each.median())
			return last
		})
	}
	took := interleave(*largeRounds, sides...)
	b.compare("20 wakes at once, the median", "%.0f ms", middles[0].median(), "the release's last", took[1].median(), atMost(0.55, 0.35))
	b.compare("20 wakes at once, the last", "%.0f ms", took[0].median(), "the release's last", took[1].median(), atMost(1, 0.7))
}
