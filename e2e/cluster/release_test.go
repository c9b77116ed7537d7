package cluster

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/rouse-proxy/rouse/internal/rig"
)

const releasedPrograms = rig.Release + "/bin"

func rouse(t *testing.T, programs string, c *rig.Client, args ...string) string {
	t.Helper()
	return strings.TrimSpace(rig.Run(t, "env", append([]string{"ROUSE_URL=http://" + c.Address, "ROUSE_API_KEY=" + c.Key, rig.Path(programs + "/rouse")}, args...)...))
}

// counting returns an app that has counted one visit in its memory, and has a file.
func counting(c *rig.Client, fields ...string) *rig.Sandbox {
	s := c.CreateApp(append(fields, `"memory_mb": 128`)...)
	s.Write("/kept", "data")
	s.Get("/count").WantBody("1")
	return s
}

func agentOf(s *rig.Sandbox) string { return strings.Fields(s.Sh("sha256sum /dev/.rouse-agent"))[0] }

func digestOf(t *testing.T, program string) string {
	return strings.Fields(rig.Run(t, "sha256sum", rig.Path(program)))[0]
}

// wantAllFields fails unless today's document has every field of the released one, with the same value.
func wantAllFields(t *testing.T, path string, today, released any) {
	t.Helper()
	switch released := released.(type) {
	case map[string]any:
		fields, _ := today.(map[string]any)
		for name, value := range released {
			wantAllFields(t, path+"."+name, fields[name], value)
		}
	case []any:
		items, _ := today.([]any)
		equal(t, "the length of "+path, len(items), len(released))
		for i, item := range released {
			wantAllFields(t, fmt.Sprint(path, "[", i, "]"), items[i], item)
		}
	default:
		equal(t, path, today, released)
	}
}

