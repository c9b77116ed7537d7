package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestCreateWithAnEmptyBodyGetsTheDefaults(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	var record map[string]any
	up.API("POST", "/v1/sandboxes", "").Want(201).Decode(&record)
	for field, want := range map[string]string{
		"workspace": "default", "template": "base", "state": "running", "status": "running", "ready": "true", "persistent": "false",
		"epoch": "1", "durability": "local_only", "cpu": "1", "memory_mb": "512", "disk_gb": "10", "metadata": "map[]", "ports": "[]",
		"services": "[]", "boot_mode": "cold", "runtime": "gvisor", "parent_id": "<nil>", "last_error": "<nil>",
	} {
		equal(t, field, fmt.Sprint(record[field]), want)
	}
	s := &rig.Sandbox{Client: up.Client, ID: record["id"].(string)}
	var clocks map[string]any
	s.API("GET", "/lifecycle", "").Want(200).Decode(&clocks)
	delete(clocks, "idle_seconds")
	delete(clocks, "awake_because")
	equal(t, "the clocks", fmt.Sprint(clocks), "map[after_wake:map[] before_sleep:map[] busy_cpu:0 deadline_seconds:<nil> idle_action:hibernate idle_timeout_seconds:300 ignore:[] keep_awake_seconds:0 last_wake:<nil> persistent:false ttl_seconds:3600]")
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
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
		up.API("POST", "/v1/sandboxes", body).WantProblem(422, "INVALID_REQUEST", mention)
	}
	up.API("POST", "/v1/sandboxes", `{"template": "nope"}`).WantProblem(422, "TEMPLATE_NOT_FOUND", "nope", "base")
	up.API("POST", "/v1/sandboxes", strings.Repeat(" ", 1<<20+1)).WantProblem(413, "BODY_TOO_LARGE", "1 MiB")
	for query, mention := range map[string]string{"limit=501": "limit", "state=awake": "state", "cursor=x": "cursor", "metadata=k": "metadata", "title=a": "title"} {
		up.API("GET", "/v1/sandboxes?"+query, "").WantProblem(422, "INVALID_REQUEST", mention)
	}
	up.API("GET", "/v1/nothing", "").WantProblem(404, "NOT_FOUND")
	up.API("PUT", "/v1/sandboxes", "").WantProblem(405, "METHOD_NOT_ALLOWED", "GET, POST")
	up.API("GET", "/v1/sandboxes/", "").WantBody(`{"items":[],"next_cursor":null}` + "\n")
}

// Many clients, such as Python's urllib, read nothing until they have sent the whole body.
func TestRefusalReachesClientThatIsStillSending(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	missing := &rig.Sandbox{Client: up.Client, ID: uuid.NewString()}
	body := make([]byte, 8<<20) // More than the sockets' buffers hold.
	for req, status := range map[*http.Request]int{
		up.APIRequest("POST", "/v1/sandboxes", bytes.NewReader(body)):                   413,
		up.APIRequest("PUT", "/v1/sandboxes/missing/fs?path=/a", bytes.NewReader(body)): 404,
		up.Request("POST", missing.URL(3000, "/"), bytes.NewReader(body)):               404,
	} {
		conn, err := net.Dial("tcp", up.Address)
		rig.Must(t, err)
		defer conn.Close()
		rig.Must(t, req.Write(conn))
		resp, err := http.ReadResponse(bufio.NewReader(conn), req)
		rig.Must(t, err)
		defer resp.Body.Close()
		equal(t, "the status for "+req.URL.Path, resp.StatusCode, status)
	}
}

func TestInputAsPeopleTypeIt(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	body := "\ufeff{\r\n\"name\": \"My-App\",\r\n\"template\": \"Base\", \"idle_action\": \" PAUSE \", \"ttl_seconds\": 600.0, \"metadata\": null}\r\n"
	var record rig.Record
	up.Do(up.Request("POST", "http://"+up.Address+"/v1/sandboxes", strings.NewReader(body),
		"Authorization", "bearer "+rig.Key, "Content-Type", "application/x-www-form-urlencoded", "Accept", "text/plain")).Want(201).Decode(&record)
	for _, ref := range []string{"my-app", "My-App", strings.ToUpper(record.ID)} {
		equal(t, "the sandbox found by "+ref, (&rig.Sandbox{Client: up.Client, ID: ref}).Record(), record)
	}
	up.API("POST", "/v1/sandboxes", `{"name": "MY-APP"}`).WantProblem(409, "NAME_TAKEN")
}

