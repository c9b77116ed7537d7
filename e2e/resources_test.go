package e2e

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func allocatedMB(t *testing.T, path string) int64 {
	t.Helper()
	var stat syscall.Stat_t
	rig.Must(t, syscall.Stat(path, &stat))
	return stat.Blocks * 512 >> 20
}

func needsFirecracker(t *testing.T) {
	t.Helper()
	if !rig.OnFirecracker {
		t.Skip("NOT RUN: this is about Firecracker; see `make test-firecracker`")
	}
}

// A limit makes a transfer take at least so long, on any machine.
func TestRatesHoldAcrossSleepsAndRestarts(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t, "--network-mb-per-second", "1")
	s := up.CreateApp(`"network_mb_per_second": 100, "disk_mb_per_second": 2`)
	const megabytes, least = 4, 2500 * time.Millisecond // A second's worth may pass at once.
	slow := func(what string, transfer func()) {
		t.Helper()
		began := time.Now()
		if transfer(); time.Since(began) < least {
			t.Errorf("%s took only %v", what, time.Since(began))
		}
	}
	download := func() {
		equal(t, "the download", len(s.Get(fmt.Sprintf("/stream?n=%d&size=%d", megabytes, 1<<20)).Want(200).Body), megabytes<<20)
	}
	write := func() { s.Sh(fmt.Sprintf("dd if=/dev/zero of=/file bs=1M count=%d conv=fsync", 2*megabytes)) }
	slow("a download", download)
	s.Act("pause")
	s.Act("resume")
	slow("an upload after a pause", func() { s.Post("/once", string(noise(megabytes<<20))).Want(200) })
	s.Act("hibernate")
	s.Act("resume")
	slow("a write after a hibernation", write)

	up.Signal(syscall.SIGKILL)
	up.Start()
	s.Clocks(`"disk_mb_per_second": 0, "disk_iops": 10`)
	slow("small writes", func() { s.Sh("for i in $(seq 40); do dd if=/dev/zero of=/file bs=4k count=1 conv=fsync,notrunc; done") })
	equal(t, "the complaints in its log", s.API("GET", "/logs?service=rates", "", "Accept", "text/plain").Want(200).Body, "")
	s.API("PATCH", "/lifecycle", `{"disk_iops": 3}`).WantProblem(422, "INVALID_REQUEST", "disk_iops", "10")
}

func TestDeletedFilesGiveTheirRoomBack(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.Create(`"memory_mb": 128, "persistent": true`)
	image := filepath.Join(up.Folder(s), "disk.img")
	for _, sleep := range sleeps[1:] {
		before := allocatedMB(t, image)
		// The files that stay lie between those that go.
		sums := s.Sh(`for i in 1 2 3 4; do dd if=/dev/zero of=/gone$i bs=1M count=16 conv=fsync; head -c 99999 /dev/urandom >/kept$i; sync; done; md5sum /kept*`)
		equal(t, "the image has grown", allocatedMB(t, image) > before+50, true)
		s.Sh("rm /gone*")
		s.Act(sleep.action)
		if after := allocatedMB(t, image); after > before+16 {
			t.Errorf("the image of the %s sandbox takes %d MB, and took %d before", sleep.state, after, before)
		}
		equal(t, "the files that stay", s.Sh("sync; echo 3 >/proc/sys/vm/drop_caches; touch /new; md5sum /kept*"), sums)
	}
	s.Act("stop")
	rig.Run(t, "e2fsck", "-f", "-n", image)
}

func TestFreeMemoryGoesBackAndIsNotSaved(t *testing.T) {
	needsFirecracker(t)
	up := rig.StartUp(t)
	s := up.Create(`"memory_mb": 512, "persistent": true`)
	residentMB := func() int64 {
		var usage struct {
			RSS int64 `json:"rss_bytes"`
		}
		s.API("GET", "/usage", "").Want(200).Decode(&usage)
		return usage.RSS >> 20
	}
	sum := s.Sh("head -c 4000000 /dev/urandom >/dev/shm/kept; md5sum /dev/shm/kept")
	s.Sh("dd if=/dev/zero of=/dev/shm/gone bs=1M count=120")
	full := residentMB()
	s.Sh("rm /dev/shm/gone")
	rig.Eventually(t, "the host has the memory back", func() bool { return residentMB() < full-80 })
	// The second sleep follows a wake through the pager, during which the guest frees more.
	for round := range 2 {
		s.Act("hibernate")
		saved := allocatedMB(t, filepath.Join(up.Folder(s), "memory", "memory"))
		if t.Logf("sleep %d saved %d MB of 512", round+1, saved); saved > 256 {
			t.Errorf("that is over half")
		}
		equal(t, "the memory in use", s.Sh("dd if=/dev/zero of=/dev/shm/gone bs=1M count=40; rm /dev/shm/gone; md5sum /dev/shm/kept"), sum)
		rig.Eventually(t, "the pager has ended", func() bool { return len(rig.Pids("rouse-pager")) == 0 })
	}
	equal(t, "the epoch", s.Record().Epoch, 3)
}

func TestKernelReseedsItselfAtARestore(t *testing.T) {
	needsFirecracker(t)
	s := rig.StartUp(t).Create(`"memory_mb": 128, "persistent": true`)
	if s.Sh("ls -d /sys/bus/*/drivers/vmgenid || true") == "" {
		t.Skip("NOT RUN: the guest kernel has no VMGenID driver; `rouse kernel linux-image-amd64` makes one that has")
	}
	s.Act("hibernate")
	equal(t, "the kernel's notes of a new generation", s.Sh("dmesg | grep -c 'reseeded due to virtual machine fork'"), "1")
}
