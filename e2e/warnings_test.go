package e2e

import (
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func wantWarning(t *testing.T, reply rig.Reply, mention string) {
	t.Helper()
	if got := reply.Header.Get("Rouse-Warning"); reply.Status/100 != 2 || !strings.Contains(got, mention) || (got == "") != (mention == "") {
		t.Fatalf("want a success with a warning of %q; got %q with %v", mention, got, reply)
	}
}

func TestCallThatDoesLessThanItSeemsSaysSo(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.Create(`"memory_mb": 128, "persistent": true, "ports": [{"port": 80, "visibility": "public"}]`)
	other := up.Create(`"memory_mb": 128`)
	link, snapshot := share(s, `{"port": 81}`), s.Snapshot()
	for _, c := range []struct {
		s                           *rig.Sandbox
		method, path, body, warning string
	}{
		{s, "PATCH", "/lifecycle", `{"ttl_seconds": 60}`, "persistent"},
		{s, "PATCH", "/lifecycle", `{"idle_timeout_seconds": 600}`, ""},
		{other, "PATCH", "/lifecycle", `{"idle_timeout_seconds": 600}`, "until the sandbox is persistent"},
		{other, "PATCH", "/lifecycle", `{"ttl_seconds": 600}`, ""},
		{s, "POST", "/preview-token", `{"port": 80}`, "is public"},
		{s, "POST", "/preview-token", `{"port": 81}`, ""},
		{other, "DELETE", "/preview-token/" + link.ID, "", "not the ID of a link to this sandbox"},
		{s, "DELETE", "/preview-token/pt-00ffffffffaaaaaaaaaaaaaa", "", "could not be checked"},
		{s, "DELETE", "/preview-token/" + link.ID, "", ""},
		{s, "PUT", "/domains/app.example.com", `{"port": 80}`, "rouse_domains"},
		{s, "DELETE", "/domains/ap.example.com", "", "nothing was removed"},
		{s, "DELETE", "/domains/app.example.com", "", ""},
		{s, "DELETE", "/services/caf%C3%A9%0D%0AX:", "", `"caf\u00e9\r\nX:"`},
		{s, "DELETE", "/ports/8", "", "not declared"},
		{s, "DELETE", "/ports/80", "", ""},
		{s, "POST", "/pause", "", ""},
		{s, "PATCH", "/lifecycle", `{"keep_awake_seconds": 60}`, "does not wake"},
	} {
		wantWarning(t, c.s.API(c.method, c.path, c.body), c.warning)
	}
	// A repeat gets the warning too.
	for range 2 {
		wantWarning(t, up.API("POST", "/v1/sandboxes", `{"template": "other", "from_snapshot": "`+snapshot+`"}`, "Idempotency-Key", "a"), `"other" was ignored`)
	}
}

// warns wants a success with a warning.
func (c cli) warns(mention, line string, more ...string) (stderr string) {
	c.t.Helper()
	_, stderr, code := c.try(line, more...)
	if code != 0 || !strings.Contains(stderr, "Warning: ") || !strings.Contains(stderr, mention) {
		c.t.Fatalf("rouse %s %q: want a warning that mentions %q, got exit code %d: %s", line, more, mention, code, stderr)
	}
	return stderr
}

func TestCLIClaimsOnlyWhatItDid(t *testing.T) {
	c := startCLI(t)
	c.run("sandbox create site --persistent --memory-mb 128 --public 80 --port 81")
	c.run("sandbox create other --memory-mb 128")
	c.warns("no effect", "sandbox set-ttl site 1h")
	equal(t, "a promise of expiry", strings.Contains(c.warns("is public", "sandbox share site 80"), "It expires"), false)
	var link previewToken
	c.decode(&link, "sandbox share site 81")
	c.fails("has no link", "sandbox share other --revoke", link.ID)
	for _, at := range []int{5, 15, 20, len(link.ID) - 1} {
		typo := link.ID[:at] + map[bool]string{true: "b", false: "a"}[link.ID[at] == 'a'] + link.ID[at+1:]
		c.fails("has no link", "sandbox share site --revoke", typo)
	}
	c.run("sandbox share site --revoke", strings.ToUpper(link.ID))
	c.visit(link.URL).Want(401)

	c.prints(`"refuse_loopback":true`, "sandbox url site 81 --json --refuse-loopback")
	c.prints(`"refuse_loopback":true.*"public"`, "sandbox url site 81 --json --public")

	c.sh("mkdir app")
	c.API("PUT", "/v1/templates/mine", string(rootfsWith(t, "version", "1"))).Want(201)
	c.run("deploy app -t mine --port 80 --cmd", "httpd -f -p 80")
	c.API("PUT", "/v1/templates/mine", string(rootfsWith(t, "version", "2"))).Want(201)
	c.warns("the template mine has changed", "deploy app -t mine")
}

func TestEveryTextAnswerNamesItsEncoding(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.Create(`"memory_mb": 128`)
	for _, reply := range []rig.Reply{
		s.API("POST", "/exec/stream", rig.JSON("cmd", "echo ✅")), s.API("POST", "/exec", rig.JSON("cmd", "echo ✅")), s.API("GET", "", ""), s.API("GET", "/events", ""),
		s.API("GET", "/logs", "", "Accept", "text/plain"), s.API("PUT", "/fs?path=/a", ""), s.API("GET", "/fs/stat", ""), s.API("GET", "/nothing", ""), s.Get("/"),
		up.API("GET", "/v1/openapi.json", ""), up.API("GET", "/v1/docs", ""), up.API("GET", "/healthz", ""),
	} {
		if kind := reply.Header.Get("Content-Type"); !strings.HasSuffix(kind, "; charset=utf-8") || strings.Count(kind, "charset") != 1 {
			t.Errorf("%s for %v", kind, reply)
		}
	}
}
