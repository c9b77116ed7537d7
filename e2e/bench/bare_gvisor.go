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
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// bareSentry has the app as the first process of a gVisor sandbox, with no agent.
type bareSentry struct {
	b      *bench
	dir    string
	images int
}

const sentrySetUp = `set -e
cd "$0"
truncate --size 10G disk.img
mkfs.ext4 -q -E lazy_itable_init=1,lazy_journal_init=1,nodiscard disk.img
mkdir disk rootfs
mount -o loop,noinit_itable,noatime disk.img disk
mkdir disk/upper disk/work
install "$2" disk/upper/app
mount -t overlay -o "lowerdir=$(realpath "$1/layer0"),upperdir=$0/disk/upper,workdir=$0/disk/work" overlay rootfs
ip netns add bare
ip link add bare type veth peer name eth0 netns bare
ip address add 192.0.0.1/30 dev bare
ip link set bare up
ip -n bare link set lo up
ip -n bare link set eth0 up
`

func newBareSentry(like guest) *bareSentry {
	b := like.b
	g := &bareSentry{b: b, dir: b.TempDir()}
	rig.Run(b, "sh", "-c", sentrySetUp, g.dir, like.runFile(""), rig.Path(like.app.file))
	b.Cleanup(func() {
		rig.Run(b, "sh", "-ec", `umount "$0/rootfs" "$0/disk"; ip link delete bare; ip netns delete bare`, g.dir)
	})
	rig.Run(b, rig.Path("bin/rouse-runsc"), "link-sidecars", g.path("sidecars"))

	data, err := os.ReadFile(like.runFile("config.json"))
	rig.Must(b, err)
	var spec specs.Spec
	rig.Must(b, json.Unmarshal(data, &spec))
	spec.Root.Path, spec.Process.Args, spec.Process.Env = g.path("rootfs"), strings.Fields(like.app.command), []string{"HOME=/root", "PATH=/usr/bin:/bin"}
	spec.Mounts = slices.DeleteFunc(spec.Mounts, func(m specs.Mount) bool { return m.Type == "bind" })
	spec.Linux.Namespaces[len(spec.Linux.Namespaces)-1].Path = "/run/netns/bare"
	data, err = json.Marshal(spec)
	rig.Must(b, errors.Join(err, os.WriteFile(g.path("config.json"), data, 0o600)))
	return g
}

func (g *bareSentry) path(name string) string { return filepath.Join(g.dir, name) }

func (g *bareSentry) runsc(args ...string) {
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

func (g *bareSentry) control(method string) {
	conn, err := net.Dial("unix", "/run/bare/runsc-bare.sock")
	rig.Must(g.b, err)
	defer conn.Close()
	fmt.Fprintf(conn, `{"method":"containerManager.%s","arg":{}}`, method)
	var result struct{ Success bool }
	if err := json.NewDecoder(conn).Decode(&result); err != nil || !result.Success {
		g.b.Fatalf("%s failed: %v", method, err)
	}
}

func (g *bareSentry) image(number int) string { return g.path(fmt.Sprint("image", number)) }

func (g *bareSentry) boot()   { g.runsc("run", "--detach", "--bundle", g.dir) }
func (g *bareSentry) pause()  { g.control("Pause") }
func (g *bareSentry) resume() { g.control("Resume") }
func (g *bareSentry) delete() { g.runsc("delete", "--force") }

func (g *bareSentry) checkpoint() {
	g.images++
	g.runsc("checkpoint", "--leave-running", "--compression=none", "--image-path", g.image(g.images))
}

func (g *bareSentry) restore() {
	g.runsc("restore", "--detach", "--background", "--image-path", g.image(g.images), "--bundle", g.dir)
}

// tidy also gives the link back the address that runsc took.
func (g *bareSentry) tidy() {
	rig.Must(g.b, os.RemoveAll(g.image(g.images-1)))
	rig.Run(g.b, "ip", "-n", "bare", "address", "replace", guestIP+"/30", "dev", "eth0")
}
