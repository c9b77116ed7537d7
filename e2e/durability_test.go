package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// fleet is a sandbox in each state, whose app has counted to 1 and which has written in every way that is acknowledged.
type fleet map[string]*rig.Sandbox

func newFleet(up *rig.Up) fleet {
	f := fleet{"running": up.CreateApp(), "ephemeral": up.CreateApp(`"persistent": false`), "restored": up.CreateApp()}
	for _, sleep := range sleeps {
		f[sleep.state] = up.CreateApp()
	}
	// Its image, if it were used again, would take back the writes below.
	f["restored"].Act("hibernate")
	for name, s := range f {
		s.Get("/count").WantBody("1")
		s.Post("/write?path=/by-app", name).Want(200)
		s.Write("/deep/er/by-api", name)
		s.Sh("echo -n " + name + " > /tmp/by-exec")
	}
	for _, sleep := range sleeps {
		f[sleep.state].Act(sleep.action)
	}
	return f
}

// check takes, for each sandbox, its state and the next count.
func (f fleet) check(t *testing.T, want map[string]string) {
	t.Helper()
	for name, s := range f {
		state, count, _ := strings.Cut(want[name], " ")
		t.Logf("checking the %s sandbox", name)
		if record := s.WantState(state); !record.Persistent {
			s.Act("resume")
		}
		s.Get("/count").WantBody(count)
		for _, path := range []string{"/by-app", "/deep/er/by-api", "/tmp/by-exec"} {
			s.Read(path).WantBody(name)
		}
	}
}

func TestSIGTERMKeepsFilesAndMemory(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	f := newFleet(up)
	up.Stop()
	equal(t, "what is left after SIGTERM", strings.Join(up.Leftovers(), ", "), "")
	up.Start()
	f.check(t, map[string]string{
		"running": "hibernated 2", "ephemeral": "running 2", "restored": "hibernated 2",
		"paused": "hibernated 2", "hibernated": "hibernated 2", "stopped": "stopped 1",
	})
}

func TestKillOfEveryDaemonEndsNoSandbox(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	f := newFleet(up)
	gone := up.Create("")
	gone.API("DELETE", "", "").Want(204)
	for range 2 {
		up.Signal(syscall.SIGKILL)
		rig.Kill(t, filepath.Join(up.Dir, "redis"))
		up.Start()
	}
	f.check(t, map[string]string{
		"running": "running 2", "ephemeral": "running 2", "restored": "running 2",
		"paused": "paused 2", "hibernated": "hibernated 2", "stopped": "stopped 1",
	})
	gone.WantState("deleted")
	f["running"].Act("hibernate")
	f["running"].Get("/count").WantBody("3")
}

func TestKillInTheMiddleOfATransitionLosesNoWrite(t *testing.T) {
	t.Parallel()
	up, faults := startFaulty(t, t.TempDir())
	s := up.CreateApp()
	for _, step := range []struct{ before, during, command string }{
		{"resume", "hibernate", "checkpoint"}, {"hibernate", "resume", "restore"}, {"stop", "resume", "start"},
	} {
		s.Write("/last", step.command)
		s.Act(step.before)
		faults.Block(step.command)
		cut := background(func() rig.Reply { return s.API("POST", "/"+step.during, "") })
		faults.AwaitEntered(step.command)
		up.Signal(syscall.SIGKILL)
		cut()
		up.Start()
		equal(t, "what the killed daemon left waiting to "+step.command, faults.Waiting(step.command), false)
		equal(t, "a wait for the agent of a machine that never started", strings.Contains(s.Record().LastError, "did not answer"), false)
		faults.Unblock(step.command)
		s.Read("/last").WantBody(step.command)
		s.Get("/hello").WantBody("hello")
	}
}

// volume is a filesystem on a loop image.
type volume struct {
	t          *testing.T
	image, dir string
}

func newVolume(t *testing.T, size string) *volume {
	v := &volume{t: t, image: filepath.Join(t.TempDir(), "image"), dir: t.TempDir()}
	rig.Run(t, "truncate", "--size", size, v.image)
	rig.Run(t, "mkfs.ext4", "-q", "-m", "0", "-E", "lazy_itable_init=0", v.image)
	v.mount()
	t.Cleanup(func() { _ = syscall.Unmount(v.dir, syscall.MNT_DETACH) })
	return v
}

