package inprocess

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/blob/memblob"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/api"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/heartbeat"
	"github.com/rouse-proxy/rouse/hostd/internal/host"
	"github.com/rouse-proxy/rouse/hostd/internal/machine/machinetest"
	"github.com/rouse-proxy/rouse/hostd/internal/server"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
	"github.com/rouse-proxy/rouse/preview"
)

const hostSecret = "a secret of the tests"

func TestMain(m *testing.M) {
	// Most tests wait for a clock and use no CPU meanwhile. The command line still overrides this.
	_ = flag.Set("test.parallel", "8")
	os.Exit(m.Run())
}

// options describe a cluster. The zero value is one edge and one large host, with no object storage.
type options struct {
	edges, hosts int
	storage      bool
	// limits are those of each host.
	limits     hostapi.Capacity
	pauseLimit time.Duration
	// lease is for tests that lose a host. Otherwise it is long, so that a busy machine loses none.
	lease time.Duration
	// defaultHold gives requests the product's hold. Otherwise they wait for as long as a busy machine needs.
	defaultHold  bool
	webhookAllow string
}

// shortLease is short enough to wait for, and still lets a host that is alive miss a heartbeat.
var shortLease = isolated.Stretch(8 * time.Second)

// cluster is also a client of its first edge, with the operator's key.
type cluster struct {
	*rig.Client
	t       *testing.T
	options options
	dir     string
	bucket  *blob.Bucket
	log     *slog.Logger
	edges   []*edge
	hosts   []*daemon
}

// startCluster returns a cluster in which every host has registered. It ends with the test.
func startCluster(t *testing.T, o options) *cluster {
	t.Helper()
	dir, err := os.MkdirTemp("", "rouse") // t.TempDir can be too long for the path of a socket.
	rig.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	c := &cluster{t: t, options: o, dir: dir, log: logOnFailure(t, filepath.Join(dir, "log"))}
	if o.storage {
		c.bucket = memblob.OpenBucket(nil)
	}
	socket := filepath.Join(dir, "redis.sock")
	rig.Start(t, nil, "redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", dir)
	rig.Eventually(t, "Redis listens", func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	for i := range max(o.edges, 1) {
		c.edges = append(c.edges, c.startEdge("unix://"+socket, c.log.With("edge", i)))
	}
	c.Client = c.edges[0].Client
	for i := range max(o.hosts, 1) {
		c.hosts = append(c.hosts, c.addHost(fmt.Sprint("host", i)))
	}
	return c
}

// logOnFailure returns a logger whose last lines are shown if the test fails.
func logOnFailure(t *testing.T, path string) *slog.Logger {
	file, err := os.Create(path)
	rig.Must(t, err)
	t.Cleanup(func() {
		if _ = file.Close(); t.Failed() {
			lines, _ := os.ReadFile(path)
			t.Logf("end of the log of the edges and hosts:\n%s", lines[max(0, len(lines)-6000):])
		}
	})
	return slog.New(slog.NewTextHandler(file, nil))
}

// edge is what package caddymodule puts together, behind a plain HTTP server.
type edge struct {
	*rig.Client
	stop func()
}

// noDomains tells the API that no handler serves custom domains.
type noDomains struct{}

func (noDomains) ServesDomains() bool { return false }

func (c *cluster) startEdge(redisURL string, log *slog.Logger) *edge {
	service, err := control.New(control.Config{
		RedisURL: redisURL, HostSecret: hostSecret, OperatorKey: rig.Key, WebhookAllow: c.options.webhookAllow, HostLease: cmp.Or(c.options.lease, time.Minute), Logger: log,
	})
	rig.Must(c.t, err)
	rig.Must(c.t, service.CheckRedis(c.t.Context()))
	domain, err := preview.ParseDomain("localhost")
	rig.Must(c.t, err)
	signer, hold := preview.NewSigner(hostSecret), isolated.Stretch(90*time.Second)
	if c.options.defaultHold {
		hold = 0
	}
	gate := preview.NewGate(preview.Config{Directory: service, Signer: signer, Domain: domain, Hold: hold, Logger: log})
	previews := struct {
		preview.Domain
		preview.Signer
	}{domain, signer}
	routes := api.New(api.Config{Service: service, Gate: gate, Previews: previews, Domains: noDomains{}, Logger: log})
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if target, isPreview := domain.Match(r.Host); !isPreview {
			routes.ServeHTTP(w, r)
		} else if err := gate.Proxy(w, preview.Request{Request: r, Target: target}); err != nil {
			new(preview.Pages).Refuse(w, r, gate.Describe(r, err))
		}
	}))
	stopSweeping := runUntilStopped(service.Sweep)
	e := &edge{Client: rig.NewClient(c.t, listener.Listener.Addr().String())}
	e.stop = sync.OnceFunc(func() {
		stopSweeping()
		listener.CloseClientConnections()
		listener.Close() // This waits for the handlers.
		gate.Close()
		_ = service.Close()
	})
	c.t.Cleanup(e.stop)
	return e
}

// runUntilStopped runs work in the background. stop returns once it has ended.
func runUntilStopped(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() { cancel(); running.Wait() }
}

// daemon is what package hostd puts together, on a fake runtime. Its folder and its machines outlive a stop.
type daemon struct {
	cluster *cluster
	id, dir string
	runtime *machinetest.Fake
	host    *host.Host
	stop    func()
}