func TestListFiltersAndPages(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	var all []*rig.Sandbox
	for i, team := range []string{"red", "blue", "red", "red"} {
		all = append(all, up.Create(fmt.Sprintf(`"name": "s%d", "metadata": {"team": %q, "note": "a,b=c"}`, i, team)))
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
			up.API("GET", "/v1/sandboxes?cursor="+cursor+"&"+query, "").Want(200).Decode(&page)
			for _, item := range page.Items {
				got += item.Name + " "
			}
			cursor = page.Next
		}
		equal(t, "pages of "+query, got, want)
	}
}

func TestServicesAndPorts(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.Create(`"services": [{"name": "web", "cmd": "echo -n $WORD > index.html; exec httpd -f -p 3000", "cwd": "/tmp", "env": {"WORD": "one"}},
		{"name": "broken", "cmd": "echo no config >&2; exit 2"}], "ports": [{"port": 3000, "visibility": "public"}, {"port": 9000}]`)
	s.Get("/").WantBody("one")
	s.API("GET", "/ports", "").WantBody(fmt.Sprintf(
		`{"ports":[{"port":3000,"visibility":"public","url":%q,"listening":true},{"port":9000,"visibility":"private","url":%q,"listening":false}]}`+"\n",
		s.URL(3000, ""), s.URL(9000, "")))
	rig.Eventually(t, "the broken service has been restarted, and says why", func() bool {
		var got struct {
			Services []struct {
				Restarts int
				LastExit string `json:"last_exit"`
			}
		}
		s.API("GET", "/services", "").Want(200).Decode(&got)
		return got.Services[0].Restarts > 1 && got.Services[0].LastExit == "exit code 2\nno config"
	})

	// A change to a sleeper applies when it wakes.
	for _, sleep := range sleeps {
		s.Act(sleep.action)
		s.API("PUT", "/services/web", rig.JSON("cmd", "cd /tmp; echo -n "+sleep.state+" > index.html; exec httpd -f -p 3000")).Want(200)
		s.Act("resume")
		s.Get("/").WantBody(sleep.state)
	}
	epoch := s.Record().Epoch
	equal(t, "the epoch after a restart", s.Act("restart").Epoch, epoch+1)
	s.Get("/").WantBody("stopped")
	s.API("DELETE", "/services/web", "").Want(200)
	equal(t, "a removed service still runs", strings.Contains(s.Sh("ps -o args"), "httpd"), false)
}

func TestLimitsHoldAGuest(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s, neighbour := up.CreateApp(`"cpu": 0.5, "disk_gb": 20`), up.CreateApp()
	equal(t, "the disk's gigabytes", s.Sh("df -k / | awk 'NR == 2 { print int($2 / 1024 / 1024) + 1 }'"), "20")
	rig.Eventually(t, "the CPU quota is half a core", func() bool {
		quota := rig.Run(t, "sh", "-c", `g=$(readlink /run/rouse/*/$0/cgroup); cd /sys/fs/cgroup; cat $g/cpu.max cpu/$g/cpu.cfs_quota_us 2>/dev/null || true`, s.ID)
		return strings.Fields(quota)[0] == "50000"
	})

	s.Get("/hog?mb=100").Want(200)
	var usage struct {
		RSS float64 `json:"rss_bytes"`
		CPU float64 `json:"cpu_seconds"`
	}
	if s.API("GET", "/usage", "").Want(200).Decode(&usage); usage.RSS < 100<<20 || usage.RSS > 256<<20 || usage.CPU <= 0 {
		t.Errorf("usage with 100 MB filled: %+v", usage)
	}
	s.Write("/kept", "data")
	s.Get("/hog?mb=400").Want(502)
	wantError(t, s.Await("failed"), "out of memory")
	neighbour.Get("/hello").WantBody("hello")
	s.Read("/kept").WantBody("data")
}