// mount keeps the journal from committing on its own, so only a sync makes a change last.
func (v *volume) mount() {
	rig.Run(v.t, "mount", "-o", "loop,commit=600,noauto_da_alloc", v.image, v.dir)
}

// cutPower ends every process, and carries on from what had reached the device by then.
func (v *volume) cutPower(up *rig.Up) {
	t := v.t
	host := filepath.Base(rig.RunDir(t, filepath.Join(up.Dir, "host")))
	runDirs := []string{rig.RunDir(t, up.Dir), rig.RunDir(t, filepath.Join(up.Dir, "host"))}
	up.Signal(syscall.SIGKILL)
	rig.Kill(t, up.Dir)
	rig.Kill(t, host)
	canary := filepath.Join(v.dir, "unsynced")
	rig.Must(t, os.WriteFile(canary, []byte("lost"), 0o600))
	rig.Eventually(t, "the image is copied with no write under way", func() bool {
		before := rig.Run(t, "stat", "--format=%y", v.image)
		rig.Run(t, "cp", "--sparse=always", v.image, v.image+".cut")
		return before == rig.Run(t, "stat", "--format=%y", v.image)
	})

	// What a reboot clears.
	for _, mount := range append(rig.Mounts(host), v.dir) {
		rig.Must(t, syscall.Unmount(mount, syscall.MNT_DETACH))
	}
	rig.Run(t, "sh", "-c", "iptables-save | grep -v $0 | iptables-restore", host[:8])
	for _, dir := range runDirs {
		rig.Must(t, os.RemoveAll(dir))
	}
	rig.Eventually(t, "the cgroups are gone", func() bool {
		for _, trace := range rig.Traces(host) {
			_ = os.Remove(trace)
		}
		return len(rig.Traces(host)) == 0
	})
	rig.Must(t, os.Rename(v.image+".cut", v.image))
	v.mount()
	if data, _ := os.ReadFile(canary); string(data) == "lost" {
		t.Fatal("an unsynced write survived, so this was no power cut")
	}
	up.Start()
}

func TestPowerCutKeepsEveryAcknowledgedWrite(t *testing.T) {
	v := newVolume(t, "2G")
	up := rig.StartUpIn(t, filepath.Join(v.dir, "data"))
	f := newFleet(up)
	gone := up.Create("")
	gone.API("DELETE", "", "").Want(204)
	v.cutPower(up)
	gone.WantState("deleted")
	f.check(t, map[string]string{
		"running": "stopped 1", "ephemeral": "stopped 1", "restored": "stopped 1",
		"paused": "stopped 1", "hibernated": "hibernated 2", "stopped": "stopped 1",
	})
}

func TestPowerCutJustAfterARestoreNeverReusesTheImage(t *testing.T) {
	v := newVolume(t, "1G")
	up := rig.StartUpIn(t, filepath.Join(v.dir, "data"))
	s := up.CreateApp()
	for name, write := range map[string]func(){
		"none": func() { s.Get("/hello").Want(200) },
		"app":  func() { s.Post("/write?path=/app-file", "after").Want(200).WantWake("hibernated") },
		"api":  func() { s.Write("/api-file", "after") },
	} {
		s.Write("/"+name+"-file", "before")
		s.Get("/count").Want(200)
		s.Act("hibernate")
		write()
		v.cutPower(up)
		s.WantState("stopped")
		s.Get("/count").WantBody("1")
		s.Read("/" + name + "-file").WantBody(map[bool]string{true: "before", false: "after"}[name == "none"])
	}
}

// fill leaves about 2 MB free, and returns a function that gives the space back.
func (v *volume) fill() func() {
	var fs syscall.Statfs_t
	rig.Must(v.t, syscall.Statfs(v.dir, &fs))
	filler := filepath.Join(v.dir, "filler")
	rig.Run(v.t, "fallocate", "--length", strconv.FormatInt(int64(fs.Bavail)*fs.Bsize-2<<20, 10), filler)
	return func() { rig.Must(v.t, os.Remove(filler)) }
}