func TestAllThatTheReleaseStoredOpens(t *testing.T) {
	t.Parallel()
	storage := startStorage(t, "127.0.0.1", 0)
	up := rig.StartUpFrom(t, releasedPrograms, filepath.Join(t.TempDir(), "data"), "--storage", storage.url)
	c := up.Client
	c.API("PUT", "/v1/templates/mine", rootfs(t, "released")).Want(201)
	templated := c.Create(`"template": "mine", "name": "templated", "memory_mb": 128, "persistent": true, "metadata": {"a": "b"}, "egress": {"deny": ["203.0.113.0/24"]}`)
	tenant, _ := c.NewWorkspace("tenant")
	c.API("PUT", "/v1/quotas/tenant", `{"sandboxes": 1}`).Want(200)
	tenants := tenant.Create(`"memory_mb": 128, "persistent": true`)
	hibernated := counting(c, `"after_wake": {"cmd": "touch /woken"}, "ignore": [{"path": "/ignored", "status": 204}]`)
	running, paused, stopped, failed, deleted := counting(c), counting(c), counting(c), counting(c), counting(c)
	fork, snapshot := hibernated.Fork(1)[0], hibernated.Snapshot()
	hibernated.API("PUT", "/domains/app.example.com", `{"port": 3000}`).Want(200)
	var link, revoked, token struct{ ID, Token string }
	running.API("DELETE", "/ports/3000", "").Want(200)
	running.API("POST", "/preview-token", `{"port": 3000}`).Want(201).Decode(&link)
	running.API("POST", "/preview-token", `{"port": 3000}`).Want(201).Decode(&revoked)
	running.API("DELETE", "/preview-token/"+revoked.ID, "").Want(204)
	running.API("POST", "/token", "", "Idempotency-Key", "once").Want(201).Decode(&token)
	folder := t.TempDir()
	rig.Run(t, "sh", "-c", `cd "$0"; echo -n one >index.html; touch retired`, folder)
	deploy := []string{"deploy", folder, "--name", "site", "--memory-mb", "128", "--json", "--port", "3000", "--cmd", "echo logged; exec httpd -f -p 3000"}
	rouse(t, releasedPrograms, c, deploy...)
	site := &rig.Sandbox{Client: c, ID: (&rig.Sandbox{Client: c, ID: "site"}).Record().ID}
	paused.Act("pause")
	stopped.Act("stop")
	rig.Kill(t, failed.ID)
	deleted.API("DELETE", "", "").Want(204)
	for _, s := range []*rig.Sandbox{hibernated, fork, templated, tenants, site} {
		s.Act("hibernate")
	}
	for _, s := range []*rig.Sandbox{hibernated, fork, templated, tenants, site, stopped, failed} {
		rig.Eventually(t, "it is replicated", func() bool { return s.Record().Durability == "replicated" })
	}
	rig.Eventually(t, "the snapshot is replicated", func() bool { return strings.Contains(c.API("GET", "/v1/snapshots", "").Body, `"replicated"`) })
	read := func() map[string]any {
		documents := map[string]any{}
		for _, path := range []string{
			"/v1/sandboxes", "/v1/sandboxes?state=deleted", "/v1/sandboxes?metadata=a=b", "/v1/snapshots", "/v1/templates/mine", "/v1/keys", "/v1/quotas/tenant",
			"/v1/sandboxes/site/logs", "/v1/sandboxes/" + hibernated.ID + "/events", "/v1/sandboxes/" + hibernated.ID + "/domains",
		} {
			var document any
			c.API("GET", path, "").Want(200).Decode(&document)
			documents[path] = document
		}
		// This one counts only the last minute.
		delete(documents["/v1/quotas/tenant"].(map[string]any)["used"].(map[string]any), "creates_per_minute")
		return documents
	}
	released := read()

	// A kill leaves the running and the paused machine to the next daemon.
	rig.Run(t, "redis-cli", "-s", up.RedisSocket(), "config", "set", "appendfsync", "always")
	up.Signal(syscall.SIGKILL)
	up.Programs = "bin"
	up.Start()
	wantAllFields(t, "", read(), released)

	running.Via(c.As(token.Token)).Read("/kept").WantBody("data")
	equal(t, "a repeat", running.API("POST", "/token", "", "Idempotency-Key", "once").Want(201).Header.Get("Idempotent-Replayed"), "true")
	running.Get("/count", "X-Rouse-Token", revoked.Token).Want(401)
	running.Get("/count", "X-Rouse-Token", link.Token).WantBody("2")
	running.Act("hibernate")
	running.Get("/count", "X-Rouse-Token", link.Token).WantBody("3")
	rouse(t, "bin", c, "sandbox", "share", running.ID, "--revoke", link.ID)
	running.Get("/count", "X-Rouse-Token", link.Token).Want(401)
	hibernated.Get("/ignored").Want(204)
	for s, count := range map[*rig.Sandbox]string{paused: "2", hibernated: "2", fork: "2", c.Create(`"from_snapshot": "` + snapshot + `"`): "2", stopped: "1", failed: "1"} {
		s.Get("/count").WantBody(count)
		s.Read("/kept").WantBody("data")
	}
	hibernated.Read("/woken").Want(200)
	stopped.API("PUT", "/domains/app.example.com", `{"port": 3000}`).WantProblem(409, "DOMAIN_TAKEN")
	tenant.API("POST", "/v1/sandboxes", "").WantProblem(409, "QUOTA_EXCEEDED")
	tenants.Sh("true")
	templated.Read("/mark").WantBody("released")
	c.Create(`"template": "mine", "memory_mb": 128`).Read("/mark").WantBody("released")
	rig.Run(t, "sh", "-c", `cd "$0"; echo -n two >index.html; rm retired`, folder)
	equal(t, "the next deploy", strings.Contains(rouse(t, "bin", c, deploy...), `"sent":1,"removed":1`), true)
	site.Get("/").WantBody("two")

	equal(t, "the agent of a guest that was hibernated", agentOf(hibernated), digestOf(t, releasedPrograms+"/rouse-agent"))
	equal(t, "that of one that has booted", agentOf(stopped), digestOf(t, "bin/rouse-agent"))
	checkOldAgent(t, hibernated)
	hibernated.API("DELETE", "", "").Want(204)
	equal(t, "the fork's end", fork.Record().DeletedReason, "parent_deleted")
}

