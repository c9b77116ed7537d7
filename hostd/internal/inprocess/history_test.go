package inprocess

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

type event struct {
	ID, Type, From, To string
	Version            int
}

// eventsOf reads all of a sandbox's events, in small pages.
func eventsOf(s *rig.Sandbox) (all []event) {
	for cursor := new(""); cursor != nil; {
		var page struct {
			Items []event
			Next  *string `json:"next_cursor"`
		}
		s.API("GET", "/events?limit=97&cursor="+*cursor, "").Want(200).Decode(&page)
		all, cursor = append(all, page.Items...), page.Next
	}
	return all
}

func (c *cluster) redis(args ...string) string {
	return strings.TrimSpace(rig.Run(c.t, "redis-cli", append([]string{"-s", filepath.Join(c.dir, "redis.sock")}, args...)...))
}

// awaitThin waits until a sandbox's stream in Redis is short, and returns what Redis then holds for the sandbox alone.
func (c *cluster) awaitThin(s *rig.Sandbox) (bytes int) {
	rig.Eventually(c.t, "Redis has thinned the events", func() bool { return c.redis("zcard", "{rouse}:v1:crowded") == "0" })
	for _, key := range []string{"sandbox:" + s.ID, "sandbox-events:" + s.ID, "index:default", "due", "names:default"} {
		n, _ := strconv.Atoi(c.redis("memory", "usage", "{rouse}:v1:"+key, "samples", "0"))
		bytes += n
	}
	return bytes
}

func nap(s *rig.Sandbox, times int) {
	for range times {
		s.Act("pause")
		s.Act("resume")
	}
}

func wantUnbroken(t *testing.T, events []event, least, most int) {
	t.Helper()
	if len(events) < least || len(events) > most {
		t.Fatalf("got %d events, want %d to %d", len(events), least, most)
	}
	for i := 1; i < len(events); i++ {
		if events[i].From != events[i-1].To || events[i].Version <= events[i-1].Version {
			t.Fatalf("%+v follows %+v", events[i], events[i-1])
		}
	}
}

func TestSandboxCostsRedisLittleAndKeepsItsHistory(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2})
	s := c.CreateApp(`"name": "old"`)
	most := 0
	for range 12 {
		nap(s, 1)
		most = max(most, c.awaitThin(s))
	}
	wantUnbroken(t, eventsOf(s), 25, 25)
	stream := s.Events("GET", "/events?cursor=0-0", "")
	for _, listed := range eventsOf(s) {
		equal(t, "the streamed event", stream.Next().ID, listed.ID)
	}
	stream.Close()

	nap(s, 520)
	if most = max(most, c.awaitThin(s)); most > 12_000 {
		t.Errorf("the sandbox has cost Redis %d bytes", most)
	}
	t.Logf("the sandbox has cost Redis at most %d bytes", most)
	wantUnbroken(t, eventsOf(s), 1000, 1030) // The host's 1,000, and up to 3 KB that Redis has taken since.
}

func TestEventsThatTheReleaseKeptMoveToTheHost(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	s := c.CreateApp()
	s.Act("hibernate")
	c.hosts[0].stop()
	c.redis("eval", `redis.call('DEL', KEYS[2]) redis.call('HDEL', KEYS[1], 'event_bytes')
		for i = 1, 1000 do redis.call('XADD', KEYS[2], i .. '-0', 'event', cjson.encode({type = 'state', from = 'paused', to = 'paused', version = i})) end`,
		"2", "{rouse}:v1:sandbox:"+s.ID, "{rouse}:v1:sandbox-events:"+s.ID)
	before := eventsOf(s)
	c.hosts[0].start()
	rig.Eventually(t, "Redis has let go of them", func() bool { return c.awaitThin(s) < 12_000 })
	equal(t, "the events", len(before) == 1000 && slices.Equal(eventsOf(s), before), true)
}

func TestHistoryFollowsAMoveAndSaysWhenItsHostIsAway(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{hosts: 2, storage: true})
	s := c.CreateApp()
	nap(s, 20)
	c.replicate(s)
	// These events reach the host after its replica is made.
	for range 15 {
		s.Snapshot()
	}
	c.awaitThin(s)
	from := c.hostOf(s)
	c.API("POST", "/v1/hosts/"+from.id+"/drain", "").Want(200)
	from.await("drained")
	wantUnbroken(t, eventsOf(s), 58, 58)

	c.hostOf(s).stop()
	reply := s.API("GET", "/events", "").Want(200)
	equal(t, "the warning", strings.Contains(reply.Header.Get("Rouse-Warning"), "earlier events may be missing"), true)
	equal(t, "the latest events are listed", strings.Contains(reply.Body, `"type":"moved"`), true)
}
