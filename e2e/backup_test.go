package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/retry"
	"github.com/rouse-proxy/rouse/internal/rig"
	"github.com/rouse-proxy/rouse/internal/sparsetar"
)

// addLayeredTemplates adds two templates that share their files. The second lacks a file of the first.
func addLayeredTemplates(t *testing.T, c *rig.Client) {
	shared := string(noise(3 << 20))
	c.API("PUT", "/v1/templates/first?shared=true", string(rootfsWith(t, "shared", shared, "only-first", "1"))).Want(201)
	c.API("PUT", "/v1/templates/second?shared=true", string(rootfsWith(t, "shared", shared, "only-second", "2"))).Want(201)
}

func TestBackupOfAServingMachineRestoresWhole(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t, "--compact-after", "1ms")
	c := cli{Up: up, t: t, dir: t.TempDir(), env: []string{"PATH=" + os.Getenv("PATH")}}
	addLayeredTemplates(t, up.Client)
	tenant, _ := up.NewWorkspace("tenant")
	up.API("PUT", "/v1/quotas/tenant", `{"snapshots": 7}`).Want(200)
	webhook := idOf(tenant.API("POST", "/v1/webhooks", `{"url": "http://localhost", "types": ["deploy"]}`))
	busy := tenant.CreateApp(`"name": "busy", "template": "second", "secrets": {"TOKEN": "hidden"}`)
	busy.Get("/count").WantBody("1")
	snapshot := busy.Snapshot()
	sleepers := busy.Fork(3)
	for i, s := range sleepers {
		for range 6 {
			s.Act("pause")
			s.Act("resume")
		}
		s.Act(sleeps[i].action)
	}
	up.AwaitCompacted(sleepers[1])
	history := sleepers[1].Details("state")

	var ledger rig.Ledger
	var written atomic.Int64
	write := func() {
		reply := busy.Post(ledger.Next(), "")
		if _, err := ledger.Check(reply.Body); err != nil {
			t.Errorf("%v: %v", err, reply)
		}
		written.Add(1)
	}
	write()
	stop := retry.Every(10*time.Millisecond, write)
	c.run("backup --dir", up.Dir, "file")
	stop()
	for i, s := range sleepers {
		s.WantState(sleeps[i].state)
	}
	equal(t, "the snapshots in its events", len(busy.Details("snapshot")), 2)

	c.sh("head -c -9 file >cut; echo text >text")
	c.fails("cut short", "restore --dir new cut")
	c.fails("not from `rouse backup`", "restore --dir new text")
	c.fails("no `rouse up`", "backup --dir new other")
	c.run("restore --dir new file")
	c.fails("data already", "restore --dir new file")

	restored := rig.StartUpIn(t, filepath.Join(c.dir, "new")).As(tenant.Key)
	busy = busy.Via(restored)
	busy.Get("/count").Want(200).WantWake("hibernated")
	// The disk and the memory are of one instant.
	counts := strings.Fields(busy.Post("/ledger?n=0", "").Want(200).Body)
	if onDisk, _ := strconv.ParseInt(counts[1], 10, 64); onDisk < 2 || onDisk > written.Load()+1 || counts[0] != fmt.Sprint(onDisk+2) {
		t.Errorf("after %d writes and two counts, the memory has %s and the disk %s", written.Load(), counts[0], counts[1])
	}
	equal(t, "its template and its secret", busy.Sh("ls /only-*; echo $TOKEN"), "/only-second\nhidden")
	equal(t, "a sleeper's events", slices.Equal(sleepers[1].Via(restored).Details("state"), history), true)
	for i, count := range []string{"2", "2", "1"} {
		sleepers[i].Via(restored).Get("/count").WantBody(count)
	}
	restored.Create(`"from_snapshot": "` + snapshot + `"`).Get("/count").WantBody("2")
	equal(t, "the webhooks", listed(restored, "/v1/webhooks"), webhook)
	equal(t, "the quota is kept", strings.Contains(restored.API("GET", "/v1/quotas", "").Body, `"snapshots":7`), true)
	restored.As(rig.Key).Create(`"template": "first", "memory_mb": 128`).Read("/only-first").WantBody("1")
}

func TestExportRunsInAnotherInstallation(t *testing.T) {
	t.Parallel()
	up, other := rig.StartUp(t, "--compact-after", "1ms"), rig.StartUp(t)
	from := cli{Up: up, t: t, dir: t.TempDir(), env: []string{"ROUSE_URL=http://" + up.Address}}
	to := cli{Up: other, t: t, dir: from.dir, env: []string{"ROUSE_URL=http://" + other.Address}}
	addLayeredTemplates(t, from.Client)
	s := from.CreateApp(`"name": "app", "template": "second", "metadata": {"team": "a"}, "env": {"NAME": " there"}, "secrets": {"TOKEN": "hidden"}, "disk_iops": 9000`)
	s.Get("/count").WantBody("1")
	s.Write("/kept", "data")
	from.run("sandbox export app running")
	s.Get("/count").WantBody("2")
	s.Act("hibernate")
	up.AwaitCompacted(s)
	from.run("sandbox export app compacted")
	export, err := os.ReadFile(filepath.Join(from.dir, "compacted"))
	rig.Must(t, cmp.Or(err, sparsetar.Extract(t.Context(), bytes.NewReader(export), from.dir)))
	from.sh("test -d sandbox/memory -a ! -e sandbox/packs") // Its family shares the packs.
	unpacked := &rig.Sandbox{Client: from.Client, ID: from.run("sandbox import compacted unpacked")}
	unpacked.Get("/count").WantBody("3")
	s.Act("stop")
	from.run("sandbox export app stopped")
	s.WantState("stopped")

	moved := &rig.Sandbox{Client: to.Client, ID: to.run("sandbox import running")}
	moved.Get("/count").WantBody("2")
	equal(t, "its files and variables", moved.Sh("cat /kept /only-*; echo $NAME$TOKEN"), "data2there")
	equal(t, "its name and its labels", listed(to.Client, "/v1/sandboxes?name=app&metadata=team=a"), moved.ID)
	to.prints(`"disk_iops": ?9000`, "sandbox lifecycle app --json")
	to.prints("another host secret", "sandbox logs app")

	from.sh("head -c -9 stopped >cut; echo text >text")
	to.fails("named", "sandbox import stopped")
	to.fails("cut short", "sandbox import cut second")
	to.fails("not a sandbox's export", "sandbox import text")
	booted := &rig.Sandbox{Client: from.Client, ID: from.run("sandbox import stopped second")}
	booted.Get("/count").WantBody("1")
	equal(t, "the secret in its own installation", booted.Sh("echo $TOKEN"), "hidden")
	equal(t, "the sandboxes", listed(to.Client, "/v1/sandboxes"), moved.ID)

	from.prints("^whsec_", "webhook create http://localhost/events --type deploy,upgrade")
	from.prints("http://localhost/events +deploy,upgrade +0", "webhook list")
	from.run("webhook delete", listed(from.Client, "/v1/webhooks"))
	equal(t, "the webhooks", listed(from.Client, "/v1/webhooks"), "")
}
