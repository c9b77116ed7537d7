package inprocess

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

type apiRoute struct{ id, method, path, description string }

// routesOf reads the served OpenAPI document, so that a new route is tested without being listed here.
func routesOf(c *cluster) (routes []apiRoute) {
	var document struct {
		Paths map[string]map[string]struct{ OperationID, Description string }
	}
	c.As("").API("GET", "/v1/openapi.json", "").Want(200).Decode(&document)
	for path, methods := range document.Paths {
		for method, op := range methods {
			routes = append(routes, apiRoute{op.OperationID, strings.ToUpper(method), path, op.Description})
		}
	}
	return routes
}

// call sends a request that its owner could send.
func (r apiRoute) call(c *rig.Client, values *strings.Replacer) rig.Reply {
	path, body := values.Replace(r.path), map[string]string{"move-file": `{"from": "/app", "to": "/b"}`, "fork-tree": `{"count": 1}`, "save-template": `{"name": "saved"}`,
		"deploy": `{"service": {"name": "app", "cmd": "true"}}`}[r.id]
	if strings.Contains(r.id, "exec") || r.id == "start-process" || r.id == "put-service" {
		body = `{"cmd": "true"}`
	} else if r.id == "create-preview-token" || r.id == "put-domain" {
		body = `{"port": 3000}`
	} else if strings.Contains(path, "/fs") && r.id != "move-file" {
		path += "?path=/app"
	}
	return c.API(r.method, path, body, "Upgrade", "websocket")
}

func tokenFor(s *rig.Sandbox, body string) *rig.Client {
	var made struct{ Token string }
	s.API("POST", "/token", body).Want(201).Decode(&made)
	return s.Client.As(made.Token)
}

func TestEveryRouteRefusesStrangers(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{webhookAllow: "127.0.0.1"})
	other, keyID := c.NewWorkspace("other")
	s, theirs := c.CreateApp(`"name": "app"`), other.Create(`"name": "own"`)
	c.API("PUT", "/v1/templates/ours", rootfs(t, "ours")).Want(201)
	snapshot := s.Snapshot()
	// No event of this type occurs, so nothing is sent.
	webhook := idOf(c.API("POST", "/v1/webhooks", `{"url": "http://127.0.0.1:1/default", "types": ["deploy"]}`))
	routes := routesOf(c)
	equal(t, "the document has the routes", len(routes) > 50, true)

	// Once with a claim cached at the edge, and once asleep.
	for state, ref := range []string{s.ID, "app"} {
		values := strings.NewReplacer("{id}", ref, "{snapshot_id}", snapshot, "{key_id}", keyID, "{workspace}", "default", "{ref}", "ours", "{host_id}", s.Record().Host,
			"{webhook_id}", webhook, "{port}", "3000", "{name}", "app", "{pid}", "2", "{token_id}", "pt-0000000001aaaaaaaaaaaaaa", "{domain}", "app.example.com")
		neighbour, own := tokenFor(theirs, ""), tokenFor(c.Create(`"memory_mb": 128`), "")
		for _, route := range routes {
			t.Log(route.id)
			route.call(c.As("wrong"), values).WantProblem(401, "UNAUTHORIZED")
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
			case route.id == "get-template" || route.id == "remove-template" || route.id == "delete-webhook":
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
	c.API("POST", "/v1/hosts/heartbeat", "{}").WantProblem(401, "UNAUTHORIZED")
	equal(t, "the hosts", listed(c.Client, "/v1/hosts"), s.Record().Host)
}

func TestQuotasHoldAgainstConcurrentCreates(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	tenant, _ := c.NewWorkspace("tenant")
	set := func(quotas string) { c.API("PUT", "/v1/quotas/Tenant", quotas).Want(200) }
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
	made := successes(together(10, func(int) rig.Reply { return create() }), "sandboxes")
	equal(t, "the sandboxes", len(made), 3)
	s := &rig.Sandbox{Client: tenant, ID: made[0]}
	equal(t, "the snapshots", len(successes(together(4, func(int) rig.Reply { return s.API("POST", "/snapshots", "") }), "snapshots")), 1)
	tenant.API("DELETE", "/v1/sandboxes/"+made[1], "").Want(204)
	s.API("POST", "/fork-tree", `{"count": 2}`).WantProblem(409, "QUOTA_EXCEEDED", "sandboxes")
	tenant.API("GET", "/v1/quotas", "").WantBody(fmt.Sprintln(`{"workspace":"tenant",` +
		`"limits":{"sandboxes":3,"memory_mb":null,"snapshots":1,"creates_per_minute":null},"used":{"sandboxes":2,"memory_mb":256,"snapshots":1,"creates_per_minute":3}}`))

	set(`{"memory_mb": 383}`)
	create().WantProblem(409, "QUOTA_EXCEEDED", "memory_mb")
	set(`{"creates_per_minute": 0}`)
	create().WantProblem(429, "RATE_LIMITED", "creates_per_minute")
	c.Create(`"memory_mb": 128`)
	set(`{}`)
	create().Want(201)
	c.API("GET", "/v1/quotas/tenant", "").Want(200)
	c.API("PUT", "/v1/quotas/tenant", `{"sandboxes": -1}`).WantProblem(422, "INVALID_REQUEST", "sandboxes")
	c.API("GET", "/v1/quotas/a%20b", "").WantProblem(422, "INVALID_REQUEST", "workspace")
}
