package inprocess

import (
	"context"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestIdempotencyKeyGivesTheFirstResult(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2})
	const header = "Idempotency-Key"
	s := c.Create(`"memory_mb": 128`)
	own := "/v1/sandboxes/" + s.ID
	for path, body := range map[string]string{
		"/v1/sandboxes": `{"name": "once", "memory_mb": 128}`, "/v1/sandboxes/run": `{"cmd": "random"}`, "/v1/keys": "",
		own + "/snapshots": "", own + "/fork": "", own + "/fork-tree": `{"count": 2}`, own + "/processes": `{"cmd": "cat"}`, own + "/token": "",
	} {
		replies, replays := together(6, func(i int) rig.Reply { return c.edge(i).API("POST", path, body, header, path) }), 0
		for _, reply := range replies {
			equal(t, "the answer from "+path, reply.Want(201).Body, replies[0].Body)
			replays += len(reply.Header["Idempotent-Replayed"])
		}
		equal(t, "the replays", replays, 5)
	}
	equal(t, "sandboxes and snapshots", len(strings.Fields(listed(c.Client, "/v1/sandboxes")+" "+listed(c.Client, "/v1/snapshots"))), 7)

	c.API("POST", "/v1/sandboxes", `{ "memory_mb":128,"name":"once" }`, header, "/v1/sandboxes").Want(201)
	c.API("POST", "/v1/sandboxes", `{"name": "twice"}`, header, "/v1/sandboxes").WantProblem(409, "IDEMPOTENCY_KEY_REUSED")
	s.API("POST", "/fork", "", header, own+"/snapshots").WantProblem(409, "IDEMPOTENCY_KEY_REUSED")
	c.API("POST", "/v1/sandboxes", "", header, strings.Repeat("k", 256)).WantProblem(422, "INVALID_REQUEST", header)
	other, _ := c.NewWorkspace("other")
	equal(t, "a key is per workspace", idOf(other.API("POST", "/v1/sandboxes", `{"name": "twice"}`, header, "/v1/sandboxes")), listed(other, "/v1/sandboxes"))

	for _, kept := range []int{100_000, 64 << 10} {
		var ran struct{ Result rig.Result }
		c.API("POST", "/v1/sandboxes/run", `{"cmd": "yes 100000"}`, header, "large").Want(201).Decode(&ran)
		equal(t, "the output", ran.Result, rig.Result{Stdout: strings.Repeat("y\n", kept/2), Truncated: kept < 100_000})
	}

	// A refusal has no effect, so its key is free again.
	c.API("POST", "/v1/sandboxes", `{"name": "once"}`, header, "refused").WantProblem(409, "NAME_TAKEN")
	c.API("POST", "/v1/sandboxes", `{"name": "free"}`, header, "refused").Want(201)
}

func TestRepeatGetsTheResultOfARequestWhoseClientLeft(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2})
	const header, body = "Idempotency-Key", `{"name": "once"}`
	unblock := c.hosts[0].runtime.Block("start")
	defer unblock()
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	first := background(func() rig.Reply {
		return c.Do(c.APIRequest("POST", "/v1/sandboxes", strings.NewReader(body), header, "key").WithContext(ctx))
	})
	rig.Eventually(t, "the create has begun", func() bool { return listed(c.Client, "/v1/sandboxes") != "" })
	leave()
	equal(t, "the first client got no answer", first().Err != nil, true)

	repeat := background(func() rig.Reply { return c.edge(1).API("POST", "/v1/sandboxes", body, header, "key") })
	// Another body is refused without waiting for the first request.
	c.edge(1).API("POST", "/v1/sandboxes", `{"name": "twice"}`, header, "key").WantProblem(409, "IDEMPOTENCY_KEY_REUSED")
	unblock()
	equal(t, "the sandboxes", idOf(repeat()), listed(c.Client, "/v1/sandboxes"))
	equal(t, "the repeat is marked", repeat().Header.Get("Idempotent-Replayed"), "true")
}

func TestKeyOfACreateThatFoundNoRoomCanBeUsedAgain(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2, limits: hostapi.Capacity{MemoryMB: 512}})
	filler := c.Create("")
	create := func(edge int) rig.Reply {
		return c.edge(edge).API("POST", "/v1/sandboxes", "", "Idempotency-Key", "key")
	}
	create(0).WantProblem(503, "HOST_FULL")
	filler.API("DELETE", "", "").Want(204)
	made := idOf(create(1))
	equal(t, "the repeat", idOf(create(0)), made)
	equal(t, "the sandboxes", listed(c.Client, "/v1/sandboxes"), made)
}
