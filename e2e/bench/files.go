package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// measureFiles uses `rouse up`, in which the edge and the host daemon are one process. Its growth bounds that of each.
func measureFiles(b *bench) {
	size := *fileMB << 20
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
	b.rows = append(b.rows, row{
		measure: fmt.Sprintf("Peak memory of edge and hostd, %d MB up and down", *fileMB), rouse: fmt.Sprintf("%.0f MB", before+growth),
		against: "just before", baseline: fmt.Sprintf("%.0f MB", before), result: fmt.Sprintf("%+.1f MB", growth), target: "under +50 MB", missed: growth >= 50,
	})
}
