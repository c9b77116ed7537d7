package e2e

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/rouse-proxy/rouse/internal/rig"
)

type apiRoute struct{ id, method, path, description string }

// routesOf reads the served OpenAPI document, so that a new route is tested without being listed here.
func routesOf(up *rig.Up) (routes []apiRoute) {
	var document struct {
		Paths map[string]map[string]struct{ OperationID, Description string }
	}
	up.As("").API("GET", "/v1/openapi.json", "").Want(200).Decode(&document)
	for path, methods := range document.Paths {
		for method, op := range methods {
			routes = append(routes, apiRoute{op.OperationID, strings.ToUpper(method), path, op.Description})
		}
	}
	return routes
}

// call sends a request that its owner could send.
func (r apiRoute) call(c *rig.Client, values *strings.Replacer) rig.Reply {
	path, body := values.Replace(r.path), map[string]string{"move-file": `{"from": "/app", "to": "/b"}`, "fork-tree": `{"count": 1}`}[r.id]
	if strings.Contains(r.id, "exec") || r.id == "start-process" || r.id == "put-service" {
		body = `{"cmd": "true"}`
	} else if r.id == "create-preview-token" || r.id == "put-domain" {
		body = `{"port": 3000}`
	} else if strings.Contains(path, "/fs") && r.id != "move-file" {
		path += "?path=/app"
	}
	return c.API(r.method, path, body, "Upgrade", "websocket")
}

func TestEveryRouteRefusesStrangers(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	other, keyID := up.NewWorkspace("other")
	s, theirs := up.CreateApp(`"name": "app"`), other.Create(`"name": "own"`)
	up.API("PUT", "/v1/templates/ours", string(rootfsWith(t))).Want(201)
	snapshot := s.Snapshot()
	routes := routesOf(up)
	equal(t, "the document has the routes", len(routes) > 50, true)

	// Once with a claim cached at the edge, and once asleep.
	for state, ref := range []string{s.ID, "app"} {
		values := strings.NewReplacer("{id}", ref, "{snapshot_id}", snapshot, "{key_id}", keyID, "{workspace}", "default", "{ref}", "ours", "{host_id}", s.Record().Host,
			"{port}", "3000", "{name}", "app", "{pid}", "2", "{token_id}", "pt-0000000001aaaaaaaaaaaaaa", "{domain}", "app.example.com")
		neighbour, own := tokenFor(theirs, ""), tokenFor(up.Create(`"memory_mb": 128`), "")
		for _, route := range routes {
			t.Log(route.id)
			route.call(up.As("wrong"), values).WantProblem(401, "UNAUTHORIZED")
			for _, token := range []*rig.Client{neighbour, own} {
				if strings.Contains(route.description, "sandbox token") {
					route.call(token, values).WantProblem(404, "SANDBOX_NOT_FOUND")
				} else {
					route.call(token, values).WantProblem(403, "FORBIDDEN")
				}
			}
			switch {
			case strings.Contains(route.description, "operator's key"):
				route.call(other, values).WantProblem(403, "FORBIDDEN")
			case strings.Contains(route.path, "{id}"):
				route.call(other, values).WantProblem(404, "SANDBOX_NOT_FOUND")
			case strings.Contains(route.path, "{snapshot_id}"):
				route.call(other, values).WantProblem(404, "SNAPSHOT_NOT_FOUND")
			case route.id == "get-template" || route.id == "remove-template":
				route.call(other, values).WantProblem(404, "NOT_FOUND")
			case route.method == "GET":
				list := route.call(other, values).Want(200).Body
				equal(t, "ours is in "+list, strings.Contains(list, s.ID) || strings.Contains(list, "default"), false)
			}
		}
		s.WantState([]string{"running", "hibernated"}[state])
		s.Act("hibernate")
	}
	for _, path := range []string{"/v1/sandboxes", "/v1/sandboxes/run"} {
		other.API("POST", path, `{"from_snapshot": "`+snapshot+`"`+map[bool]string{true: `, "cmd": "true"`}[path != "/v1/sandboxes"]+`}`).WantProblem(404, "SNAPSHOT_NOT_FOUND")
	}
	equal(t, "its view of our snapshots and forks", listed(other, "/v1/snapshots?sandbox_id="+s.ID)+listed(other, "/v1/sandboxes?parent_id="+s.ID), "")
	equal(t, "a name is per workspace", other.Create(`"name": "app"`).Record().Workspace, "other")
	up.API("POST", "/v1/hosts/heartbeat", "{}").WantProblem(401, "UNAUTHORIZED")
	equal(t, "the hosts", listed(up.Client, "/v1/hosts"), s.Record().Host)
}

