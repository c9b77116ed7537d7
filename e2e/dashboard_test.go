package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestDashboardDoesTheDailyWork(t *testing.T) {
	t.Parallel()
	rig.StartUp(t, "--compact-after", "1s").Browse("dashboard/work.js", nil)
}

func TestDashboardTellsTheTruth(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	var broken []*rig.Sandbox
	up.Browse("dashboard/truth.js", map[string]func(){
		"freeze": func() { up.Send(syscall.SIGSTOP) }, "thaw": func() { up.Send(syscall.SIGCONT) },
		"stop": up.Stop, "start": up.Start,
		"break": func() {
			sleepless := up.Create(`"name": "sleepless", "memory_mb": 128, "persistent": true`)
			// A file that cannot be removed is in the place of its memory image.
			blocker := filepath.Join(up.Folder(sleepless), "memory")
			rig.Must(t, os.WriteFile(blocker, nil, 0o600))
			rig.Run(t, "mount", "--bind", blocker, blocker)
			t.Cleanup(func() { _ = syscall.Unmount(blocker, 0) })
			sleepless.Clocks(`"idle_timeout_seconds": 1`)
			diskless := up.Create(`"name": "diskless", "memory_mb": 128, "persistent": true`)
			diskless.Act("stop")
			rig.Must(t, os.Truncate(filepath.Join(up.Folder(diskless), "disk.img"), 0))
			if reply := diskless.API("POST", "/wake", "").WantProblem(503, "SANDBOX_FAILED"); strings.Contains(reply.Body, "/") {
				t.Errorf("the error has a path: %v", reply)
			}
			broken = []*rig.Sandbox{sleepless, diskless, up.Create(`"name": "crasher", "memory_mb": 128, "services": [{"name": "web", "cmd": "exit 3"}]`)}
		},
		"list": func() {
			list := rig.Run(t, "env", "ROUSE_URL=http://"+up.Address, "ROUSE_API_KEY="+rig.Key, rig.Path("bin/rouse"), "sandbox", "list")
			for _, want := range []string{"sleepless .*could not be hibernated", "diskless .*could not boot", "crasher .*web keeps crashing: exit code 3"} {
				if !regexp.MustCompile(want).MatchString(list) {
					t.Errorf("want %q in:\n%s", want, list)
				}
			}
			for _, s := range broken {
				seen := fmt.Sprint(s.API("GET", "", "").Body, s.API("GET", "/events", "").Body, s.API("GET", "/lifecycle", "").Body)
				if strings.Contains(seen, up.Dir) || strings.Contains(seen, "/run/") || strings.Contains(seen, "/dev/") {
					t.Errorf("a tenant sees the host's paths: %s", seen)
				}
			}
			rig.Run(t, "umount", filepath.Join(up.Folder(broken[0]), "memory"))
		},
	})
}

func TestDashboardOverHTTPS(t *testing.T) {
	t.Parallel()
	e := startTLSEdge(t)
	e.Browse("dashboard/secure.js", nil, "DASHBOARD="+e.url("api.example", ""))
}

// A simulated host reports the sandboxes, which the edge and Redis treat as any others.
func TestDashboardPagesAndSearchesManySandboxes(t *testing.T) {
	t.Parallel()
	const count, batch = 5000, 500
	up := rig.StartUp(t)
	secret, err := os.ReadFile(filepath.Join(up.Dir, "host-secret"))
	rig.Must(t, err)
	tokens, err := hostapi.NewTokens(strings.TrimSpace(string(secret)))
	rig.Must(t, err)
	for first := 0; first < count; first += batch {
		beat := hostapi.Heartbeat{Host: hostapi.HostInfo{ID: "simulated", Address: rig.Address()}, Beat: fmt.Sprint(first)}
		for n := first; n < first+batch; n++ {
			record := sandbox.Record{ID: uuid.New(), Workspace: "default", Host: beat.Host.ID, CreatedAt: time.Now().Add(time.Duration(n-count) * time.Second)}
			record.Name, record.Template, record.State, record.Persistent = fmt.Sprintf("app-%06d", n), "base", sandbox.Hibernated, true
			record.Metadata = map[string]string{"team": []string{"shop", "blog"}[n%2]}
			beat.Reports = append(beat.Reports, sandbox.Report{Record: record})
		}
		body, _ := json.Marshal(beat)
		up.As(tokens.Host).API("POST", hostapi.HeartbeatPath, string(body)).Want(200)
	}
	up.Browse("dashboard/many.js", nil, fmt.Sprint("COUNT=", count))
}
