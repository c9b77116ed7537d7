package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestFiftySleepsUnderExecTraffic(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp(`"memory_mb": 128`)
	stop := make(chan struct{})
	traffic := background(func() (last rig.Reply) {
		for {
			select {
			case <-stop:
				return last
			case <-time.After(isolated.Stretch(20 * time.Millisecond)):
			}
			// An explicit sleep may cut a command that outlasts its grace. Nothing else may fail.
			if reply := s.API("POST", "/exec", `{"cmd": "true"}`); !strings.Contains(reply.Body, "SANDBOX_INTERRUPTED") {
				if last = reply; last.Status != 200 {
					return last
				}
			}
		}
	})
	for cycle := 1; cycle <= 50; cycle++ {
		s.Act(sleeps[cycle%2].action)
		s.Get("/count").WantBody(strconv.Itoa(cycle))
		equal(t, "a new exec", s.Sh("echo ok"), "ok")
	}
	close(stop)
	traffic().Want(200)
}

func TestClockIsRightAfterASleep(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	for _, sleep := range sleeps[:2] {
		s.Act(sleep.action)
		time.Sleep(5 * time.Second) // The sleep is what is being tested.
		reply := s.Get("/now").Want(200)
		answered := time.Now()
		var wake float64
		_, err := fmt.Sscanf(reply.Header.Get("Server-Timing"), "wake;dur=%f", &wake)
		rig.Must(t, err)
		guest, err := time.Parse(time.RFC3339Nano, reply.Body)
		rig.Must(t, err)
		sent := answered.Add(time.Duration(wake)*time.Millisecond - reply.Took)
		if guest.Before(sent.Add(-time.Second)) || guest.After(answered.Add(time.Second)) {
			t.Errorf("from %s the guest said %v, between %v and %v", sleep.state, guest, sent, answered)
		}
	}
}

func TestSandboxesOfOneTemplateShareNoRandomnessOrSecret(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t, "--cold-boot=false")
	const size = `"memory_mb": 128`
	wantMode := "cold"
	if up.Create(size).Record().Runtime == "firecracker" {
		wantMode = "snapshot"
		rig.Eventually(t, "the template's snapshot is taken", func() bool {
			return strings.Contains(up.Output(), `msg="sandbox is hibernated" seed=`)
		})
	}
	seen := map[string]bool{}
	for range 20 {
		s := up.Create(size + `, "env": {"WHO": "me"}`)
		equal(t, "boot_mode", s.Record().BootMode, wantMode)
		seen[s.Sh("test $WHO = me && test ! -e /mine && touch /mine && head -c 16 /dev/urandom | md5sum")] = true
		seen[rig.Run(t, "grep", `"secret"`, up.Folder(s)+"/manifest.json")] = true
		s.API("DELETE", "", "").Want(204)
	}
	equal(t, "distinct random values and secrets", len(seen), 40)
}

func TestDiskGrowsOnResume(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	wantSize := func(gigabytes string) {
		t.Helper()
		equal(t, "the disk's size", s.Sh("df -k / | awk 'NR == 2 { print int($2 / 1024 / 1024 / 10 + 0.5) * 10 }'"), gigabytes)
		equal(t, "disk_gb", strconv.Itoa(s.Record().DiskGB), gigabytes)
	}
	s.Write("/kept", "data")
	s.Get("/count").WantBody("1")
	s.Act("pause")
	s.API("POST", "/resume", `{"disk_gb": 20}`).WantProblem(409, "DISK_CANNOT_RESIZE", "stop it first")
	if s.Act("hibernate").Runtime == "firecracker" {
		s.API("POST", "/resume", `{"disk_gb": 20}`).WantProblem(409, "DISK_CANNOT_RESIZE", "stop it first")
	} else {
		s.API("POST", "/resume", `{"disk_gb": 20}`).Want(200)
		wantSize("20")
	}
	s.Get("/count").WantBody("2")
	s.Act("stop")
	s.API("POST", "/resume", `{"disk_gb": 40}`).Want(200)
	wantSize("40")
	s.Act("stop")
	s.API("POST", "/resume", `{"disk_gb": 10, "deadline_seconds": 1}`).WantProblem(409, "DISK_CANNOT_RESIZE", "shrink")
	s.WantState("stopped")
	equal(t, "the refused deadline is unset", strings.Contains(s.API("GET", "/lifecycle", "").Body, `"deadline_seconds":null`), true)
	s.Read("/kept").WantBody("data")
}

