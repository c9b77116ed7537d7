package inprocess

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestCreateWithAnEmptyBodyGetsTheDefaults(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	var record map[string]any
	c.API("POST", "/v1/sandboxes", "").Want(201).Decode(&record)
	for field, want := range map[string]string{
		"workspace": "default", "template": "base", "state": "running", "status": "running", "ready": "true", "persistent": "false",
		"epoch": "1", "durability": "local_only", "cpu": "1", "memory_mb": "512", "disk_gb": "10", "metadata": "map[]", "ports": "[]",
		"services": "[]", "boot_mode": "cold", "runtime": "fake", "parent_id": "<nil>", "last_error": "<nil>",
	} {
		equal(t, field, fmt.Sprint(record[field]), want)
	}
	s := &rig.Sandbox{Client: c.Client, ID: record["id"].(string)}
	var clocks map[string]any
	s.API("GET", "/lifecycle", "").Want(200).Decode(&clocks)
	delete(clocks, "idle_seconds")
	delete(clocks, "expires_at")
	equal(t, "the clock that deletes it", clocks["expires_by"], "ttl")
	delete(clocks, "expires_by")
	delete(clocks, "awake_because")
	equal(t, "the clocks", fmt.Sprint(clocks), "map[after_wake:map[] archive_after_seconds:0 before_sleep:map[] busy_cpu:0 deadline_seconds:<nil> delete_after_seconds:0 disk_iops:0 disk_mb_per_second:0 idle_action:hibernate idle_timeout_seconds:300 ignore:[] keep_awake_seconds:0 last_wake:<nil> network: network_mb_per_second:0 persistent:false public_ports:false retention_seconds:0 run_limit_action: run_limit_seconds:0 ttl_seconds:3600]")
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	for body, mention := range map[string]string{
		`{"forever": true}`:                    "forever",
		`{"ttl_seconds": "60"}`:                "ttl_seconds must be a whole number",
		`{"ttl_seconds": 1.50}`:                "whole number",
		`{"egress": {"deny": ["10.1.2.3/8"]}}`: "egress.deny",
		`{"ttl_seconds": 0}`:                   "ttl_seconds",
		`{"idle_action": "delete"}`:            "idle_action",
		`{"disk_gb": 15}`:                      "disk_gb",
		`{"name": "a/b"}`:                      "name",
		`{"ports": [{"port": 0}]}`:             "ports[0].port",
		`{"services": [{"name": "a"}]}`:        "services[0].cmd",
		`{"env": {"A=B": "c"}}`:                "env",
		"{\n\"name\": }":                       "line 2",
		`{} {}`:                                "text follows",
		`[]`:                                   "JSON object",
		"{\"name\": \"\xff\"}":                 "UTF-8",
		rig.JSON("metadata", map[string]string{"k": strings.Repeat("v", 1024)}): "1 KiB",
	} {
		c.API("POST", "/v1/sandboxes", body).WantProblem(422, "INVALID_REQUEST", mention)
	}
	c.API("POST", "/v1/sandboxes", `{"template": "nope"}`).WantProblem(422, "TEMPLATE_NOT_FOUND", "nope", "base")
	c.API("POST", "/v1/sandboxes", strings.Repeat(" ", 1<<20+1)).WantProblem(413, "BODY_TOO_LARGE", "1 MiB")
	for query, mention := range map[string]string{"limit=501": "limit", "state=awake": "state", "cursor=x": "cursor", "metadata=k": "metadata", "title=a": "title"} {
		c.API("GET", "/v1/sandboxes?"+query, "").WantProblem(422, "INVALID_REQUEST", mention)
	}
	c.API("GET", "/v1/nothing", "").WantProblem(404, "NOT_FOUND")
	c.API("PUT", "/v1/sandboxes", "").WantProblem(405, "METHOD_NOT_ALLOWED", "GET, POST")
	c.API("GET", "/v1/sandboxes/", "").WantBody(`{"items":[],"next_cursor":null}` + "\n")
}

func TestInputAsPeopleTypeIt(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	body := "\ufeff{\r\n\"name\": \"My-App\",\r\n\"template\": \"Base\", \"idle_action\": \" PAUSE \", \"ttl_seconds\": 600.0, \"metadata\": null}\r\n"
	var record rig.Record
	c.Do(c.Request("POST", "http://"+c.Address+"/v1/sandboxes", strings.NewReader(body),
		"Authorization", "bearer "+rig.Key, "Content-Type", "application/x-www-form-urlencoded", "Accept", "text/plain")).Want(201).Decode(&record)
	for _, ref := range []string{"my-app", "My-App", strings.ToUpper(record.ID)} {
		equal(t, "the sandbox found by "+ref, (&rig.Sandbox{Client: c.Client, ID: ref}).Record(), record)
	}
	c.API("POST", "/v1/sandboxes", `{"name": "MY-APP"}`).WantProblem(409, "NAME_TAKEN")
}

func TestListFiltersAndPages(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	var all []*rig.Sandbox
	for i, team := range []string{"red", "blue", "red", "red"} {
		all = append(all, c.Create(fmt.Sprintf(`"name": "s%d", "metadata": {"team": %q, "note": "a,b=c"}`, i, team)))
	}
	all[2].Act("pause")
	all[3].API("DELETE", "", "").Want(204)
	all[3].API("DELETE", "", "").Want(204)
	all[3].API("POST", "/resume", "").WantProblem(404, "SANDBOX_NOT_FOUND")
	for query, want := range map[string]string{
		"": "s0 s1 s2|", "limit=2": "s0 s1|s2|", "limit=3": "s0 s1 s2|", "state=Paused": "s2|", "state=deleted": "s3|", "name=S1": "s1|",
		"limit=1&metadata=team=red&metadata=note=a,b=c": "s0|s2|",
	} {
		got := ""
		for cursor := ""; got == "" || cursor != ""; got = strings.TrimSpace(got) + "|" {
			var page struct {
				Items []rig.Record
				Next  string `json:"next_cursor"`
			}
			c.API("GET", "/v1/sandboxes?cursor="+cursor+"&"+query, "").Want(200).Decode(&page)
			for _, item := range page.Items {
				got += item.Name + " "
			}
			cursor = page.Next
		}
		equal(t, "pages of "+query, got, want)
	}
}
