package cluster

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

const hostSecret = "a secret of the edges and their hosts"

// cluster is machines on one bridge. Redis and object storage are at the bridge's own address.
type cluster struct {
	*rig.Client  // of the first edge
	t            *testing.T
	number       int
	certs, disks string
	hostProgram  string
	hostFlags    []string
	redis        *redis
	storage      *storage
	edges        [2]*edge
	hosts        [3]*host
}

// machine is a network namespace with one program in it.
type machine struct {
	*rig.Process
	name, ip string
}

type edge struct {
	machine
	*rig.Client
	// programs is the folder of its binary, if that is not bin.
	programs string
}

type host struct {
	machine
	id, dir string
	// runDir is in the name of everything that it holds.
	runDir string
	faults rig.Faults
}

var clusters atomic.Int32

func start(t *testing.T, hostProgram string, hostFlags ...string) *cluster {
	c := &cluster{t: t, number: int(clusters.Add(1)), certs: t.TempDir(), disks: t.TempDir(), hostProgram: cmp.Or(hostProgram, "bin/rouse-hostd"), hostFlags: hostFlags}
	c.ip("link add %s type bridge", c.bridge())
	c.ip("address add %s/24 dev %s", c.address(1), c.bridge())
	c.ip("link set %s up", c.bridge())
	for _, role := range []string{"edge", "host"} {
		rig.Run(t, rig.Path("bin/rouse"), "certs", "--ca", c.certs+"/ca", role, filepath.Join(c.certs, role))
	}
	c.redis, c.storage = startRedis(t, c.address(1)), startStorage(t, c.address(1), c.number)
	for i := range c.edges {
		c.edges[i] = &edge{machine: c.addMachine("edge", 10+i)}
		c.edges[i].Client = rig.NewClient(t, c.edges[i].ip+":8080")
		c.startEdge(c.edges[i])
	}
	c.Client = c.edges[0].Client
	for i := range c.hosts {
		c.hosts[i] = &host{machine: c.addMachine("host", 20+i), faults: rig.NewFaults(t)}
		c.installHost(c.hosts[i])
		t.Cleanup(func() { c.scrap(c.hosts[i]) })
	}
	c.settle()
	return c
}

func (c *cluster) bridge() string          { return fmt.Sprint("lan", c.number) }
func (c *cluster) address(last int) string { return fmt.Sprintf("10.77.%d.%d", c.number, last) }

func (c *cluster) ip(format string, args ...any) {
	c.t.Helper()
	rig.Run(c.t, "ip", strings.Fields(fmt.Sprintf(format, args...))...)
}

func (c *cluster) addMachine(role string, last int) machine {
	m := machine{name: fmt.Sprintf("%s%d-%d", role, c.number, last), ip: c.address(last)}
	c.ip("netns add %s", m.name)
	c.ip("link add %s master %s up type veth peer name lan netns %[1]s", m.name, c.bridge())
	c.ip("-n %s address add %s/24 dev lan", m.name, m.ip)
	c.ip("-n %s link set lan up", m.name)
	c.ip("-n %s link set lo up", m.name)
	return m
}

// run enters only the network namespace. `ip netns exec` would hide the cgroups.
func (c *cluster) run(m *machine, env []string, program string, args ...string) {
	env = append(env, "ROUSE_HOST_SECRET="+hostSecret)
	m.Process = rig.Start(c.t, env, "nsenter", append([]string{"--net=/run/netns/" + m.name, rig.Path(program)}, args...)...)
	m.Name = m.name
}

// unplug drops every packet to and from a machine, and tells neither side.
func (c *cluster) unplug(m machine) { c.ip("link set %s nomaster", m.name) }

func (c *cluster) plug(m machine) {
	c.ip("link set %s master %s", m.name, c.bridge())
	c.ip("-n %s neighbour flush all", m.name)
}

func (c *cluster) startEdge(e *edge) {
	c.run(&e.machine, []string{
		"ROUSE_API_KEY=" + rig.Key, "ROUSE_REDIS=" + c.redis.url(), "ROUSE_TLS=" + c.certs + "/edge", "ROUSE_HOLD=" + isolated.Stretch(30*time.Second).String(),
		"ROUSE_HOST_LEASE=" + lasting(30*time.Second, isolated.Stretch(8*time.Second)).String(),
	}, cmp.Or(e.programs, "bin")+"/rouse", "run", "--config", rig.Path("configs/cluster.Caddyfile"))
	e.AwaitOutput("serving initial configuration")
}

// installHost starts a host on a new folder.
func (c *cluster) installHost(h *host) {
	var err error
	h.dir, err = os.MkdirTemp(c.disks, h.name)
	rig.Must(c.t, err)
	c.startHost(h)
	_, h.id, _ = strings.Cut(h.Output(), " host=")
	h.id, h.runDir = strings.Fields(h.id)[0], rig.RunDir(c.t, h.dir)
}

