package e2e

import (
	"path/filepath"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// The cluster tests move sandboxes under gVisor.
func TestMicroVMMovesWithItsMemory(t *testing.T) {
	needsFirecracker(t)
	storage := rig.BucketURL(rig.StartBucket(t, 0).Address)
	up := rig.StartUp(t, "--storage", storage)
	s := up.CreateApp()
	s.Get("/count").WantBody("1")
	s.Write("/kept", "data")
	memory, from := s.Get("/hog?mb=4").Want(200).Body, s.Record().Host

	rig.Start(t, rig.StorageEnv, rig.Path("bin/rouse-hostd"), append(rig.HostFlags(), "--dir", t.TempDir(), "--control", "http://"+up.Address,
		"--secret-file", filepath.Join(up.Dir, "host-secret"), "--storage", storage, "--hibernate-on-exit")...).AwaitOutput("registered with the control API")
	up.API("POST", "/v1/hosts/"+from+"/drain", "").Want(200)
	rig.Eventually(t, "it runs on the other host", func() bool { record := s.Record(); return record.Host != from && record.State == "running" })
	s.Get("/count").WantBody("2")
	s.Get("/hog").WantBody(memory)
	s.Read("/kept").WantBody("data")
	equal(t, "how it started", s.Record().BootMode, "snapshot")
	s.API("DELETE", "", "").Want(204)
}
