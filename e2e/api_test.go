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

// Package inprocess tests the other defaults and warnings. These depend on how the programs are put together.
func TestUpRunsGVisorAndServesNoCustomDomains(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create("")
	record := s.Record()
	equal(t, "the runtime and boot_mode", record.Runtime+" "+record.BootMode, "gvisor cold")
	wantWarning(t, s.API("PUT", "/domains/app.example.com", `{"port": 80}`), "rouse_domains")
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
	rig.Eventually(t, "the app's last exit says why", func() bool { return strings.Contains(s.API("GET", "/services", "").Body, "ran out of memory") })
	equal(t, "the epoch", s.WantState("running").Epoch, 1)
	neighbour.Get("/hello").WantBody("hello")
	s.Read("/kept").WantBody("data")
}
