package inprocess

import (
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestCreateGoesToTheEmptiestHostThatTakesWork(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{hosts: 3, limits: hostapi.Capacity{MemoryMB: 1024}})
	create := func(memoryMB string) *daemon { return c.hostOf(c.Create(`"cpu": 0.25, "memory_mb": ` + memoryMB)) }
	fullest, middle, emptiest := create("768"), create("512"), create("128")
	equal(t, "three hosts are in use", fullest != middle && middle != emptiest && emptiest != fullest, true)
	equal(t, "the next host", create("128").id, emptiest.id)

	c.API("POST", "/v1/hosts/"+emptiest.id+"/drain", "").Want(200)
	equal(t, "the host beside a draining one", create("128").id, middle.id)
	middle.stop()
	equal(t, "the host beside one that does not answer", create("128").id, fullest.id)
	fullest.stop()
	c.API("POST", "/v1/sandboxes", `{"memory_mb": 128}`).WantProblem(503, "NO_HOST")
}

func TestConcurrentCreatesStayWithinEachLimitOfEachHost(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string]hostapi.Capacity{"memory": {MemoryMB: 256}, "cpu": {CPU: 2}, "disk": {DiskGB: 20}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, options{edges: 2, hosts: 3, limits: limits})
			placed := map[string]int{}
			for _, reply := range together(12, func(i int) rig.Reply { return c.edge(i).API("POST", "/v1/sandboxes", `{"memory_mb": 128}`) }) {
				if reply.Status != 201 {
					reply.WantProblem(503, "HOST_FULL")
					continue
				}
				var record rig.Record
				reply.Decode(&record)
				placed[record.Host]++
			}
			for _, h := range c.hosts {
				equal(t, "the sandboxes on "+h.id, placed[h.id], 2)
			}
			equal(t, "the records", len(strings.Fields(listed(c.Client, "/v1/sandboxes"))), 6)
		})
	}
}

func TestTemplateWithoutStorageKeepsSandboxesOnItsHost(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{hosts: 2, limits: hostapi.Capacity{MemoryMB: 256}})
	c.API("PUT", "/v1/templates/own", rootfs(t, "own")).Want(201)
	const fields = `"template": "own", "memory_mb": 128`
	equal(t, "the second host", c.Create(fields).Record().Host, c.Create(fields).Record().Host)
	c.API("POST", "/v1/sandboxes", "{"+fields+"}").WantProblem(503, "HOST_FULL")
	c.Create(`"memory_mb": 128`)
}

func TestTemplatesAndSnapshotsReachEveryHostThroughStorage(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2, hosts: 2, storage: true, limits: hostapi.Capacity{MemoryMB: 256}})
	// Each sandbox fills a host, so the two are on both. The second is refused until the upload has ended.
	onBoth := func(body string) (made []*rig.Sandbox) {
		for i := range c.hosts {
			id := idOf(patiently(t, func() rig.Reply { return c.edge(i).API("POST", "/v1/sandboxes", body) }))
			made = append(made, &rig.Sandbox{Client: c.Client, ID: id})
		}
		return made
	}
	c.API("PUT", "/v1/templates/own", rootfs(t, "own")).Want(201)
	var snapshot string
	for _, s := range onBoth(`{"template": "own", "memory_mb": 256}`) {
		s.Write("/file", "kept")
		snapshot = s.Snapshot()
		s.API("DELETE", "", "").Want(204)
	}
	for _, s := range onBoth(rig.JSON("from_snapshot", snapshot)) {
		s.Read("/file").WantBody("kept")
		equal(t, "boot_mode", s.Record().BootMode, "snapshot")
	}
}
