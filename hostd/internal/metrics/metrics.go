// Package metrics describes a host to Prometheus. No label names a sandbox.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
)

// Collector works out a host's gauges at each scrape.
type Collector struct{ Host *host.Host }

// Describe implements prometheus.Collector.
func (c Collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("rouse_host_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	info, sum := c.Host.Info(), c.Host.AddUp()
	gauge("info", "The host's ID and runtime.", 1, prometheus.Labels{"host": info.ID, "runtime": info.Runtime})
	for _, state := range []sandbox.State{sandbox.Creating, sandbox.Running, sandbox.Paused, sandbox.Hibernated, sandbox.Stopped, sandbox.Failed} {
		gauge("sandboxes", "The host's sandboxes.", float64(sum.States[state]), prometheus.Labels{"state": string(state)})
	}

	gauge("memory_limit_bytes", "The most memory_mb that its running and paused sandboxes may add up to.", float64(info.MemoryMB<<20), nil)
	gauge("memory_reserved_bytes", "What they add up to.", float64((info.MemoryMB-info.FreeMemoryMB)<<20), nil)
	gauge("memory_used_bytes", "The memory that they hold.", float64(sum.Resident), nil)

	var fs unix.Statfs_t
	_ = unix.Statfs(c.Host.Dir, &fs) // A failure shows as no room.
	gauge("disk_size_bytes", "The size of the filesystem of the host's folder.", float64(fs.Blocks)*float64(fs.Bsize), nil)
	gauge("disk_free_bytes", "Its free space.", float64(fs.Bavail)*float64(fs.Bsize), nil)
	gauge("stored_bytes", "The disks and memory images of its sandboxes, each counted with all that it shares.", float64(sum.Stored), nil)

	packs, bytes := memimage.PoolIn(c.Host.Dir).Size()
	gauge("chunk_packs", "The packs in the chunk store.", float64(packs), nil)
	gauge("chunk_bytes", "The room that they take.", float64(bytes), nil)
	gauge("chunk_source_bytes", "The length of the sandboxes' memory images that are in them.", float64(sum.Compacted), nil)

	starting, waiting := c.Host.StartQueue()
	gauge("starts_running", "Machines that are booting or being restored.", float64(starting), nil)
	gauge("starts_waiting", "Machines that wait for their turn to.", float64(waiting), nil)

	gauge("replication_pending", "Sleepers whose present content is not in object storage yet.", float64(sum.Replicating), nil)
	gauge("replication_lag_seconds", "How long the first of them has slept.", sum.Lag.Seconds(), nil)
}
