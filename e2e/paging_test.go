package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// largeMB is enough data for a memory image to be loaded on demand. On Firecracker every image is, and a guest has less room.
var largeMB = map[bool]string{false: "80", true: "16"}[rig.OnFirecracker]

// largeApp returns an app whose memory image is loaded on demand, and the digest of the data that it holds.
func largeApp(up *rig.Up) (*rig.Sandbox, string) {
	s := up.CreateApp()
	s.Write("/kept", "data")
	return s, s.Get("/hog?mb=" + largeMB).Want(200).Body
}

func packsOf(t *testing.T, dir string) (paths []string, megabytes int) {
	paths, _ = filepath.Glob(filepath.Join(dir, "*"))
	megabytes, err := strconv.Atoi(strings.Fields(rig.Run(t, "sh", "-c", `du -sm "$0" 2>/dev/null || echo 0`, dir))[0])
	rig.Must(t, err)
	return paths, megabytes
}

func TestLargeImageWakesFromEachFormAndIsSharedInItsFamily(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t, "--compact-after", "2s")
	s, digest := largeApp(up)
	s.Act("hibernate")
	s.Get("/hog").WantBody(digest).WantWake("hibernated")
	s.Act("hibernate")
	up.AwaitCompacted(s)
	pool := filepath.Join(up.Dir, "host", "packs")
	_, alone := packsOf(t, pool)
	t.Logf("the image takes %d MB", alone)
	equal(t, "the sleeper stores only the memory that it used", alone < 100, true)

	snapshot, fork := s.Snapshot(), s.Fork(1)[0]
	for _, member := range []*rig.Sandbox{s, fork, up.Create(`"persistent": true, "from_snapshot": "` + snapshot + `"`)} {
		equal(t, "its data", member.Sh("wget -qO- localhost:3000/hog"), digest)
		member.Act("hibernate")
		up.AwaitCompacted(member)
		defer member.API("DELETE", "", "")
	}
	_, together := packsOf(t, pool)
	equal(t, "three sleepers and a snapshot take less than two would: "+strconv.Itoa(together), together < 2*alone, true)
	up.API("DELETE", "/v1/snapshots/"+snapshot, "").Want(204)
	t.Cleanup(func() {
		rig.Eventually(t, "the packs are collected", func() bool { families, _ := packsOf(t, pool); return len(families) == 0 })
	})
}

func TestDamagedPageNeverReachesAGuest(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t, "--compact-after", "1ms")
	s, _ := largeApp(up)
	s.Act("hibernate")
	up.AwaitCompacted(s)
	packs, _ := packsOf(t, filepath.Join(up.Folder(s), "packs"))
	for _, pack := range packs {
		if data, _ := os.ReadFile(pack); len(data) > 8<<20 {
			data[len(data)/2] ^= 1
			rig.Must(t, os.WriteFile(pack, data, 0o600))
		}
	}
	// The wake may succeed, since it needs few pages. The machine then ends when the damaged one is loaded.
	s.API("POST", "/resume", "")
	rig.Eventually(t, "the record says why", func() bool { return strings.Contains(s.Record().LastError, "checksum of a chunk") })
	s.Get("/count").WantBody("1")
	s.Read("/kept").WantBody("data")
	equal(t, "how it started", s.Record().BootMode, "cold")
}

func TestGuestWhosePagesAreLoadingOutlivesItsDaemon(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t, "--compact-after", "1ms")
	s, digest := largeApp(up)
	s.Act("hibernate")
	up.AwaitCompacted(s)
	// The pager loads slowly at first, but a busy machine may still be too late to catch it. Then the sandbox is tried again.
	var epoch, pager int
	for try := 0; pager == 0 && try < 10; try++ {
		s.Act("hibernate")
		epoch = s.Act("resume").Epoch
		pager = pagerOf(s)
	}
	if pager == 0 || syscall.Kill(pager, syscall.SIGSTOP) != nil {
		t.Fatal("no pager was at work after a wake")
	}
	up.Signal(syscall.SIGKILL)
	rig.Must(t, syscall.Kill(pager, syscall.SIGCONT))
	up.Start()
	s.Get("/hog").WantBody(digest)
	equal(t, "the epoch", s.Record().Epoch, epoch)
	rig.Eventually(t, "the pager has ended", func() bool { return pagerOf(s) == 0 })
}

func pagerOf(s *rig.Sandbox) int {
	for _, pid := range rig.Pids(s.ID) {
		if name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm"); string(name) == "rouse-pager\n" {
			return pid
		}
	}
	return 0
}
