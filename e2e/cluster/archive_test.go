package cluster

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// archivedApp returns an app that has 80 MB of data in its memory, the digest of that data, and a function that archives the app.
func archivedApp(t *testing.T, number int) (s *rig.Sandbox, storage *storage, digest string, archive func()) {
	storage, key := startStorage(t, "127.0.0.1", number), filepath.Join(t.TempDir(), "key")
	rig.Must(t, os.WriteFile(key, []byte("\uFEFF"+strings.Repeat("k", 32)+"\r\n"), 0o600))
	up := rig.StartUp(t, "--storage", storage.url, "--storage-key", key)
	s = up.CreateApp(`"archive_after_seconds": 1`)
	s.Write("/kept", "data")
	return s, storage, s.Get("/hog?mb=80").Want(200).Body, func() {
		s.Act("hibernate")
		rig.Eventually(t, "only its manifest and its log are left", func() bool {
			return s.Record().Archived && rig.Run(t, "find", up.Folder(s), "-size", "+100k") == ""
		})
	}
}

// onPageRequests runs fn before each request of a pager, apart from the first skip.
func (s *storage) onPageRequests(skip int32, fn func()) (stop func()) {
	var seen atomic.Int32
	trap := new(func(r *http.Request) {
		if r.URL.Query().Has("X-Amz-Signature") && seen.Add(1) > skip {
			fn()
		}
	})
	s.traps.Store(trap, nil)
	return func() { s.traps.Delete(trap) }
}

func TestArchivedSandboxWakesFromStorage(t *testing.T) {
	t.Parallel()
	s, storage, digest, archive := archivedApp(t, 21)
	archive()
	equal(t, "the data of a fork", s.Fork(1)[0].Sh("wget -qO- localhost:3000/hog"), digest)

	archive()
	var failures atomic.Int32
	stop := storage.onPageRequests(40, func() {
		if failures.Add(1) < 20 {
			panic(http.ErrAbortHandler)
		}
	})
	s.Get("/hog").WantBody(digest).WantWake("hibernated")
	equal(t, "it outlasted an outage in the middle of its wake", failures.Load() >= 20, true)
	stop()

	archive()
	damageMemory(storage, s)
	wantBootAfter(t, s, "checksum of a chunk")
}

// damageMemory changes a byte in each large pack of a replica. Only the random data in the app's heap makes a pack large.
func damageMemory(storage *storage, s *rig.Sandbox) {
	for _, key := range storage.keys("sandboxes/" + s.ID) {
		if pack := []byte(storage.Call("GET", "/"+key, "").Body); len(pack) > 16<<20 {
			pack[len(pack)/2] ^= 1
			storage.Call("PUT", "/"+key, string(pack)).Want(200)
		}
	}
}

func TestStorageThatIsLostDuringAWakeCostsOnlyTheMemory(t *testing.T) {
	t.Parallel()
	s, storage, _, archive := archivedApp(t, 22)
	archive()
	defer storage.onPageRequests(40, func() { panic(http.ErrAbortHandler) })()
	wantBootAfter(t, s, "object storage gave no page")
}

// wantBootAfter wakes a sandbox that cannot get all its pages.
func wantBootAfter(t *testing.T, s *rig.Sandbox, cause string) {
	s.API("POST", "/resume", "")
	rig.Eventually(t, "the record says why", func() bool { return strings.Contains(s.Record().LastError, cause) })
	patiently(t, func() rig.Reply { return s.Get("/count") }).WantBody("1")
	s.Read("/kept").WantBody("data")
	equal(t, "how it started", s.Record().BootMode, "cold")
}

func TestSleepersLeaveAHostWhoseDiskIsNearlyFull(t *testing.T) {
	t.Parallel()
	storage := startStorage(t, "127.0.0.1", 23)
	up := rig.StartUp(t, "--storage", storage.url, "--archive-below-mb", "999999999")
	hibernated, damaged, stopped := counting(up.Client), counting(up.Client), counting(up.Client)
	hibernated.Act("hibernate")
	damaged.Get("/hog?mb=32").Want(200) // Its image is still small enough to be fetched whole.
	damaged.Act("hibernate")
	stopped.Act("stop")
	rig.Eventually(t, "all are archived", func() bool {
		return hibernated.Record().Archived && damaged.Record().Archived && stopped.Record().Archived
	})
	damageMemory(storage, damaged)
	wantBootAfter(t, damaged, "damaged")
	up.Stop()
	up.Start()
	hibernated.Get("/count").WantBody("2")
	stopped.Read("/kept").WantBody("data")
	equal(t, "it is still archived", stopped.Record().Archived, false)
}
