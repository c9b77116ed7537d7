package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// smallCluster is an edge and hosts of one build, as separate programs that meet over mutual TLS on loopback.
type smallCluster struct {
	*rig.Client
	b                                 *bench
	programs, certs, control, storage string
}

const hostSecret = "ROUSE_HOST_SECRET=the-benchmark-has-a-secret-that-is-long-enough"

func startCluster(b *bench, programs string, bucket *rig.Bucket) *smallCluster {
	c := &smallCluster{Client: rig.NewClient(b, rig.Address()), b: b, programs: programs, certs: b.TempDir(), control: rig.Address(), storage: rig.BucketURL(bucket.Address)}
	for _, role := range []string{"edge", "host"} {
		rig.Run(b, rig.Path("bin/rouse"), "certs", "--ca", c.certs+"/ca", role, filepath.Join(c.certs, role))
	}
	redis := rig.Address()
	rig.StartRedis(b, redis, b.TempDir())
	shipped, err := os.ReadFile(rig.Path("configs/cluster.Caddyfile"))
	rig.Must(b, err)
	port := func(address string) string { return address[strings.Index(address, ":"):] }
	config := strings.NewReplacer(":7070", c.control, ":8080", port(c.Address), ":9090", port(rig.Address())).Replace(string(shipped))
	rig.Start(b, []string{
		hostSecret, "ROUSE_API_KEY=" + rig.Key, "ROUSE_REDIS=redis://" + redis, "ROUSE_TLS=" + c.certs + "/edge", "ROUSE_HOST_LEASE=3s", "ROUSE_HOLD=60s",
	}, rig.Path(programs+"/rouse"), "run", "--adapter", "caddyfile", "--config", b.write("Caddyfile", config)).AwaitOutput("serving initial configuration")
	return c
}

// clusterHost is a host daemon.
type clusterHost struct {
	*rig.Process
	dir string
}

func (c *smallCluster) startHost() clusterHost {
	h := clusterHost{dir: c.b.TempDir()}
	h.Process = rig.Start(c.b, append([]string{hostSecret}, rig.StorageEnv...), rig.Path(c.programs+"/rouse-hostd"), slices.Concat([]string{
		"--dir", h.dir, "--listen", rig.Address(), "--tls", c.certs + "/host", "--control", "https://" + c.control, "--storage", c.storage, "--hibernate-on-exit",
	}, rig.HostFlags())...)
	h.AwaitOutput("registered with the control API")
	return h
}

func (c *smallCluster) site(s *rig.Sandbox, port int) site {
	return site{c.Address, strings.TrimPrefix(s.URL(port, ""), "http://")}
}

func (c *smallCluster) replicate(s *rig.Sandbox) {
	s.Act("hibernate")
	rig.Eventually(c.b, "it is replicated", func() bool { return s.Record().Durability == "replicated" })
}

// measureCluster times the path through an edge, mutual TLS and a host.
func measureCluster(b *bench) {
	c := startCluster(b, "bin", rig.StartBucket(b, 0))
	h := c.startHost()
	s := c.CreateApp(small)
	g := guest{Sandbox: s, site: c.site(s, 3000), b: b, hostDir: h.dir}
	startNativeServer(g)
	compareProxies(b, "native server, through a cluster", "two Caddy hops", atLeast(1, 0), g.port(nativePort), startCaddyHops(g, nativePort))
	alone := startGuest(b, startUp(b), apps["go"])
	took := interleave(*wakes, func() float64 { c.replicate(s); return timed(g.request) }, alone.wakeFrom("hibernate"))
	b.compare("First byte from hibernated and replicated, through a cluster", "%.0f ms", took[0].median(), "rouse up", took[1].median(), goal{})
}

// measureReplicas weighs a second upload, and times a wake on another host.
func measureReplicas(b *bench) {
	bucket := rig.StartBucket(b, 0)
	b.scope(func() { measureSecondUpload(b, bucket) })
	var sides []func() float64
	for _, programs := range []string{"bin", rig.Release + "/bin"} {
		c := startCluster(b, programs, bucket)
		owner := c.startHost()
		s := c.CreateApp(memoryFor(gigabyte))
		s.Get(fmt.Sprint("/hog?mb=", gigabyte)).Want(http.StatusOK)
		c.replicate(s)
		sides = append(sides, func() float64 {
			lost, id := owner, s.Record().Host
			owner = c.startHost()
			lost.Signal(syscall.SIGTERM)
			rig.Must(b, os.RemoveAll(lost.dir))
			rig.Eventually(b, "the host is lost", func() bool { return strings.Contains(c.API("GET", "/v1/hosts/"+id, "").Body, `"state":"lost"`) })
			defer c.replicate(s)
			took := timed(func() { rig.Must(b, c.site(s, 3000).answer()) })
			if record := s.Record(); record.BootMode != "snapshot" {
				b.Fatalf("it did not wake from its memory image: %s", record.LastError)
			}
			return took
		})
	}
	took := interleave((*largeRounds+1)/2, sides...)
	b.compare("First byte on a new host, with 1 GB in use", "%.0f ms", took[0].median(), theRelease, took[1].median(), atMost(0.3, 0.1))
}

func measureSecondUpload(b *bench, bucket *rig.Bucket) {
	c := startCluster(b, "bin", bucket)
	c.startHost()
	s := c.CreateApp(memoryFor(gigabyte))
	defer s.API("DELETE", "", "")
	s.Get(fmt.Sprint("/hog?mb=", gigabyte)).Want(http.StatusOK)
	s.Sh("mkdir /data; for n in $(seq 1024); do head -c 1048576 /dev/urandom >/data/$n; done")
	seen := map[string]bool{}
	upload := func() (megabytes float64) {
		c.replicate(s)
		for key, size := range bucket.Objects("sandboxes/" + s.ID) {
			if !seen[key] {
				seen[key], megabytes = true, megabytes+float64(size)/(1<<20)
			}
		}
		return megabytes
	}
	first := upload()
	s.Sh("for n in $(seq 100 100 1000); do head -c 1048576 /dev/urandom >/data/$n; done")
	s.Get("/hog?change=10").Want(http.StatusOK)
	b.compare("Uploaded at a second sleep", "%.0f MB", upload(), "the first sleep", first, atMost(0.1, 0.02))
}
