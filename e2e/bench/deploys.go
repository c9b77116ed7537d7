package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// measureDeploys sends many small files to an app that has none of them.
func measureDeploys(b *bench) {
	up, dir := startUp(b), b.TempDir()
	folder, empty, archive := dir+"/site", dir+"/empty", dir+"/site.tar"
	noise := rand.NewChaCha8([32]byte{})
	for n := range *smallFiles {
		name, content := fmt.Sprintf("%s/package%d/file%d.js", folder, n/20, n), make([]byte, 200+n%10*400)
		_, _ = noise.Read(content) // It never fails.
		rig.Must(b, os.MkdirAll(filepath.Dir(name), 0o755))
		rig.Must(b, os.WriteFile(name, content, 0o644))
	}
	rig.Must(b, os.Mkdir(empty, 0o755))
	rig.Run(b, "tar", "-cf", archive, "-C", folder, ".")
	cli := func(args ...string) {
		rig.Run(b, "env", append([]string{"ROUSE_URL=http://" + up.Address, "ROUSE_API_KEY=" + rig.Key, rig.Path("bin/rouse")}, args...)...)
	}
	site := &rig.Sandbox{Client: up.Client, ID: "site"}
	side := func(send func()) func() float64 {
		return func() float64 {
			cli("deploy", empty, "--name", "site", "--port", "80", "--cmd", "exec httpd -f")
			defer func() {
				if found := site.Sh("find /app -type f | wc -l"); found != fmt.Sprint(*smallFiles) {
					b.Errorf("%s of %d files have arrived", found, *smallFiles)
				}
				site.API("DELETE", "", "").Want(http.StatusNoContent)
			}()
			return timed(send)
		}
	}
	took := interleave(*largeRounds,
		side(func() { cli("deploy", folder, "--name", "site") }),
		side(func() { cli("sandbox", "cp", folder+"/.", "site:/app") }),
		side(func() {
			cli("sandbox", "cp", archive, "site:/site.tar")
			site.Sh("mkdir -p /app && tar -xf /site.tar -C /app")
		}))
	const against = "their tar, uploaded and unpacked"
	b.compare(fmt.Sprintf("Deploy %d small files", *smallFiles), "%.0f ms", took[0].median(), against, took[2].median(), atMost(1.5, 0))
	b.compare("  copy them", "%.0f ms", took[1].median(), against, took[2].median(), atMost(1.5, 0))
}
