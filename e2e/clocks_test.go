package e2e

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// onTime is the second that a clock may be late by. The tests that use it
// against a sleep run alone, so that a busy machine does not stretch the sleep itself.
const onTime = time.Second

func TestUseLongerThanTheIdleTimeoutEndsWhole(t *testing.T) {
	up := rig.StartUp(t)
	const pieces, gap = 12, 250 * time.Millisecond
	uses := map[string]func(*testing.T, *rig.Sandbox){
		"download": func(_ *testing.T, s *rig.Sandbox) {
			s.Get("/stream?n=12&ms=250&size=65536").WantBody(strings.Repeat("x", pieces*65536))
		},
		"upload": func(_ *testing.T, s *rig.Sandbox) {
			body := noise(pieces << 16)
			reader, writer := io.Pipe()
			go func() {
				for i := range pieces {
					time.Sleep(gap)
					_, _ = writer.Write(body[i<<16:][:1<<16])
				}
				_ = writer.Close()
			}()
			s.Client.Do(s.Client.Request("POST", s.URL(3000, "/once"), reader)).WantBody(digestOf(body))
		},
		"events with gaps over the timeout": func(_ *testing.T, s *rig.Sandbox) {
			s.Get("/stream?n=2&ms=1500").WantBody("data: 0\n\ndata: 1\n\n")
		},
		"busy WebSocket": func(t *testing.T, s *rig.Sandbox) {
			ws := openSocket(t, s, "")
			for range pieces {
				time.Sleep(gap)
				ws.echo("tick")
			}
		},
		"silent exec": func(t *testing.T, s *rig.Sandbox) { equal(t, "the output", s.Sh("sleep 3; echo done"), "done") },
	}
	for name, use := range uses {
		t.Run(name, func(t *testing.T) {
			s := up.For(t).CreateApp()
			s.Clocks(`"idle_timeout_seconds": 1`)
			use(t, s)
			ended := time.Now()
			equal(t, "the epoch", s.WantState("running").Epoch, 1)
			s.Await("hibernated")
			// The last byte leaves the guest a moment before the client has it.
			if idle := time.Since(ended); idle < 800*time.Millisecond || idle > time.Second+2*onTime {
				t.Errorf("asleep %v after its use ended; the idle timeout is 1s", idle)
			}
		})
	}
}

func TestRequestsAcrossTheIdleDeadline(t *testing.T) {
	up := rig.StartUp(t)
	// From just before the deadline, through the sweep and the sleep itself, to after it.
	const from, to, step, lanes = 960, 1400, 10, 6
	type lane struct {
		*rig.Sandbox
		replies map[string]rig.Reply
	}
	var all []lane
	for range lanes {
		all = append(all, lane{up.CreateApp(), map[string]rig.Reply{}})
	}
	var sweeps sync.WaitGroup
	for i, l := range all {
		l.Clocks(`"idle_timeout_seconds": 1`)
		sweeps.Go(func() {
			for ms := from + i*step; ms <= to; ms += lanes * step {
				for _, method := range []string{"GET", "POST"} {
					time.Sleep(time.Duration(ms) * time.Millisecond)
					id := fmt.Sprint(method, ms)
					l.replies[id] = up.Do(up.Request(method, l.URL(3000, "/once?id="+id), strings.NewReader(bodyFor(method))))
				}
			}
		})
	}
	sweeps.Wait()
	woke, warm := 0, 0
	for _, l := range all {
		seen := seenBy(l.Sandbox)
		for id, reply := range l.replies {
			reply.WantBody(digestOf([]byte(bodyFor(id))))
			equal(t, "arrivals of "+id, seen[id], 1)
			if reply.Header.Get("Server-Timing") == "" {
				warm++
			} else {
				woke++
			}
		}
	}
	if woke == 0 || warm == 0 {
		t.Fatalf("the sweep did not cross the deadline: %d requests woke the sandbox and %d did not", woke, warm)
	}
}

func bodyFor(method string) string {
	if strings.HasPrefix(method, "POST") {
		return "payload"
	}
	return ""
}

func TestIdleSandboxesSleepOnTimeBesideABusyOne(t *testing.T) {
	up := rig.StartUp(t)
	busy := up.CreateApp(`"idle_timeout_seconds": 2`)
	stop := make(chan struct{})
	traffic := background(func() (last rig.Reply) {
		for last.Status = 200; last.Status == 200; last = busy.Get("/hello") {
			select {
			case <-stop:
				return last
			case <-time.After(50 * time.Millisecond):
			}
		}
		return last
	})

	// None is ever visited, and each has all its status routes read over and over.
	const timeout = 3 * time.Second
	var watchers sync.WaitGroup
	for i := range 20 {
		asked := time.Now()
		s := up.Create(`"persistent": true, "idle_timeout_seconds": 3, "memory_mb": 128`)
		created := time.Now()
		watchers.Go(func() {
			for ; time.Since(created) < timeout+3*onTime; time.Sleep(200 * time.Millisecond) {
				for _, path := range []string{"/lifecycle", "/ports", "/services"} {
					s.API("GET", path, "")
				}
				if strings.Contains(s.API("GET", "", "").Body, `"state":"hibernated"`) {
					if time.Since(asked) < timeout {
						t.Errorf("sandbox %d slept early", i)
					}
					return
				}
			}
			t.Errorf("sandbox %d is still awake %v after it was created", i, time.Since(created))
		})
	}
	watchers.Wait()
	close(stop)
	traffic().Want(200)
	equal(t, "the busy sandbox's epoch", busy.WantState("running").Epoch, 1)
}

// Package inprocess tests when the pause limit and the TTL are due. This test has them act on a real guest.
func TestClocksHibernateARealGuestAndDeleteAllOfIt(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t, "--pause-limit", "1s").CreateApp()
	s.Get("/count").WantBody("1")
	s.Act("pause")
	s.Await("hibernated")
	s.Get("/count").WantBody("2").WantWake("hibernated")
	s.Clocks(`"persistent": false, "ttl_seconds": 1`)
	equal(t, "deleted_reason", s.Await("deleted").DeletedReason, "ttl")
	equal(t, "what is left of it", strings.Join(rig.Traces(s.ID), ", "), "")
}

func TestIdleActionStopLetsTheAppSave(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"persistent": true, "idle_timeout_seconds": 0`)
	s.Serve(`trap 'sleep 0.3; echo saved >> /farewell; exit' TERM; touch /ready; while :; do sleep 1; done`)
	s.Sh("until [ -e /ready ]; do sleep 0.05; done")
	s.Clocks(`"idle_timeout_seconds": 1, "idle_action": "stop"`)
	s.Await("stopped")
	s.Read("/farewell").WantBody("saved\n")
}