// checkOldAgent wants the host to make up for what the agent lacks, or to say what that is.
func checkOldAgent(t *testing.T, s *rig.Sandbox) {
	var seen struct{ From string }
	s.Get("/request", "Connection", "Upgrade", "Upgrade", "websocket").Want(200).Decode(&seen)
	equal(t, "where an upgrade comes from", seen.From, "192.0.0.1")
	conn, _, err := websocket.Dial(t.Context(), s.URL(3000, "/ws"), &websocket.DialOptions{HTTPClient: s.Client.HTTP}) //nolint:bodyclose // The library closes it.
	rig.Must(t, err)
	defer func() { _ = conn.CloseNow() }()
	s.Act("pause")
	rig.Must(t, conn.Write(t.Context(), websocket.MessageText, []byte("hi")))
	_, echo, err := conn.Read(t.Context())
	equal(t, fmt.Sprint("the echo, after ", err), string(echo), "1 hi")

	s.API("POST", "/exec", `{"cmd": "touch /as-root", "user": "nobody"}`).WantProblem(409, "FEATURE_UNSUPPORTED", "users", "restart")
	s.API("PUT", "/fs?path=/as-root&user=nobody", "x").WantProblem(409, "FEATURE_UNSUPPORTED", "users")
	s.API("PUT", "/services/other", `{"cmd": "touch /as-root", "user": "nobody"}`).WantProblem(409, "FEATURE_UNSUPPORTED", "users")
	s.Read("/as-root").Want(404)

	s.Serve("exec /app -listen 127.0.0.1:3000")
	s.Get("/hello").WantBody("hello")
	s.Sh(`touch "$(printf '/home/caf\351')"`)
	equal(t, "a warning of inexact names", strings.Contains(s.API("GET", "/fs/dir?path=/home", "").Header.Get("Rouse-Warning"), "earlier release"), true)
}

// The cluster is upgraded one program at a time, and a sandbox moves each way through its replica.
func TestEdgesAndHostsOfBothReleasesWorkTogether(t *testing.T) {
	t.Parallel()
	c := start(t, releasedPrograms+"/rouse-hostd")
	const setting = `"ports": [{"port": 3000, "visibility": "public", "refuse_loopback": true}]`
	restartEdge := func(programs string) {
		c.edges[1].Signal(syscall.SIGKILL)
		c.edges[1].programs = programs
		c.startEdge(c.edges[1])
	}
	restartEdge(releasedPrograms)
	s := counting(c.edges[1].Client).Via(c.Client)
	c.API("POST", "/v1/sandboxes", "{"+setting+"}").WantProblem(409, "FEATURE_UNSUPPORTED", "refuse_loopback")
	s.API("PUT", "/ports/3000", `{"refuse_loopback": true}`).WantProblem(409, "FEATURE_UNSUPPORTED", "refuse_loopback")
	s.API("POST", "/stop", `{"discard_memory": true}`).WantProblem(409, "FEATURE_UNSUPPORTED", "clean_stop")
	c.replicate(s, "hibernate")

	home := c.hostOf(s)
	others := slices.DeleteFunc(slices.Clone(c.hosts[:]), func(h *host) bool { return h == home })
	upgraded, spare := others[0], others[1]
	c.API("POST", "/v1/hosts/"+spare.id+"/drain", "").Want(200)
	upgraded.Signal(syscall.SIGTERM)
	c.hostProgram = "bin/rouse-hostd"
	c.startHost(upgraded)
	move := func(from, to *host, count string) {
		c.API("DELETE", "/v1/hosts/"+to.id+"/drain", "").Want(200)
		c.API("POST", "/v1/hosts/"+from.id+"/drain", "").Want(200)
		rig.Eventually(t, "the sandbox has moved", func() bool { return c.hostOf(s) == to })
		patiently(t, func() rig.Reply { return s.Via(c.edges[1].Client).Get("/count") }).WantBody(count)
		s.Read("/kept").WantBody("data")
	}
	move(home, upgraded, "2")
	move(upgraded, home, "3")

	// Today's edge puts a sandbox with a new setting on today's host, and the released edge cannot move it off.
	c.API("DELETE", "/v1/hosts/"+upgraded.id+"/drain", "").Want(200)
	needy := counting(c.Client, setting)
	equal(t, "the host of a sandbox with a new setting", c.hostOf(needy), upgraded)
	c.edges[0].Signal(syscall.SIGKILL)
	c.Client = c.edges[1].Client
	needy = needy.Via(c.Client)
	c.replicate(needy, "hibernate")
	c.API("POST", "/v1/hosts/"+upgraded.id+"/drain", "").Want(200)
	rig.Eventually(t, "the drain says why it is stuck", func() bool { return strings.Contains(c.view(upgraded).DrainError, "upgrade Rouse") })
	patiently(t, func() rig.Reply { return needy.Get("/count") }).WantBody("2")
	restartEdge("bin")
	equal(t, "the setting is kept", strings.Contains(patiently(t, func() rig.Reply { return needy.API("GET", "/ports", "") }).Body, `"refuse_loopback":true`), true)
}
