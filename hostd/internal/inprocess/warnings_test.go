package inprocess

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
	c := startCluster(t, options{})
	s := c.Create(`"memory_mb": 128, "persistent": true, "ports": [{"port": 80, "visibility": "public"}]`)
	other := c.Create(`"memory_mb": 128`)
	link, snapshot := idOf(s.API("POST", "/preview-token", `{"port": 81}`)), s.Snapshot()
	for _, call := range []struct {
		s                           *rig.Sandbox
		method, path, body, warning string
	}{
		{s, "PATCH", "/lifecycle", `{"ttl_seconds": 60}`, "persistent"},
		{s, "PATCH", "/lifecycle", `{"idle_timeout_seconds": 600}`, ""},
		{other, "PATCH", "/lifecycle", `{"idle_timeout_seconds": 600}`, "until the sandbox is persistent"},
		{other, "PATCH", "/lifecycle", `{"ttl_seconds": 600}`, ""},
		{s, "POST", "/preview-token", `{"port": 80}`, "is public"},
		{s, "POST", "/preview-token", `{"port": 81}`, ""},
		{other, "DELETE", "/preview-token/" + link, "", "not the ID of a link to this sandbox"},
		{s, "DELETE", "/preview-token/pt-00ffffffffaaaaaaaaaaaaaa", "", "could not be checked"},
		{s, "DELETE", "/preview-token/" + link, "", ""},
		{s, "PUT", "/domains/app.example.com", `{"port": 80}`, "rouse_domains"},
		{s, "DELETE", "/domains/ap.example.com", "", "nothing was removed"},
		{s, "DELETE", "/domains/app.example.com", "", ""},
		{s, "DELETE", "/services/caf%C3%A9%0D%0AX:", "", `"caf\u00e9\r\nX:"`},
		{s, "DELETE", "/ports/8", "", "not declared"},
		{s, "DELETE", "/ports/80", "", ""},
		{s, "POST", "/pause", "", ""},
		{s, "PATCH", "/lifecycle", `{"keep_awake_seconds": 60}`, "does not wake"},
	} {
		wantWarning(t, call.s.API(call.method, call.path, call.body), call.warning)
	}
	// A repeat gets the warning too.
	for range 2 {
		wantWarning(t, c.API("POST", "/v1/sandboxes", `{"template": "other", "from_snapshot": "`+snapshot+`"}`, "Idempotency-Key", "a"), `"other" was ignored`)
	}
}

func TestEveryTextAnswerNamesItsEncoding(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	s := c.Create(`"memory_mb": 128`)
	for _, reply := range []rig.Reply{
		s.API("POST", "/exec/stream", rig.JSON("cmd", "echo ✅")), s.API("POST", "/exec", rig.JSON("cmd", "echo ✅")), s.API("GET", "", ""), s.API("GET", "/events", ""),
		s.API("GET", "/logs", "", "Accept", "text/plain"), s.API("PUT", "/fs?path=/a", ""), s.API("GET", "/fs/stat", ""), s.API("GET", "/nothing", ""), s.Get("/"),
		c.API("GET", "/v1/openapi.json", ""), c.API("GET", "/v1/docs", ""), c.API("GET", "/healthz", ""),
	} {
		if kind := reply.Header.Get("Content-Type"); !strings.HasSuffix(kind, "; charset=utf-8") || strings.Count(kind, "charset") != 1 {
			t.Errorf("%s for %v", kind, reply)
		}
	}
}
