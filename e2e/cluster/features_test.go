package cluster

import (
	"archive/tar"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// rootfs returns an archive with a shell and a file /mark.
func rootfs(t *testing.T, mark string) string {
	path, err := exec.LookPath("busybox")
	rig.Must(t, err)
	busybox, err := os.ReadFile(path)
	rig.Must(t, err)
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for name, content := range map[string][]byte{"bin/sh": busybox, "mark": []byte(mark)} {
		rig.Must(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, err = archive.Write(content)
		rig.Must(t, err)
	}
	rig.Must(t, archive.Close())
	return data.String()
}

// together makes count calls at once.
func together(count int, call func(int) rig.Reply) []rig.Reply {
	replies := make([]rig.Reply, count)
	var calls sync.WaitGroup
	for i := range count {
		calls.Go(func() { replies[i] = call(i) })
	}
	calls.Wait()
	return replies
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := start(t, "", "--memory-mb", "256")
	for _, part := range []func(){c.oneWakeThroughTwoEdges, c.placement, c.wakeOnAFullHost, c.templatesAndSnapshotsTravel, c.onlyPeersAreAdmitted, c.loadBalancerNamesTheVisitor} {
		part()
		var page struct{ Items []rig.Record }
		c.API("GET", "/v1/sandboxes", "").Want(200).Decode(&page)
		for _, record := range page.Items {
			c.API("DELETE", "/v1/sandboxes/"+record.ID, "").Want(204)
		}
	}
	equal(t, "the replicas that are left", len(c.storage.keys("sandboxes/")), 0)
}

func (c *cluster) oneWakeThroughTwoEdges() {
	t, s := c.t, c.CreateApp()
	equal(t, "its durability", s.Record().Durability, "local_only")
	c.replicate(s, "hibernate")
	for _, reply := range together(200, func(i int) rig.Reply { return s.Via(c.edges[i%2].Client).Get("/count") }) {
		reply.Want(200)
	}
	s.Get("/count").WantBody("201")
	equal(t, "the epoch", s.Record().Epoch, 2)

	// A request in flight through one edge keeps it awake, while the other's claim is idle.
	for _, e := range c.edges {
		slow := make(chan rig.Reply)
		go func() { slow <- s.Via(e.Client).Get("/slow?ms=3000&id=" + e.name) }()
		rig.Eventually(t, "the request is in the app", func() bool { return strings.Contains(s.Get("/seen").Body, e.name) })
		s.Clocks(`"idle_timeout_seconds": 1`)
		(<-slow).WantBody("done")
		s.Clocks(`"idle_timeout_seconds": 3`)
		for began := time.Now(); time.Since(began) < 4*time.Second; time.Sleep(100 * time.Millisecond) {
			s.Via(e.Client).Get("/hello").WantBody("hello")
		}
		s.Clocks(`"idle_timeout_seconds": 0`)
	}
	equal(t, "the epoch after traffic through one edge at a time", s.WantState("running").Epoch, 2)

	scraper := rig.NewClient(t, c.edges[0].ip+":9090")
	metrics := scraper.Do(scraper.Request("GET", "http://edge/metrics", nil)).Want(200).Body
	for _, line := range []string{
		`rouse_wake_seconds_count{from="hibernated"} 1`, "rouse_held_requests 0", `rouse_sandboxes{state="running"} 1`, `rouse_hosts{state="alive"} 3`, "\nrouse_sweeper_lag_seconds ",
	} {
		equal(t, "the metrics have "+line, strings.Contains(metrics, line), true)
	}
	equal(t, "a metric names the sandbox", strings.Contains(metrics, s.ID), false)
	c.hostOf(s).AwaitOutput("request_id=" + s.API("POST", "/pause", "").Want(200).Header.Get("X-Request-Id"))
}

func (c *cluster) placement() {
	placed := map[string]int{}
	for _, reply := range together(12, func(i int) rig.Reply { return c.edges[i%2].API("POST", "/v1/sandboxes", `{"memory_mb": 128}`) }) {
		if reply.Status != 201 {
			reply.WantProblem(503, "HOST_FULL", "128 MB")
			continue
		}
		var record rig.Record
		reply.Decode(&record)
		placed[record.Host]++
	}
	for _, h := range c.hosts {
		equal(c.t, "the sandboxes on "+h.name, placed[h.id], 2)
	}
}

func (c *cluster) wakeOnAFullHost() {
	t, s := c.t, c.CreateApp()
	s.Get("/count").WantBody("1")
	s.Act("hibernate")
	home := c.hostOf(s)
	var neighbour, far *rig.Sandbox
	for range c.hosts {
		if filler := c.Create(`"memory_mb": 256`); c.hostOf(filler) == home {
			neighbour = filler
		} else {
			far = filler
		}
	}
	s.Get("/count").WantProblem(503, "HOST_FULL", "256 MB", "no other host")

	neighbour.Act("pause")
	far.Act("stop")
	s.Get("/count").WantBody("2")
	equal(t, "its host", c.hostOf(s).name, home.name)
	neighbour.Await("hibernated")

	s.Act("hibernate")
	neighbour.Act("resume")
	s.Get("/count").WantBody("3").WantWake("hibernated")
	equal(t, "its new host", c.hostOf(s).name, c.hostOf(far).name)
}

func (c *cluster) templatesAndSnapshotsTravel() {
	t := c.t
	// Each copy fills a host, so the three are on all of them.
	everywhere := func(fields, want string) {
		var copies []*rig.Sandbox
		for range c.hosts {
			var record rig.Record
			patiently(t, func() rig.Reply { return c.API("POST", "/v1/sandboxes", fields) }).Want(201).Decode(&record)
			copies = append(copies, &rig.Sandbox{Client: c.Client, ID: record.ID})
		}
		for _, s := range copies {
			s.Read("/mark").WantBody(want)
			s.API("DELETE", "", "").Want(204)
		}
	}
	for _, version := range []string{"first", "second"} {
		c.API("PUT", "/v1/templates/own", rootfs(t, version)).Want(201)
		everywhere(`{"template": "own", "memory_mb": 256}`, version)
	}
	s := c.Create(`"template": "own", "memory_mb": 256`)
	s.Write("/mark", "changed")
	snapshot := s.Snapshot()
	s.API("DELETE", "", "").Want(204)
	everywhere(rig.JSON("from_snapshot", snapshot), "changed")

	c.API("DELETE", "/v1/snapshots/"+snapshot, "").Want(204)
	equal(t, "what storage has of the snapshot", fmt.Sprint(c.storage.keys("snapshots/")), "[v1/snapshots/"+snapshot+"/deleted]")
	c.API("DELETE", "/v1/templates/own", "").Want(204)
	c.edges[1].API("POST", "/v1/sandboxes", `{"template": "own"}`).WantProblem(422, "TEMPLATE_NOT_FOUND")
}

func (c *cluster) onlyPeersAreAdmitted() {
	t := c.t
	rig.Run(t, rig.Path("bin/rouse"), "certs", "--ca", c.certs+"/other-ca", "edge", c.certs+"/stranger")
	for address, peer := range map[string]string{c.hosts[0].ip + ":7071/v1/ready": "edge", c.edges[0].ip + ":7070/v1/hosts/heartbeat": "host"} {
		for _, identity := range []string{"", "edge", "host", "stranger"} {
			args := []string{"--silent", "--insecure", "--data", "{}", "https://" + address}
			if dir := c.certs + "/" + identity; identity != "" {
				args = append(args, "--cert", dir+"/tls.crt", "--key", dir+"/tls.key")
			}
			// Past the handshake, the answer is that the token is missing.
			answer, _ := exec.Command("curl", args...).Output()
			equal(t, address+" admits "+identity, strings.Contains(string(answer), "UNAUTHORIZED"), identity == peer)
		}
	}
	c.API("POST", "/v1/hosts/heartbeat", "{}").WantProblem(401, "UNAUTHORIZED", "mutual TLS")
	for mention, flags := range map[string]string{
		"rouse certs host": "--tls " + c.certs + "/edge --listen 10.0.0.1:1 --control https://10.0.0.1:1", "--advertise": "--tls " + c.certs + "/host --listen :1 --control https://10.0.0.1:1",
		"needs --tls": "--listen " + c.address(1) + ":7071", "another machine": "--control http://" + c.Address, "s3://BUCKET": "--storage ftp://bucket",
	} {
		daemon := rig.Start(t, []string{"ROUSE_HOST_SECRET=" + hostSecret}, rig.Path("bin/rouse-hostd"), append(strings.Fields(flags), "--dir", t.TempDir())...)
		daemon.AwaitOutput(mention)
		equal(t, "the exit code with "+flags, daemon.Wait(), 1)
	}
}

func (c *cluster) loadBalancerNamesTheVisitor() {
	var seen struct{ Header http.Header }
	c.CreateApp().Get("/request", "X-Forwarded-For", "203.0.113.9", "X-Forwarded-Proto", "https").Want(200).Decode(&seen)
	equal(c.t, "what the app is told", seen.Header.Get("X-Forwarded-Proto")+" "+seen.Header.Get("X-Forwarded-For"), "https 203.0.113.9, "+c.address(1))
}
