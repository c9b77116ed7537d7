package main

import (
	"net/http"
	"path/filepath"
	"syscall"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// rssOf returns the megabytes of a sandbox's own pages.
func rssOf(s *rig.Sandbox) float64 {
	var usage struct {
		RSS float64 `json:"rss_bytes"`
	}
	s.API("GET", "/usage", "").Want(http.StatusOK).Decode(&usage)
	return usage.RSS / (1 << 20)
}

// memoryOf returns the megabytes that a sandbox holds: its own pages, and its share of the mapped files, such as a memory image.
func memoryOf(s *rig.Sandbox) float64 {
	total := rssOf(s)
	for _, pid := range rig.Pids(s.ID) {
		total += megabytes(pid, "smaps_rollup", "Pss_File")
	}
	return total
}

// measureSharing runs on XFS, which can share blocks between files.
func measureSharing(b *bench) {
	const count = 8
	dir, image := b.TempDir(), filepath.Join(b.TempDir(), "xfs")
	rig.Run(b, "sh", "-ec", `truncate --size 16G "$0"; mkfs.xfs -q "$0"; mount -o loop "$0" "$1"`, image, dir)
	b.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	diskUsed := func() float64 {
		var fs syscall.Statfs_t
		// XFS frees the blocks of deleted files in the background, and a freeze waits for that.
		rig.Run(b, "sh", "-ec", `fsfreeze --freeze "$0"; fsfreeze --unfreeze "$0"`, dir)
		rig.Must(b, syscall.Statfs(dir, &fs))
		return float64(int64(fs.Blocks-fs.Bfree)*fs.Bsize) / (1 << 20)
	}
	up := rig.StartUpIn(b, filepath.Join(dir, "data"))
	parent := up.CreateApp(`"memory_mb": 256`)
	parent.Sh("for i in $(seq 10); do cat /app; done > /data")
	digest := parent.Get("/hog?mb=100").Want(http.StatusOK).Body
	var snapshot struct {
		Size float64 `json:"size_bytes"`
	}
	parent.API("POST", "/snapshots", "").Want(http.StatusCreated).Decode(&snapshot)

	oneMemory, oneDisk, diskBefore := memoryOf(parent), snapshot.Size/(1<<20), diskUsed()
	forks := parent.Fork(count)
	for _, fork := range forks {
		fork.Get("/hog").WantBody(digest)
	}
	memory := memoryOf(parent) - oneMemory
	for _, fork := range forks {
		memory += memoryOf(fork)
	}
	var want goal // gVisor copies a restored guest's pages.
	if rig.OnFirecracker {
		want = atMost(0.25, 0)
	}
	b.compare("Memory that 8 forks add", "%.0f MB", memory, "8 copies", count*oneMemory, want)
	b.compare("Disk that 8 forks add", "%.0f MB", diskUsed()-diskBefore, "8 copies", count*oneDisk, want)
	parent.API("DELETE", "", "").Want(http.StatusNoContent)
}