// scrap frees all that a host holds, whatever state it is in, by way of a daemon that reaches nobody.
func (c *cluster) scrap(h *host) {
	mark, last := filepath.Base(h.runDir), h.machine
	c.cutPower(h)
	c.run(&last, nil, "bin/rouse-hostd", "--dir", h.dir, "--hibernate-on-exit")
	last.AwaitOutput("using runtime")
	last.Signal(syscall.SIGTERM)
	if left := rig.Traces(mark); len(left) > 0 {
		c.t.Errorf("%s left behind:\n%s", h.name, strings.Join(left, "\n"))
	}
}

func (c *cluster) startHost(h *host) {
	programs := "bin"
	if filepath.Dir(c.hostProgram) == releasedPrograms {
		programs = releasedPrograms
	}
	h.faults.Use(programs)
	c.run(&h.machine, slices.Clone(rig.StorageEnv), c.hostProgram, slices.Concat([]string{
		"--dir", h.dir, "--listen", h.ip + ":7071", "--tls", c.certs + "/host", "--storage", c.storage.url,
		"--agent", rig.Path(programs + "/rouse-agent"), "--control", fmt.Sprintf("https://%s:7070,https://%s:7070", c.edges[0].ip, c.edges[1].ip),
	}, h.faults.Flags(), c.hostFlags)...)
	h.AwaitOutput("registered with the control API")
}

// cutPower ends a host's daemon and all its sandboxes.
func (c *cluster) cutPower(h *host) {
	c.unplug(h.machine)
	h.Signal(syscall.SIGKILL)
	rig.Kill(c.t, filepath.Base(h.runDir))
}

// hostView is the part of a host's document that tests read.
type hostView struct {
	State                string
	Sandboxes, Snapshots int
	DrainError           string `json:"drain_error"`
	Load                 struct {
		MemoryMB int `json:"memory_mb"`
	}
}

// view returns nothing while the API cannot say.
func (c *cluster) view(h *host) (view hostView) {
	if reply := c.API("GET", "/v1/hosts/"+h.id, ""); reply.Status == 200 {
		reply.Decode(&view)
	}
	return view
}

func (c *cluster) awaitHost(h *host, state string) {
	c.t.Helper()
	// A lease starts again after an outage of Redis, so this can take two.
	for range 3 {
		for began := time.Now(); time.Since(began) < isolated.Stretch(30*time.Second); time.Sleep(50 * time.Millisecond) {
			if c.view(h).State == state {
				return
			}
		}
	}
	c.t.Fatalf("%s is not %s: %+v", h.name, state, c.view(h))
}

// settle waits until every part is back.
func (c *cluster) settle() {
	c.t.Helper()
	for _, h := range c.hosts {
		c.awaitHost(h, "alive")
	}
	for _, e := range c.edges {
		e.AwaitHealthy()
		rig.Eventually(c.t, "/readyz answers 200", func() bool { return e.API("GET", "/readyz", "").Status == 200 })
	}
}

func (c *cluster) record(s *rig.Sandbox) (record rig.Record) {
	c.t.Helper()
	patiently(c.t, func() rig.Reply { return s.API("GET", "", "") }).Want(200).Decode(&record)
	return record
}

func (c *cluster) hostOf(s *rig.Sandbox) *host {
	c.t.Helper()
	id := c.record(s).Host
	return c.hosts[slices.IndexFunc(c.hosts[:], func(h *host) bool { return h.id == id })]
}

// copies lists the hosts that have a disk for the sandbox.
func (c *cluster) copies(s *rig.Sandbox) (hosts []*host) {
	for _, h := range c.hosts {
		if _, err := os.Stat(filepath.Join(h.dir, "sandboxes", s.ID, "disk.img")); err == nil {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

func (c *cluster) act(s *rig.Sandbox, action, body string) rig.Reply {
	c.t.Helper()
	return patiently(c.t, func() rig.Reply { return s.API("POST", "/"+action, body) })
}

func (c *cluster) awaitReplicated(s *rig.Sandbox) {
	c.t.Helper()
	rig.Eventually(c.t, "the sandbox is replicated", func() bool { return c.record(s).Durability == "replicated" })
}

// replicate puts a sandbox to sleep, and waits for its copy.
func (c *cluster) replicate(s *rig.Sandbox, action string) {
	c.t.Helper()
	c.act(s, action, "").Want(200)
	c.awaitReplicated(s)
}

// beside returns a running copy of a sandbox on the same host, which is its own sandbox.
func (c *cluster) beside(s *rig.Sandbox) *rig.Sandbox {
	c.t.Helper()
	var fork rig.Record
	c.act(s, "fork", "").Want(201).Decode(&fork)
	made := &rig.Sandbox{Client: c.Client, ID: fork.ID}
	c.act(made, "promote", "").Want(200)
	return made
}
