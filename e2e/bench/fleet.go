package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func measureFleet(b *bench) {
	large := simulate(b, *simulated)
	b.scope(func() { measureLists(b, large, simulate(b, 1000)) })
	small := simulate(b, *simulated/10)
	b.note("Redis memory of a simulated sandbox", "%.1f KB",
		(redisInfo(b, large.Up, "used_memory")-redisInfo(b, small.Up, "used_memory"))/1024/float64(len(large.ids)-len(small.ids)))

	random, batch := rand.New(rand.NewPCG(1, 1)), min(300, len(small.ids))
	for _, m := range []struct {
		what string
		cost func(*simulation, []uuid.UUID) float64
	}{
		{"due sandbox", (*simulation).sweep}, {"route look-up", (*simulation).lookUp}, {"state change", (*simulation).change},
	} {
		side := func(s *simulation) func() float64 {
			return func() float64 {
				ids := make([]uuid.UUID, batch)
				for i, at := range random.Perm(len(s.ids))[:batch] {
					ids[i] = s.ids[at]
				}
				return m.cost(s, ids) * 1000 / float64(batch)
			}
		}
		cost := interleave(*rounds, side(large), side(small))
		b.compare(fmt.Sprintf("CPU per %s, %d simulated", m.what, len(large.ids)), "%.0f µs", cost[0].median(),
			fmt.Sprint("with ", len(small.ids)), cost[1].median(), atMost(1.5, 1.1))
	}
	used := meterOf(b, redisPid(b, large.Up))
	large.change(large.ids[:batch])
	b.note("  Redis's part of it", "%.0f µs", used()*1000/float64(batch))
}

// Each of these returns the milliseconds of CPU that it costs the edge and Redis.

func (s *simulation) sweep(ids []uuid.UUID) float64 {
	all := s.expired.Load() + int64(len(ids))
	// None may be due before all are reported.
	reporting := stopwatch(func() { s.report(ids, 0) })
	s.report(ids, time.Duration(1.5*reporting)*time.Millisecond)
	used := cpuMeter(s.b, s.Up)
	rig.Eventually(s.b, "every due sandbox has been swept", func() bool { return s.expired.Load() >= all })
	return used()
}

// lookUp asks for a private port, which is refused once the edge has found the sandbox.
func (s *simulation) lookUp(ids []uuid.UUID) float64 {
	return s.each(ids, func(sandbox *rig.Sandbox) { sandbox.Get("/").Want(http.StatusUnauthorized) })
}

func (s *simulation) change(ids []uuid.UUID) float64 {
	return s.each(ids, func(sandbox *rig.Sandbox) { sandbox.Act("hibernate") })
}

func (s *simulation) each(ids []uuid.UUID, fn func(*rig.Sandbox)) float64 {
	used := cpuMeter(s.b, s.Up)
	for _, id := range ids {
		fn(&rig.Sandbox{Client: s.Client, ID: id.String()})
	}
	return used()
}

func measureLists(b *bench, large, small *simulation) {
	for _, list := range []struct{ name, query string }{{"all", ""}, {"a rare state", "state=stopped"}, {"two metadata pairs", "metadata=kind=app&metadata=team=rare"}} {
		page := func(s *simulation) func() float64 {
			return func() float64 {
				reply := s.API("GET", "/v1/sandboxes?"+list.query, "").Want(http.StatusOK)
				if n := strings.Count(reply.Body, `"id"`); n != 100 {
					b.Fatalf("a page of %d", n)
				}
				return reply.Took.Seconds() * 1000
			}
		}
		took := interleave(3**wakes, page(large), page(small))
		b.compare(fmt.Sprintf("A page of 100 among %d: %s", len(large.ids), list.name), "%.2f ms", took[0].median(), "among 1000", took[1].median(), atMost(2, 0))
	}
	took := interleave(5, func() float64 {
		return large.API("GET", "/v1/sandboxes?search=nowhere", "").Want(http.StatusOK).Took.Seconds() * 1000
	})
	b.note(fmt.Sprintf("A search of %d that finds nothing", len(large.ids)), "%.0f ms", took[0].median())
}