func TestTwoHundredSandboxesLeaveNothing(t *testing.T) {
	up := rig.StartUp(t)
	cycle := func(n int) {
		for range n {
			up.Create(`"memory_mb": 128`).API("DELETE", "", "").Want(204)
		}
	}
	holdings := func() (traces, descriptors int) {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", up.Pid()))
		rig.Must(t, err)
		return len(up.Leftovers()), len(open)
	}
	// A dump of its goroutines is the last thing that a Go program does.
	goroutines := func() int {
		up.Signal(syscall.SIGQUIT)
		count := strings.Count(up.Output(), "\ngoroutine ")
		up.Start()
		return count
	}
	cycle(2)
	atFirst := goroutines()
	cycle(2)
	awaitBlank(t, up) // The prepared machine is most of what an idle daemon holds.
	traces, descriptors := holdings()
	cycle(200)
	rig.Eventually(t, "no more is held than at the start, apart from spares and pooled connections", func() bool {
		awaitBlank(t, up)
		nowTraces, nowDescriptors := holdings()
		return nowTraces <= traces+5 && nowDescriptors <= descriptors+10
	})
	if atLast := goroutines(); atFirst == 0 || atLast > atFirst+20 {
		t.Errorf("%d goroutines after 2 sandboxes, and %d after 200", atFirst, atLast)
	}
	files, _ := filepath.Glob(filepath.Join(up.Dir, "host", "sandboxes", "*", "*"))
	for _, file := range files {
		equal(t, "a deleted sandbox's file", filepath.Base(file), "manifest.json")
	}
}

func TestGuestThatFillsItsDiskOrProcessTableHarmsNoNeighbour(t *testing.T) {
	up := rig.StartUp(t)
	greedy, neighbour := up.CreateApp(`"memory_mb": 128`), up.CreateApp()
	unharmed := func() {
		t.Helper()
		neighbour.Write("/file", string(noise(1<<20)))
		neighbour.Get("/hello").WantBody("hello")
		equal(t, "a new process next door", neighbour.Sh("echo ok"), "ok")
	}
	greedy.Sh("i=0; for size in 1G 32M 1M; do while fallocate -l $size /fill$((i += 1)); do :; done; done")
	if reply := greedy.API("PUT", "/fs?path=/more", string(noise(4<<20))); reply.Err == nil { // The refusal may cut the upload.
		reply.WantProblem(507, "DISK_FULL")
	}
	greedy.Read("/more").WantProblem(404, "FILE_NOT_FOUND")
	unharmed()

	// It runs out of processes or of memory, and one way or another does not finish.
	reply := greedy.API("POST", "/exec", rig.JSON("cmd", "for i in $(seq 20000); do sleep 9999 & done; echo all started"))
	if strings.Contains(reply.Body, "all started") {
		t.Fatal("nothing limited its processes")
	}
	unharmed()
	greedy.API("DELETE", "", "").Want(204)
}

func TestTimersAcrossASleep(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"persistent": true, "memory_mb": 128`)
	uptime := func() time.Duration {
		seconds, err := time.ParseDuration(strings.Fields(s.Sh("cat /proc/uptime"))[0] + "s")
		rig.Must(t, err)
		return seconds
	}
	const asleep = 5 * time.Second
	for _, sleep := range sleeps[:2] {
		began, before := time.Now(), uptime()
		s.Act(sleep.action)
		time.Sleep(asleep) // The sleep is what is being tested.
		missed := -(uptime() - before) + time.Since(began)
		t.Logf("%s: the guest's uptime missed %v", sleep.state, missed)
		equal(t, "the timers stood still while "+sleep.state, missed >= asleep, rig.OnFirecracker && sleep.action == "hibernate")
	}
}
