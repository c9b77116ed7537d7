package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rouse-proxy/rouse/e2e/internal/rig"
)

// bare is the app as the first process of a gVisor sandbox, with no Rouse: no
// agent, cgroup or manifest, and with its disk and network set up beforehand.
type bare struct {
	b   *bench
	dir string
}

const bareSetUp = `set -e
cd "$0"
truncate --size 10G disk.img
mkfs.ext4 -q -E lazy_itable_init=1,lazy_journal_init=1,nodiscard disk.img
mkdir disk rootfs
mount -o loop,noinit_itable,noatime disk.img disk
mkdir disk/upper disk/work
cp "$2" disk/upper/app
mount -t overlay -o "lowerdir=$(realpath "$1/template"),upperdir=$0/disk/upper,workdir=$0/disk/work" overlay rootfs
cp "$1/sentry.flags" .
ip netns add bare
ip link add bare type veth peer name eth0 netns bare
ip address add 192.0.0.1/30 dev bare
ip link set bare up
ip -n bare link set lo up
ip -n bare link set eth0 up
`

// startBare takes its template and settings from the bundle of one of Rouse's sandboxes.
func startBare(b *bench, bundle string) *bare {
	g := &bare{b, b.TempDir()}
	rig.Run(b, "sh", "-c", bareSetUp, g.dir, bundle, rig.Path(".tools/guestapp"))
	b.Cleanup(func() { rig.Run(b, "umount", g.path("rootfs"), g.path("disk")) })
	rig.Run(b, rig.Path("bin/rouse-runsc"), "link-sidecars", g.path("sidecars"))

	data, err := os.ReadFile(filepath.Join(bundle, "config.json"))
	rig.Must(b, err)
	var spec specs.Spec
	rig.Must(b, json.Unmarshal(data, &spec))
	spec.Root.Path, spec.Process.Args = g.path("rootfs"), []string{"/app"}
	spec.Mounts = slices.DeleteFunc(spec.Mounts, func(m specs.Mount) bool { return m.Type == "bind" })
	spec.Linux.Namespaces[len(spec.Linux.Namespaces)-1].Path = "/run/netns/bare"
	data, err = json.Marshal(spec)
	rig.Must(b, errors.Join(err, os.WriteFile(g.path("config.json"), data, 0o600)))

	g.delete()
	g.run()
	b.Cleanup(g.delete)
	g.request()
	return g
}

func (g *bare) path(name string) string { return filepath.Join(g.dir, name) }

func (g *bare) runsc(args ...string) {
	cmd := exec.Command(rig.Path("bin/rouse-runsc"), slices.Concat([]string{
		"--root=/run/bare", "--log=/run/bare.log", "--platform=systrap", "--overlay2=none", "--ignore-cgroups",
		"--gofer-network-namespace=new", "--allow-live-tcp-migration=false",
	}, args, []string{"bare"})...)
	cmd.Env = []string{"GVISOR_SIDECAR_BINARIES_DIR=" + g.path("sidecars")}
	if err := cmd.Run(); err != nil {
		log, _ := os.ReadFile("/run/bare.log")
		g.b.Fatalf("runsc %s: %v\n%s", args[0], err, log)
	}
}

func (g *bare) control(method string) {
	conn, err := net.Dial("unix", "/run/bare/runsc-bare.sock")
	rig.Must(g.b, err)
	defer conn.Close()
	fmt.Fprintf(conn, `{"method":"containerManager.%s","arg":{}}`, method)
	var result struct{ Success bool }
	if err := json.NewDecoder(conn).Decode(&result); err != nil || !result.Success {
		g.b.Fatalf("%s failed: %v", method, err)
	}
}

func (g *bare) pause()  { g.control("Pause") }
func (g *bare) resume() { g.control("Resume") }
func (g *bare) run()    { g.runsc("run", "--detach", "--bundle", g.dir) }

func (g *bare) restore() {
	g.runsc("restore", "--detach", "--background", "--image-path", g.path("image"), "--bundle", g.dir)
}

func (g *bare) checkpoint() {
	g.pause()
	rig.Must(g.b, os.RemoveAll(g.path("image")))
	g.runsc("checkpoint", "--leave-running", "--compression=none", "--image-path", g.path("image"))
	g.delete()
}

// delete also gives the link back the address that runsc took.
func (g *bare) delete() {
	g.runsc("delete", "--force")
	rig.Run(g.b, "ip", "-n", "bare", "address", "replace", "192.0.0.2/30", "dev", "eth0")
}

// request tries again every millisecond while the app is not listening yet.
func (g *bare) request() {
	err := firstAnswer(guestAddress, "bare")
	for tries := 0; errors.Is(err, syscall.ECONNREFUSED) && tries < 10_000; tries++ {
		time.Sleep(time.Millisecond)
		err = firstAnswer(guestAddress, "bare")
	}
	rig.Must(g.b, err)
}
