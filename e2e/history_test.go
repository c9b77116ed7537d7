package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

type event struct {
	ID, Type, From, To, Reason, Detail string
	SandboxID                          string  `json:"sandbox_id"`
	DurationMS                         float64 `json:"duration_ms"`
}

func TestEventsSayWhyAndHowLong(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	other, _ := up.NewWorkspace("other")
	all := up.OpenEvents(up.APIRequest("GET", "/v1/events", nil))
	other.Create(`"memory_mb": 128`)
	s := up.CreateApp()
	own := s.Events("GET", "/events", "")
	s.Act("pause")
	s.Get("/hello?secret=1").Want(200)
	s.Clocks(`"idle_timeout_seconds": 1`)
	s.Await("hibernated")
	s.Clocks(`"idle_timeout_seconds": 0`)
	s.Sh("true")
	snapshot := s.Snapshot()
	s.Act("restart")
	want := []string{
		"state creating>running created ", "state running>paused requested ", "state paused>running traffic GET /hello on port 3000",
		"state running>hibernated idle no activity for 1s", "state hibernated>running traffic the API call exec", "snapshot running>running requested " + snapshot,
		"state running>stopped requested restart", "state stopped>running requested restart", "state running>deleted requested ",
	}
	check := func(e event, i int) {
		t.Helper()
		equal(t, "the event", fmt.Sprintf("%s %s>%s %s %s", e.Type, e.From, e.To, e.Reason, e.Detail), want[i])
		equal(t, "it has a sandbox, an ID and a duration", e.SandboxID == s.ID && e.ID != "" && e.DurationMS > 0, true)
	}

	var history []event
	for cursor := "0-0"; cursor != ""; {
		var page struct {
			Items []event
			Next  string `json:"next_cursor"`
		}
		s.API("GET", "/events?limit=3&cursor="+cursor, "").Want(200).Decode(&page)
		history, cursor = append(history, page.Items...), page.Next
	}
	equal(t, "the length of the history", len(history), len(want)-1)
	resumed := s.Events("GET", "/events", "", "Last-Event-ID", history[3].ID)
	s.API("GET", "/events?cursor=yesterday", "").WantProblem(422, "INVALID_REQUEST", "cursor")
	up.API("GET", "/v1/events?follow=true", "", "Last-Event-ID", "x").WantProblem(422, "INVALID_REQUEST", "Last-Event-ID")
	s.API("DELETE", "", "").Want(204)

	for i, e := range history {
		check(e, i)
	}
	for first, stream := range map[int]*rig.Events{0: all, 1: own, 4: resumed} {
		for i := first; i < len(want); i++ {
			var e event
			equal(t, "the stream's ID", stream.Want(strings.Fields(want[i])[0], &e).ID, e.ID)
			check(e, i)
		}
	}
	own.Want("", nil)
	s.API("GET", "/events", "").WantProblem(404, "SANDBOX_NOT_FOUND")
	equal(t, "the other workspace's events", len(strings.Fields(listed(other, "/v1/events"))), 1)
}

func TestLogsAreBoundedAndWakeNothing(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.Create(`"persistent": true, "memory_mb": 128, "services": [
		{"name": "talk", "cmd": "mkfifo /say; printf 'one\r\n'; echo '<two>' >&2; while :; do cat /say; done"}]`)
	text := func(query string) string {
		return s.API("GET", "/logs"+query, "", "Accept", "text/plain").Want(200).Body
	}
	rig.Eventually(t, "the first lines are there", func() bool { return text("?stream=stdout")+text("?stream=STDERR") == "one\n<two>\n" })
	follower := s.Events("GET", "/logs?follow=1&stream=stdout", "")
	wantLine := func(want string) {
		t.Helper()
		var line struct{ Service, Line string }
		follower.Want("log", &line)
		equal(t, "the line", line.Service+" "+line.Line, "talk "+want)
	}
	wantLine("one")
	s.Sh("echo three > /say")
	wantLine("three")

	s.Clocks(`"idle_timeout_seconds": 1`)
	s.Await("hibernated")
	equal(t, "the end, while it sleeps", text("?tail=1&service=Talk"), "three\n")
	s.API("GET", "/usage", "").Want(200)
	s.API("GET", "/events", "").Want(200)
	s.WantState("hibernated")
	s.Clocks(`"idle_timeout_seconds": 0`)
	s.Sh("echo four > /say")
	wantLine("four")
	follower.Close()

	for round := range 12 {
		s.Sh(fmt.Sprintf("(head -c 400000 /dev/zero | tr '\\0' x; echo; echo round %d) > /say", round))
		rig.Eventually(t, "the round is logged", func() bool { return text("?tail=1") == fmt.Sprintln("round", round) })
	}
	if kept := len(text("?tail=100000")); kept < 1<<20 || kept > 3<<20 {
		t.Errorf("%d bytes of 4.8 MB are kept", kept)
	}
	s.Act("stop")
	equal(t, "the last line", strings.Contains(s.API("GET", "/logs?tail=1", "").Want(200).Body, `"stream":"system","line":"exit code 143"`), true)
	s.API("GET", "/logs?stream=loud", "").WantProblem(422, "INVALID_REQUEST", "stream")
}

type meter struct {
	Running    float64 `json:"running_seconds"`
	Paused     float64 `json:"paused_seconds"`
	Hibernated float64 `json:"hibernated_seconds"`
	Stopped    float64 `json:"stopped_seconds"`
	Stored     float64 `json:"stored_bytes"`
	GiBSeconds float64 `json:"stored_gib_seconds"`
	CPU        float64 `json:"cpu_seconds"`
	In         float64 `json:"bytes_in"`
	Out        float64 `json:"bytes_out"`
	RSS        float64 `json:"rss_bytes"`
}

func TestUsageAccruesByState(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.Create(`"memory_mb": 128`)
	read := func() (m meter) { s.API("GET", "/usage", "").Want(200).Decode(&m); return m }
	s.Write("/file", string(noise(4<<20)))
	s.Read("/file").Want(200)
	stored := map[string]float64{}
	for i, action := range []string{"resume", "pause", "hibernate", "stop"} {
		state := s.Act(action).State
		if action == "hibernate" {
			up.Stop()
			up.Start()
		}
		a, b := read(), read()
		grew := []bool{b.Running > a.Running, b.Paused > a.Paused, b.Hibernated > a.Hibernated, b.Stopped > a.Stopped}
		want := make([]bool, 4)
		want[i] = true
		equal(t, "what grows while "+state, fmt.Sprint(grew), fmt.Sprint(want))
		if b.GiBSeconds <= a.GiBSeconds || b.CPU <= 0 || min(b.In, b.Out) < 4<<20 || max(b.In, b.Out) > 6<<20 || (b.RSS > 0) != (i < 2) {
			t.Fatalf("while %s: %+v", state, b)
		}
		stored[state] = b.Stored
	}
	equal(t, fmt.Sprint("the disk and the image are counted in ", stored), 4<<20 < stored["stopped"] && stored["stopped"] < stored["hibernated"], true)

	before := read()
	s.API("DELETE", "", "").Want(204)
	s.API("GET", "/usage", "").WantProblem(404, "SANDBOX_NOT_FOUND")
	final := func() meter {
		var record struct{ Usage meter }
		s.API("GET", "", "").Want(200).Decode(&record)
		return record.Usage
	}
	first := final()
	up.Stop()
	up.Start()
	equal(t, "the usage of a deleted sandbox", final(), first)
	equal(t, "it is the whole", first.Stopped > before.Stopped && first.Running == before.Running && first.Stored == 0, true)
}
