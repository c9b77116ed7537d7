package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// Each way installs over throwaway layers, which only the tests' mount namespace sees.
func TestInstalledDemoWakes(t *testing.T) {
	version := os.Getenv("ROUSE_TEST_PACKAGES")
	if version == "" {
		t.Skip("NOT RUN: this builds Rouse again and installs it; see `make test-packages`")
	}
	for name, install := range map[string]string{
		"deb":     `dpkg --install "$0/dist/rouse_$1_$2.deb"`,
		"tarball": `tar -x --strip-components 1 --no-overwrite-dir -C /usr/local -f "$0/dist/rouse_$1_linux_$2.tar.gz"`,
		"clone":   `git -c safe.directory='*' clone --quiet "file://$0" "$3/clone" && make -C "$3/clone" install && rm -rf "$3/clone"`,
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for _, folder := range []string{"/usr", "/var/lib/dpkg"} {
				layer := filepath.Join(dir, filepath.Base(folder))
				rig.Run(t, "mkdir", layer, layer+"-work")
				rig.Run(t, "mount", "-t", "overlay", "-o", "lowerdir="+folder+",upperdir="+layer+",workdir="+layer+"-work", "overlay", folder)
				t.Cleanup(func() { rig.Run(t, "umount", "--lazy", folder) })
			}
			rig.Run(t, "sh", "-ec", install, rig.Path(""), version, runtime.GOARCH, dir)
			rig.Run(t, "mount", "-t", "tmpfs", "hidden", rig.Path("bin"))
			t.Cleanup(func() { rig.Run(t, "umount", rig.Path("bin")) })

			c := rig.NewClient(t, rig.Address())
			up := rig.Start(t, nil, "rouse", "up", "--demo", "--dir", dir+"/data", "--listen", c.Address)
			up.AwaitOutput("Rouse is running")
			demo := regexp.MustCompile(`http://3000-\S+`).FindString(up.Output())
			first := c.Do(c.Request("GET", demo, nil)).Want(200).Body
			rig.Eventually(t, "the demo sleeps", func() bool { return strings.Contains(rig.Run(t, "rouse", "sandbox", "list"), "hibernated") })
			second := c.Do(c.Request("GET", demo, nil)).Want(200).WantWake("hibernated").Body
			equal(t, "the counts", first+second, "count in memory: 1\ncount on disk:   1\ncount in memory: 2\ncount on disk:   2\n")
			equal(t, "the exit code", up.Signal(syscall.SIGTERM), 0)
		})
	}
}