func TestRevokedKeyEndsItsCallsAndStreams(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	var key struct{ ID, Key string }
	up.API("POST", "/v1/keys", `{"workspace": "other"}`, "Idempotency-Key", "k").Want(201).Decode(&key)
	equal(t, "the keys", listed(up.Client, "/v1/keys"), key.ID)
	stored := rig.Run(t, "sh", "-c", "cat $0/redis/appendonlydir/*", up.Dir) + up.API("GET", "/v1/keys", "").Body
	equal(t, "Redis and the list have the key's ID and not its secret", strings.Contains(stored, key.ID) && !strings.Contains(stored, key.Key), true)

	s := up.As(key.Key).Create("")
	events, shell := s.Events("GET", "/events", ""), attach(t, s, startProcess(s, `{"cmd": "cat"}`), 0)
	exec := s.Events("POST", "/exec/stream", `{"cmd": "sleep 900"}`)
	up.API("DELETE", "/v1/keys/"+key.ID, "").Want(204)
	exec.Want("error", nil)
	s.API("GET", "", "").WantProblem(401, "UNAUTHORIZED")
	equal(t, "the stream's end", strings.Contains(events.Want("error", nil).Data, "UNAUTHORIZED"), true)
	shell.wantClose(websocket.StatusPolicyViolation)
	up.API("DELETE", "/v1/keys/"+key.ID, "").WantProblem(404, "NOT_FOUND")
	up.API("POST", "/v1/keys", `{"workspace": "a b"}`).WantProblem(422, "INVALID_REQUEST", "workspace")
}

func tokenFor(s *rig.Sandbox, body string) *rig.Client {
	var made struct{ Token string }
	s.API("POST", "/token", body).Want(201).Decode(&made)
	return s.Client.As(made.Token)
}

func TestTokenLastsForOneEpoch(t *testing.T) {
	t.Parallel()
	up, faults := startFaulty(t, t.TempDir())
	s := up.Create(`"persistent": true, "memory_mb": 128`)
	held := s.Via(tokenFor(s, ""))
	held.Write("/file", "data")
	shell := attach(t, held, startProcess(held, `{"cmd": "cat"}`), 0)
	s.Act("pause")
	held.Read("/file").WantBody("data")
	s.Fork(1)[0].Via(held.Client).Read("/file").WantProblem(404, "SANDBOX_NOT_FOUND")

	// Not even a call that comes during the hibernation wakes it.
	faults.Block("checkpoint")
	hibernate := background(func() rig.Reply { return s.API("POST", "/hibernate", "") })
	faults.AwaitEntered("checkpoint")
	during := background(func() rig.Reply { return held.Read("/file") })
	s.API("GET", "/lifecycle", "").Want(200)
	faults.Unblock("checkpoint")
	hibernate().Want(200)
	during().WantProblem(401, "TOKEN_VOID")
	shell.wantClose(websocket.StatusGoingAway)
	s.WantState("hibernated")

	for _, action := range []string{"resume", "restart", "stop"} {
		s.Act(action)
		held.Read("/file").WantProblem(401, "TOKEN_VOID")
		held = s.Via(tokenFor(s, ""))
		held.Read("/file").WantBody("data")
	}
	s.Via(up.As(held.Client.Key+"AAAA")).Read("/file").WantProblem(401, "UNAUTHORIZED", "not valid")
	s.API("POST", "/token", `{"ttl_seconds": 0}`).WantProblem(422, "INVALID_REQUEST", "ttl_seconds")
	brief := s.Via(tokenFor(s, `{"ttl_seconds": 1}`))
	rig.Eventually(t, "the token expires", func() bool { return strings.Contains(brief.Read("/file").Body, "expired") })
}

// together sends n requests at once.
func together(n int, send func() rig.Reply) []rig.Reply {
	replies := make([]rig.Reply, n)
	var senders sync.WaitGroup
	for i := range replies {
		senders.Go(func() { replies[i] = send() })
	}
	senders.Wait()
	return replies
}