// baseID is the ID of the base template.
var baseID = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "rouse")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	store, err := template.Open(dir, "busybox")
	if err != nil {
		return "", err
	}
	return store.List()[0].ID, nil
})

func (c *cluster) addHost(name string) *daemon {
	d := &daemon{cluster: c, dir: filepath.Join(c.dir, name), runtime: machinetest.NewFake(), stop: func() {}}
	// No fake guest reads its template. An empty folder passes for the base, whose build would sync the whole filesystem for each host.
	base, err := baseID()
	rig.Must(c.t, err)
	rig.Must(c.t, os.MkdirAll(filepath.Join(d.dir, "templates", base, "rootfs"), 0o700))
	rig.Must(c.t, os.WriteFile(filepath.Join(d.dir, "agent"), nil, 0o600))
	c.t.Cleanup(func() {
		d.cutPower()
		if misuses := d.runtime.Misuses(); len(misuses) > 0 {
			c.t.Errorf("the runtime of %s saw: %q", name, misuses)
		}
	})
	d.start()
	return d
}

// start returns once the host has registered.
func (d *daemon) start() {
	c, t, o := d.cluster, d.cluster.t, d.cluster.options
	templates, err := template.Open(filepath.Join(d.dir, "templates"), "busybox")
	rig.Must(t, err)
	tokens, err := hostapi.NewTokens(hostSecret)
	rig.Must(t, err)
	socket := filepath.Join(d.dir, "hostd.sock")
	listener, err := net.Listen("unix", socket)
	rig.Must(t, err)
	h, err := host.Open(t.Context(), host.Config{
		Dir: d.dir, Runtime: d.runtime, Templates: templates, Agent: filepath.Join(d.dir, "agent"), Bucket: c.bucket,
		MemoryMB: cmp.Or(o.limits.MemoryMB, 1<<16), CPU: o.limits.CPU, DiskGB: o.limits.DiskGB,
		PauseLimit: cmp.Or(o.pauseLimit, time.Hour), CallTimeout: isolated.Stretch(2 * time.Minute), Log: c.log.With("daemon", filepath.Base(d.dir)),
	})
	rig.Must(t, err)
	d.host, d.id = h, h.Info().ID
	sender := &heartbeat.Sender{Host: h, Log: h.Log, Address: "unix:" + socket, Tokens: tokens, Transport: new(http.Transport)}
	for _, e := range c.edges {
		sender.ControlURLs = append(sender.ControlURLs, "http://"+e.Address)
	}
	var conns sync.Map
	routes := &http.Server{
		Handler:   server.New(server.Config{Host: h, Templates: templates, Tokens: tokens, Reporter: sender}),
		ConnState: func(conn net.Conn, _ http.ConnState) { conns.Store(conn, nil) },
	}
	go func() { _ = routes.Serve(listener) }() // Ends with stop.
	stopHeartbeat := runUntilStopped(sender.Run)
	d.stop = sync.OnceFunc(func() {
		stopHeartbeat()
		_ = routes.Close()
		// The end of a real daemon's process also closes the connections that its handlers have taken over.
		for conn := range conns.Range {
			_ = conn.(net.Conn).Close()
		}
		h.Close(false)
	})
	rig.Eventually(t, "the host has registered", func() bool { return sender.Ready() == nil })
}

// cutPower ends the daemon and its machines.
func (d *daemon) cutPower() {
	d.stop()
	d.runtime.PowerOff()
}

// await waits until the API gives the host this state.
func (d *daemon) await(state string) {
	d.cluster.t.Helper()
	d.awaitMention(`"state":"` + state + `"`)
}

func (d *daemon) awaitMention(text string) {
	d.cluster.t.Helper()
	rig.Eventually(d.cluster.t, "the host's description has "+text, func() bool {
		return strings.Contains(d.cluster.API("GET", "/v1/hosts/"+d.id, "").Want(200).Body, text)
	})
}

// hasDisk reports whether the host has a copy of the sandbox.
func (d *daemon) hasDisk(s *rig.Sandbox) bool {
	_, err := os.Stat(filepath.Join(d.dir, "sandboxes", s.ID, "disk.img"))
	return err == nil
}

// hostOf returns the host that a sandbox's record names.
func (c *cluster) hostOf(s *rig.Sandbox) *daemon {
	c.t.Helper()
	id := s.Record().Host
	for _, d := range c.hosts {
		if d.id == id {
			return d
		}
	}
	c.t.Fatalf("there is no host %q", id)
	return nil
}

// edge returns a client of the nth edge, counting round.
func (c *cluster) edge(n int) *rig.Client { return c.edges[n%len(c.edges)].Client }

// CreateApp makes a persistent sandbox of 256 MB that stays awake for longer than any test, and whose app is public. fields override.
func (c *cluster) CreateApp(fields ...string) *rig.Sandbox {
	c.t.Helper()
	const app = `"memory_mb": 256, "persistent": true, "idle_timeout_seconds": 86400, "ports": [{"port": 3000, "visibility": "public"}]`
	s := c.Create(strings.Join(append([]string{app}, fields...), ","))
	s.Get("/hello").WantBody("hello")
	return s
}
