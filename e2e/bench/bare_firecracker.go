package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/rig"
)

// bareVM is Firecracker with no jailer. A kernel needs an init to mount its disk and set up its link, so the agent stays.
type bareVM struct {
	b       *bench
	dir     string
	command string
	vmm     *exec.Cmd
	api     *rig.Client
	images  int
}

const vmSetUp = `set -e
ip tuntap add bare mode tap vnet_hdr
ip link set bare address 02:52:00:00:00:01 up
ip address add 192.0.0.1/30 dev bare
ip neighbour add 192.0.0.2 lladdr 02:52:00:00:00:02 dev bare
`

func newBareVM(like guest) *bareVM {
	b := like.b
	vm := &bareVM{b: b, dir: b.TempDir(), command: like.app.command, api: rig.NewClient(b, "vmm")}
	vm.api.HTTP.Transport = &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return vm.dial() }}
	like.Act("restart") // Only a machine that has booted has an initrd.
	like.Act("pause")
	rig.Run(b, "cp", like.runFile("jail/firecracker/vm/root/initrd"), filepath.Join(like.up.Folder(like.Sandbox), "disk.img"), vm.dir)
	like.request()
	rig.Run(b, "sh", "-c", vmSetUp)
	b.Cleanup(func() { rig.Run(b, "ip", "link", "delete", "bare") })
	return vm
}

func (vm *bareVM) path(name string) string { return filepath.Join(vm.dir, name) }

// dial waits for a VMM that has just been started.
func (vm *bareVM) dial() (net.Conn, error) {
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		if conn, err := net.Dial("unix", vm.path("api.sock")); err == nil || time.Since(began) > patience {
			return conn, err
		}
	}
}

func (vm *bareVM) call(method, path, format string, args ...any) {
	vm.api.Do(vm.api.Request(method, "http://vmm"+path, strings.NewReader(fmt.Sprintf(format, args...)))).Want(http.StatusNoContent)
}

func (vm *bareVM) spawn() {
	vm.vmm = exec.Command(os.Getenv("ROUSE_TEST_FIRECRACKER"), "--api-sock", vm.path("api.sock"))
	rig.Must(vm.b, vm.vmm.Start())
}

func (vm *bareVM) boot() {
	vm.spawn()
	vm.call("PUT", "/machine-config", `{"vcpu_count": 1, "mem_size_mib": 256}`)
	vm.call("PUT", "/boot-source", `{"kernel_image_path": %q, "initrd_path": %q, "boot_args": %q}`, os.Getenv("ROUSE_TEST_KERNEL"), vm.path("initrd"),
		"reboot=k panic=1 pci=off quiet 8250.nr_uarts=0 i8042.noaux i8042.nomux i8042.dumbkbd ROUSE_AGENT_DISK_GB=10 ROUSE_AGENT_SECRET="+rig.Key)
	vm.call("PUT", "/drives/root", `{"drive_id": "root", "path_on_host": %q, "is_root_device": false, "is_read_only": false, "cache_type": "Writeback"}`, vm.path("disk.img"))
	vm.call("PUT", "/network-interfaces/eth0", `{"iface_id": "eth0", "host_dev_name": "bare", "guest_mac": "02:52:00:00:00:02"}`)
	vm.call("PUT", "/actions", `{"action_type": "InstanceStart"}`)

	agent := site{address: fmt.Sprint(guestIP, ":", sandbox.AgentPort)}
	conn, err := agent.await()
	rig.Must(vm.b, err)
	_ = conn.Close()
	rig.NewClient(vm.b, agent.address).API("PUT", "/config", fmt.Sprintf(`{"now": %q, "entropy": "AAAAAAAAAAA=", "services": [{"name": "app", "cmd": %q}]}`,
		time.Now().Format(time.RFC3339), vm.command)).Want(http.StatusOK)
}

func (vm *bareVM) image(number int) string { return vm.path(fmt.Sprint("image", number)) }

func (vm *bareVM) pause()  { vm.call("PATCH", "/vm", `{"state": "Paused"}`) }
func (vm *bareVM) resume() { vm.call("PATCH", "/vm", `{"state": "Resumed"}`) }

// checkpoint writes a new memory file, because the running guest maps the last one.
func (vm *bareVM) checkpoint() {
	vm.images++
	vm.call("PUT", "/snapshot/create", `{"snapshot_type": "Full", "snapshot_path": %q, "mem_file_path": %q}`, vm.path("state"), vm.image(vm.images))
}

func (vm *bareVM) restore() {
	vm.spawn()
	vm.call("PUT", "/snapshot/load", `{"snapshot_path": %q, "mem_backend": {"backend_type": "File", "backend_path": %q}, "resume_vm": true}`, vm.path("state"), vm.image(vm.images))
}

func (vm *bareVM) delete() { _, _ = vm.vmm.Process.Kill(), vm.vmm.Wait() }

func (vm *bareVM) tidy() { rig.Run(vm.b, "rm", "-f", vm.path("api.sock"), vm.image(vm.images-1)) }