func TestFullDiskLeavesTheSandboxRunning(t *testing.T) {
	t.Parallel()
	v := newVolume(t, "512M")
	up, faults := startFaulty(t, v.dir)
	s := up.CreateApp()
	s.Write("/kept", "data")
	memory := s.Get("/hog?mb=20").Want(200).Body
	stillWhole := func() {
		t.Helper()
		rig.Eventually(t, "the record says why", func() bool { return strings.Contains(s.WantState("running").LastError, "no space left") })
		s.Get("/hog").WantBody(memory)
		s.Read("/kept").WantBody("data")
	}

	faults.Block("checkpoint")
	hibernate := background(func() rig.Reply { return s.API("POST", "/hibernate", "") })
	faults.AwaitEntered("checkpoint")
	free := v.fill()
	faults.Unblock("checkpoint")
	hibernate().WantProblem(503, "SLEEP_FAILED", "no space left")
	stillWhole()

	// Now it is full from the start.
	s.API("POST", "/hibernate", "").WantProblem(503, "SLEEP_FAILED", "no space left on the host's disk")
	stillWhole()

	free()
	s.Clocks(`"idle_timeout_seconds": 1`)
	equal(t, "last_error", s.Await("hibernated").LastError, "")
	s.Get("/hog").WantBody(memory).WantWake("hibernated")
}

func TestDamagedImageBootsFromDisk(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	for name, damage := range map[string]func(path string) error{
		"truncated": func(path string) error { return os.Truncate(path, 100) },
		"missing":   os.Remove,
		// A wake needs few pages, and may be over before a single damaged one is read.
		"a bit flipped in every page": func(path string) error {
			data, err := os.ReadFile(path)
			rig.Must(t, err)
			for page := range slices.Chunk(data, 4096) {
				page[0] ^= 1
			}
			return os.WriteFile(path, data, 0o600)
		},
	} {
		s.Write("/kept", name)
		s.Get("/count").Want(200)
		s.Act("hibernate")
		largest, _, _ := strings.Cut(rig.Run(t, "ls", "-S", up.Folder(s)+"/memory"), "\n")
		rig.Must(t, damage(filepath.Join(up.Folder(s), "memory", largest)))
		s.Get("/count").WantBody("1").WantWake("hibernated")
		s.Read("/kept").WantBody(name)
		equal(t, "boot_mode", s.Record().BootMode, "cold")
		wantError(t, s.Record(), "damaged")
	}
}

func TestImageFromAnotherRuntimeVersionBootsFromDisk(t *testing.T) {
	t.Parallel()
	up, faults := startFaulty(t, t.TempDir())
	s := up.CreateApp()
	s.Write("/kept", "data")
	s.Get("/count").WantBody("1")
	up.Stop()
	rig.Must(t, os.WriteFile(faults.Path("version"), []byte("v-next"), 0o600))
	up.Start()
	s.Get("/count").WantBody("1").WantWake("hibernated")
	s.Read("/kept").WantBody("data")
	wantError(t, s.Record(), "this is v-next")
}

func TestImageOutlivesAnAgentUpgrade(t *testing.T) {
	t.Parallel()
	agent := filepath.Join(t.TempDir(), "agent")
	rig.Run(t, "cp", rig.Path("bin/rouse-agent"), agent)
	up := rig.StartUp(t, "--agent", agent)
	s := up.CreateApp()
	s.Get("/count").WantBody("1")
	up.Stop()
	rig.Run(t, "truncate", "--size", "+4096", agent)
	up.Start()
	s.Get("/count").WantBody("2")
	equal(t, "the new agent boots", s.Act("restart").State, "running")
}

func TestUnreadableManifestIsLeftAlone(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s, other := up.CreateApp(), up.CreateApp()
	s.Get("/count").WantBody("1")
	up.Stop()
	path := up.Folder(s) + "/manifest.json"
	manifest, err := os.ReadFile(path)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(path, []byte(strings.Replace(string(manifest), `"format": 1`, `"format": 99`, 1)), 0o600))
	up.Start()
	up.AwaitOutput("upgrade Rouse")
	s.Get("/count").WantProblem(503, "SANDBOX_FAILED", "manifest")
	other.Get("/hello").WantBody("hello")

	up.Stop()
	rig.Must(t, os.WriteFile(path, manifest, 0o600))
	up.Start()
	s.Get("/count").WantBody("2")
}
