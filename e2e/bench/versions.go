package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// version is `rouse up` of one build. The rows against "the release" run one of each side by side.
type version struct {
	*rig.Up
	b *bench
	// compacts is false for the release.
	compacts bool
}

const theRelease = "the release"

// startToday starts today's build, and has it compact an image at once.
func startToday(b *bench) version { return version{rig.StartUp(b, "--compact-after=1ms"), b, true} }

// startVersions returns today's build, and then the release.
func startVersions(b *bench) [2]version {
	return [2]version{startToday(b), {rig.StartUpFrom(b, rig.Release+"/bin", filepath.Join(b.TempDir(), "data")), b, false}}
}

// sleeper is a guest of one version.
type sleeper struct {
	guest
	version version
}

// memoryFor leaves an app with this much data room for its runtime and its garbage.
func memoryFor(megabytes int) string { return fmt.Sprintf(`"memory_mb": %d`, 512+megabytes*2) }

func (v version) startHello() sleeper { return sleeper{startGuest(v.b, v.Up, apps["go"]), v} }

// startRandom starts the Go app with random data in its heap, which no request for /hello touches.
func (v version) startRandom(megabytes int) sleeper {
	g := guest{b: v.b, up: v.Up, app: apps["go"]}.in(v.CreateApp(memoryFor(megabytes)))
	g.Get(fmt.Sprint("/hog?mb=", megabytes)).Want(http.StatusOK)
	return sleeper{g, v}
}

// startHolder starts one of holders.
func (v version) startHolder(a app, megabytes int) sleeper {
	if v.API("GET", "/v1/templates/"+a.template, "").Status != http.StatusOK {
		addTemplate(v.b, v.Client, a.template, ".tools/debian-bench.tar")
	}
	program, err := os.ReadFile(rig.Path(a.file))
	rig.Must(v.b, err)
	g := guest{b: v.b, up: v.Up, app: a}.in(v.Create(small + `, "template": "` + a.template + `", ` + memoryFor(megabytes)))
	g.Write("/"+filepath.Base(a.file), string(program))
	g.Serve(fmt.Sprint(a.command, " ", megabytes))
	rig.Eventually(v.b, a.name+" has filled its memory", func() bool {
		if services := g.API("GET", "/services", "").Body; strings.Contains(services, "exit code") {
			v.b.Fatalf("%s has ended: %s", a.name, g.API("GET", "/logs", "", "Accept", "text/plain").Body)
		}
		return g.answer() == nil
	})
	return sleeper{g, v}
}

// rest hibernates the guest, and waits until it is stored as a long sleeper is. It returns the milliseconds that the hibernation took.
func (s sleeper) rest() float64 {
	took := timed(func() { s.Act("hibernate") })
	s.awaitStored()
	return took
}

func (s sleeper) awaitStored() {
	if s.version.compacts {
		s.version.AwaitCompacted(s.Sandbox)
	}
}

// dropCache takes the sleeper's files out of the page cache.
func (s sleeper) dropCache() {
	syscall.Sync()
	walkFiles(s.version.Folder(s.Sandbox), func(path string, _ fs.FileInfo) {
		if file, err := os.Open(path); err == nil {
			rig.Must(s.b, errors.Join(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()))
		}
	})
}

// timedCold times fn with none of the sleeper's files in the page cache.
func (s sleeper) timedCold(fn func()) float64 {
	s.dropCache()
	took := timed(fn)
	if record := s.Await("running"); record.BootMode != "snapshot" {
		s.b.Fatalf("%s did not wake from its memory image: %s", s.app.name, record.LastError)
	}
	return took
}

// coldWake returns a side that times fn on the resting sleeper, and leaves it resting.
func (s sleeper) coldWake(fn func()) func() float64 {
	return func() float64 {
		defer s.rest()
		return s.timedCold(fn)
	}
}

func walkFiles(dir string, visit func(path string, info fs.FileInfo)) {
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			visit(path, info)
		}
		return nil // A file may be removed meanwhile.
	})
}

// diskOf returns the megabytes that the folders of sleepers take together. A file with several links counts once.
func diskOf(sleepers ...sleeper) (total float64) {
	counted := map[uint64]bool{}
	for _, s := range sleepers {
		walkFiles(s.version.Folder(s.Sandbox), func(_ string, info fs.FileInfo) {
			if stat := info.Sys().(*syscall.Stat_t); !counted[stat.Ino] {
				counted[stat.Ino], total = true, total+float64(stat.Blocks)/2048
			}
		})
	}
	return total
}
