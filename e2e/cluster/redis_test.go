package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// redis is a master, its replica and a Sentinel.
type redis struct {
	t       *testing.T
	ip      string
	dirs    [2]string
	servers [2]*rig.Process
}

const sentinelPort = 26379

func portOf(server int) int { return 6379 + server }

func startRedis(t *testing.T, ip string) *redis {
	r := &redis{t: t, ip: ip, dirs: [2]string{t.TempDir(), t.TempDir()}}
	r.start(0)
	config := filepath.Join(t.TempDir(), "sentinel.conf")
	rig.Must(t, os.WriteFile(config, fmt.Appendf(nil, "bind %s\nport %d\nprotected-mode no\ndir %s\nsentinel monitor rouse %[1]s %[4]d 1\n"+
		"sentinel down-after-milliseconds rouse 3000\nsentinel failover-timeout rouse 5000\n", ip, sentinelPort, filepath.Dir(config), portOf(0)), 0o600))
	r.follow(1, 0)
	rig.Start(t, nil, "redis-server", config, "--sentinel").AwaitOutput("+monitor")
	return r
}

func (r *redis) url() string {
	return fmt.Sprintf("redis://%s:%d?master_name=rouse", r.ip, sentinelPort)
}

func (r *redis) start(server int, flags ...string) {
	r.servers[server] = rig.Start(r.t, nil, "redis-server", append([]string{
		"--bind", r.ip, "--port", fmt.Sprint(portOf(server)), "--protected-mode", "no", "--dir", r.dirs[server],
		"--appendonly", "yes", "--save", "", "--repl-diskless-sync-delay", "0", "--replica-announce-ip", r.ip,
	}, flags...)...)
	r.servers[server].AwaitOutput("Ready to accept connections")
}

func (r *redis) follow(server, master int) {
	r.start(server, "--replicaof", r.ip, fmt.Sprint(portOf(master)))
	rig.Eventually(r.t, "the replica is in step", func() bool {
		return strings.Contains(r.ask(portOf(server), "info", "replication"), "master_link_status:up")
	})
}

func (r *redis) ask(port int, command ...string) string {
	out, _ := exec.Command("redis-cli", append([]string{"-h", r.ip, "-p", fmt.Sprint(port)}, command...)...).Output()
	return string(out)
}

func (r *redis) master() int {
	if strings.Contains(r.ask(sentinelPort, "sentinel", "get-master-addr-by-name", "rouse"), fmt.Sprint("\n", portOf(1))) {
		return 1
	}
	return 0
}

// stopWhile ends both servers, and starts them again after outage.
func (r *redis) stopWhile(outage func()) {
	master := r.master()
	r.servers[1-master].Signal(syscall.SIGTERM)
	r.servers[master].Signal(syscall.SIGTERM)
	outage()
	r.start(master)
	r.follow(1-master, master)
}

func (r *redis) empty() { equal(r.t, "FLUSHALL", r.ask(portOf(r.master()), "flushall"), "OK\n") }

// failOver kills the master, waits for Sentinel to promote the replica, and brings the old master back to follow it.
func (r *redis) failOver() {
	old := r.master()
	rig.Eventually(r.t, "Sentinel knows of a sound replica", func() bool {
		replicas := r.ask(sentinelPort, "sentinel", "replicas", "rouse")
		return strings.Contains(replicas, "flags\nslave\n") && strings.Contains(replicas, "master-link-status\nok\n")
	})
	r.servers[old].Signal(syscall.SIGKILL)
	rig.Eventually(r.t, "Sentinel has promoted the replica", func() bool { return r.master() != old })
	r.follow(old, 1-old)
}
