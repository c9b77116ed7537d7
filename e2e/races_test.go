package e2e

import (
	"context"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestCrowdAtASleeperCausesOneWake(t *testing.T) {
	up, faults := startFaulty(t, t.TempDir())
	s := up.CreateApp()
	s.Act("hibernate")
	faults.Block("restore")

	ctx, cancel := context.WithCancel(t.Context())
	first := background(func() rig.Reply { return up.Do(up.Request("GET", s.URL(3000, "/count"), nil).WithContext(ctx)) })
	faults.AwaitEntered("restore")
	var crowd []func() rig.Reply
	for range 199 {
		crowd = append(crowd, background(func() rig.Reply { return s.Get("/count") }))
	}
	cancel()
	if first().Err == nil {
		t.Fatalf("the cancelled request got %v", first())
	}
	faults.Unblock("restore")

	counts := map[string]bool{}
	for _, reply := range crowd {
		counts[reply().Want(200).Body] = true
	}
	equal(t, "distinct answers", len(counts), 199)
	equal(t, "the epoch", s.Record().Epoch, 2)
}

func TestDeleteWinsOverAWake(t *testing.T) {
	t.Parallel()
	up, faults := startFaulty(t, t.TempDir())
	for action, command := range map[string]string{"hibernate": "restore", "stop": "start"} {
		s := up.CreateApp()
		s.Act(action)
		faults.Block(command)
		held := background(func() rig.Reply { return s.Get("/hello") })
		faults.AwaitEntered(command)
		resume := background(func() rig.Reply { return s.API("POST", "/resume", "") })
		s.API("DELETE", "", "").Want(204)
		held().WantProblem(404, "SANDBOX_NOT_FOUND")
		resume().WantProblem(404, "SANDBOX_NOT_FOUND")
		faults.Unblock(command)

		equal(t, "deleted_reason", s.WantState("deleted").DeletedReason, "requested")
		equal(t, "what is left of it", strings.Join(rig.Traces(s.ID), ", "), "")
		if _, err := os.Stat(up.Folder(s) + "/disk.img"); err == nil {
			t.Fatal("its disk is still there")
		}
	}
}

func TestRequestDuringASlowSnapshotIsServed(t *testing.T) {
	t.Parallel()
	up, faults := startFaulty(t, t.TempDir())
	s := up.CreateApp()
	for i, automatic := range []bool{false, true} {
		faults.Block("checkpoint")
		if automatic {
			s.Clocks(`"idle_timeout_seconds": 1`)
		} else {
			background(func() rig.Reply { return s.API("POST", "/hibernate", "") })
		}
		faults.AwaitEntered("checkpoint")
		held := background(func() rig.Reply { return s.Post("/count", "body") })
		time.AfterFunc(2*time.Second, func() { faults.Unblock("checkpoint") })
		held().WantBody(strconv.Itoa(i + 1)).WantWake("hibernated")
	}
}

func TestHungRuntimeCallsSettle(t *testing.T) {
	t.Parallel()
	up, faults := startFaulty(t, t.TempDir(), "--runtime-timeout", "6s")
	s := up.CreateApp()
	s.Write("/kept", "data")
	s.Get("/count").WantBody("1")

	faults.Block("checkpoint")
	s.API("POST", "/hibernate", "").WantProblem(503, "SLEEP_FAILED", "no answer within 6s")
	faults.Unblock("checkpoint")
	wantError(t, s.WantState("running"), "no answer within 6s")
	s.Get("/count").WantBody("2")

	s.Act("hibernate")
	faults.Block("restore")
	record := s.Act("resume")
	equal(t, "boot_mode", record.BootMode, "cold")
	wantError(t, record, "no answer within 6s")

	s.Act("stop")
	faults.Block("start")
	s.API("POST", "/resume", "").WantProblem(503, "SANDBOX_FAILED", "no answer within 6s")
	wantError(t, s.WantState("failed"), "could not boot")
	equal(t, "what the failed sandbox holds", strings.Join(rig.Traces(s.ID), ", "), "")
	up.API("POST", "/v1/sandboxes", `{"name": "never"}`).WantProblem(503, "SANDBOX_FAILED", "no answer within 6s")
	faults.Unblock("start")
	up.Create(`"name": "never"`)
	s.Read("/kept").WantBody("data")
}

func wantError(t *testing.T, record rig.Record, mention string) {
	t.Helper()
	if !strings.Contains(record.LastError, mention) {
		t.Fatalf("want last_error to mention %q; got %+v", mention, record)
	}
}

func TestDeletedSandboxNeverAnswersForAnother(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	previous := up.CreateApp(`"name": "app", "env": {"NAME": "0"}`)
	for i := 1; i <= 3; i++ {
		previous.Get("/hello").Want(200) // Leaves a pooled connection.
		previous.API("DELETE", "", "").Want(204)
		next := up.CreateApp(`"name": "app", "env": {"NAME": "` + strconv.Itoa(i) + `"}`)
		previous.Get("/hello").WantProblem(404, "SANDBOX_NOT_FOUND")
		next.Get("/hello").WantBody("hello" + strconv.Itoa(i))
		previous = next
	}
}

func TestExplicitSleepGivesRequestsInFlightTwoSeconds(t *testing.T) {
	s := rig.StartUp(t).CreateApp()
	endless := background(func() rig.Reply { return s.Get("/slow?id=endless&ms=3600000") })
	rig.Eventually(t, "the endless request is in the app", func() bool { return seenBy(s)["endless"] == 1 })
	brief := background(func() rig.Reply { return s.Get("/slow?id=brief&ms=1000") })
	rig.Eventually(t, "the brief request is in the app", func() bool { return seenBy(s)["brief"] == 1 })

	s.Act("hibernate")
	brief().WantBody("done")
	endless().WantProblem(502, "SANDBOX_INTERRUPTED")
	equal(t, "arrivals of the cut request", seenBy(s)["endless"], 1)
}

func TestCrashedSandboxFailsAndWakesAgain(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	s.Write("/kept", "data")
	inFlight := background(func() rig.Reply { return s.Get("/slow?id=a&ms=3600000") })
	rig.Eventually(t, "the request is in the app", func() bool { return seenBy(s)["a"] == 1 })
	rig.Kill(t, s.ID)
	inFlight().Want(502)
	wantError(t, s.Await("failed"), "crashed")
	s.Get("/count").WantBody("1").WantWake("failed")
	s.Read("/kept").WantBody("data")
}

func TestServiceThatExitsIsRestartedUnderTheNextRequest(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	s.Get("/count").WantBody("1")
	s.Post("/exit", "once").WantProblem(502, "BAD_GATEWAY", "3000")
	s.Post("/count", "body").WantBody("1")
}

func TestGuestThatStopsAnsweringFails(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t, "--runtime-timeout", isolated.Stretch(12*time.Second).String()).CreateApp()
	s.Write("/kept", "data")
	for _, pid := range rig.Pids(s.ID) {
		rig.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	}
	wantError(t, s.Await("failed"), "missed 3 probes")
	s.Read("/kept").WantBody("data")
}
