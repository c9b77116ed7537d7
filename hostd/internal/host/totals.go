package host

import (
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
)

// Totals are sums over the host's sandboxes.
type Totals struct {
	States map[sandbox.State]int
	// Resident is the bytes of memory that their machines hold. Stored and Archived are those of their files on the host and
	// off it, and Compacted is the length of their memory images that are in the chunk store.
	Resident, Stored, Archived, Compacted int64
	// Sleepers are the users' sandboxes that are hibernated or stopped, and SleepersMB is the sum of their memory_mb.
	Sleepers, SleepersMB int
	// Replicating are waiting to be uploaded, the first of them for Lag.
	Replicating int
	Lag         time.Duration
}

// AddUp looks at every sandbox.
func (h *Host) AddUp() Totals {
	sum := Totals{States: map[sandbox.State]int{}}
	for _, i := range h.Registry.All() {
		m := i.Manifest()
		if sum.States[m.Record.State]++; m.Record.Archived {
			sum.Archived += m.Record.Meter.StoredBytes
		} else {
			sum.Stored += m.Record.Meter.StoredBytes
		}
		if r := i.Run(); r != nil {
			sum.Resident += r.Usage().RSSBytes
		}
		if instance.IsLive(m.Record) && (m.Record.State == sandbox.Hibernated || m.Record.State == sandbox.Stopped) {
			sum.Sleepers, sum.SleepersMB = sum.Sleepers+1, sum.SleepersMB+m.Record.MemoryMB
		}
		if m.Image.Index() == manifest.PacksIndex {
			sum.Compacted += m.Image.Size()
		}
		if m.Record.Durability == sandbox.Replicating {
			sum.Replicating, sum.Lag = sum.Replicating+1, max(sum.Lag, time.Since(m.Record.Since))
		}
	}
	return sum
}

// Savings says what sleep saves the host. It understates compaction, since the chunk store also has snapshots' images.
func (h *Host) Savings() hostapi.Savings {
	sum := h.AddUp()
	_, packed := memimage.PoolIn(h.Dir).Size()
	return hostapi.Savings{Sleepers: sum.Sleepers, MemoryMB: sum.SleepersMB, CompactedBytes: max(sum.Compacted-packed, 0), ArchivedBytes: sum.Archived}
}
