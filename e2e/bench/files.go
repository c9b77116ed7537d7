package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"

	"github.com/rouse-proxy/rouse/e2e/internal/rig"
)

// megabytes reads one figure of a process from a file such as /proc/PID/status.
func megabytes(pid int, file, name string) float64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // A process that has ended holds nothing.
	_, rest, _ := strings.Cut(string(text), "\n"+name+":")
	var kilobytes float64
	_, _ = fmt.Sscan(rest, &kilobytes)
	return kilobytes / 1024
}

// measureFiles uses `rouse up`, in which the edge and the host daemon are one process. Its growth bounds that of each.
func measureFiles(b *bench) []row {
	const size = 1 << 30
	b.Logf("an upload and a download")
	up := rig.StartUp(b)
	path := "/v1/sandboxes/" + up.Create("").ID + "/fs?path=/large"
	rig.Must(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", up.Pid()), []byte("5"), 0)) // Resets the peak.
	before := megabytes(up.Pid(), "status", "VmRSS")

	sent, received := sha256.New(), sha256.New()
	up.Do(up.APIRequest("PUT", path, io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sent))).Want(http.StatusOK)
	resp, err := up.HTTP.Do(up.APIRequest("GET", path, nil))
	rig.Must(b, err)
	defer resp.Body.Close()
	if _, err := io.Copy(received, resp.Body); err != nil || !bytes.Equal(sent.Sum(nil), received.Sum(nil)) {
		b.Fatalf("the file came back changed: %v", err)
	}
	growth := megabytes(up.Pid(), "status", "VmHWM") - before
	up.Stop()
	return []row{{
		"Peak memory of edge and hostd, 1 GiB up and down", fmt.Sprintf("%.0f MB", before+growth), "just before", fmt.Sprintf("%.0f MB", before),
		fmt.Sprintf("%+.1f MB", growth), "under +50 MB", growth < 50,
	}}
}