func TestIdempotencyKeyGivesTheFirstResult(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	const header = "Idempotency-Key"
	s := up.Create(`"memory_mb": 128`)
	own := "/v1/sandboxes/" + s.ID
	for path, body := range map[string]string{
		"/v1/sandboxes": `{"name": "once", "memory_mb": 128}`, "/v1/sandboxes/run": `{"cmd": "head -c 9 /dev/urandom | md5sum"}`, "/v1/keys": "",
		own + "/snapshots": "", own + "/fork": "", own + "/fork-tree": `{"count": 2}`, own + "/processes": `{"cmd": "cat"}`, own + "/token": "",
	} {
		replies, replays := together(6, func() rig.Reply { return up.API("POST", path, body, header, path) }), 0
		for _, reply := range replies {
			equal(t, "the answer from "+path, reply.Want(201).Body, replies[0].Body)
			replays += len(reply.Header["Idempotent-Replayed"])
		}
		equal(t, "the replays", replays, 5)
	}
	equal(t, "sandboxes and snapshots", len(strings.Fields(listed(up.Client, "/v1/sandboxes")+" "+listed(up.Client, "/v1/snapshots"))), 7)

	up.API("POST", "/v1/sandboxes", `{ "memory_mb":128,"name":"once" }`, header, "/v1/sandboxes").Want(201)
	up.API("POST", "/v1/sandboxes", `{"name": "twice"}`, header, "/v1/sandboxes").WantProblem(409, "IDEMPOTENCY_KEY_REUSED")
	s.API("POST", "/fork", "", header, own+"/snapshots").WantProblem(409, "IDEMPOTENCY_KEY_REUSED")
	up.API("POST", "/v1/sandboxes", "", header, strings.Repeat("k", 256)).WantProblem(422, "INVALID_REQUEST", header)
	other, _ := up.NewWorkspace("other")
	equal(t, "a key is per workspace", idOf(other.API("POST", "/v1/sandboxes", `{"name": "twice"}`, header, "/v1/sandboxes")), listed(other, "/v1/sandboxes"))

	for _, kept := range []int{100_000, 64 << 10} {
		var ran struct{ Result rig.Result }
		up.API("POST", "/v1/sandboxes/run", `{"cmd": "yes | head -c 100000"}`, header, "large").Want(201).Decode(&ran)
		equal(t, "the output", ran.Result, rig.Result{Stdout: strings.Repeat("y\n", kept/2), Truncated: kept < 100_000})
	}

	// A refusal has no effect, so its key is free again.
	up.API("POST", "/v1/sandboxes", `{"name": "once"}`, header, "refused").WantProblem(409, "NAME_TAKEN")
	up.API("POST", "/v1/sandboxes", `{"name": "free"}`, header, "refused").Want(201)
}

func TestInterruptedRunIsNeverRepeated(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	run := func() rig.Reply {
		return up.API("POST", "/v1/sandboxes/run", `{"name": "job", "cmd": "touch /begun; sleep 900"}`, "Idempotency-Key", "job")
	}
	cut := background(run)
	rig.Eventually(t, "the command has begun", func() bool { return (&rig.Sandbox{Client: up.Client, ID: "job"}).Read("/begun").Status == 200 })
	up.Signal(syscall.SIGKILL)
	cut()
	up.Start()
	run().WantProblem(502, "BAD_GATEWAY", "interrupted")
}

func TestQuotasHoldAgainstConcurrentCreates(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	tenant, _ := up.NewWorkspace("tenant")
	set := func(quotas string) { up.API("PUT", "/v1/quotas/Tenant", quotas).Want(200) }
	create := func() rig.Reply { return tenant.API("POST", "/v1/sandboxes", `{"memory_mb": 128}`) }
	successes := func(replies []rig.Reply, quota string) (ids []string) {
		for _, reply := range replies {
			if reply.Status == 201 {
				ids = append(ids, idOf(reply))
			} else {
				reply.WantProblem(409, "QUOTA_EXCEEDED", quota)
			}
		}
		return ids
	}
	set(`{"sandboxes": 3, "snapshots": 1}`)
	made := successes(together(10, create), "sandboxes")
	equal(t, "the sandboxes", len(made), 3)
	s := &rig.Sandbox{Client: tenant, ID: made[0]}
	equal(t, "the snapshots", len(successes(together(4, func() rig.Reply { return s.API("POST", "/snapshots", "") }), "snapshots")), 1)
	tenant.API("DELETE", "/v1/sandboxes/"+made[1], "").Want(204)
	s.API("POST", "/fork-tree", `{"count": 2}`).WantProblem(409, "QUOTA_EXCEEDED", "sandboxes")
	tenant.API("GET", "/v1/quotas", "").WantBody(fmt.Sprintln(`{"workspace":"tenant",` +
		`"limits":{"sandboxes":3,"memory_mb":null,"snapshots":1,"creates_per_minute":null},"used":{"sandboxes":2,"memory_mb":256,"snapshots":1,"creates_per_minute":3}}`))

	set(`{"memory_mb": 383}`)
	create().WantProblem(409, "QUOTA_EXCEEDED", "memory_mb")
	set(`{"creates_per_minute": 0}`)
	create().WantProblem(429, "RATE_LIMITED", "creates_per_minute")
	up.Create(`"memory_mb": 128`)
	set(`{}`)
	create().Want(201)
	up.API("GET", "/v1/quotas/tenant", "").Want(200)
	up.API("PUT", "/v1/quotas/tenant", `{"sandboxes": -1}`).WantProblem(422, "INVALID_REQUEST", "sandboxes")
	up.API("GET", "/v1/quotas/a%20b", "").WantProblem(422, "INVALID_REQUEST", "workspace")
}
