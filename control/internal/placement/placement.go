// Package placement ranks hosts for a sandbox. It only computes, from what Redis says of them.
package placement

import (
	"cmp"
	"slices"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// cpuPerCore is the load at which a host with no limit on CPU counts as full, when hosts are compared.
const cpuPerCore = 8

// Need is what a host must and should have. A zero field asks nothing.
type Need struct {
	hostapi.Capacity
	Runtime string
	Storage bool
	Avoid   string
	// Prefers picks out the hosts that come first among those with room.
	Prefers func(store.Host) bool
}

// SizeOf returns what a sandbox adds to the load of its host.
func SizeOf(spec sandbox.Spec) hostapi.Capacity {
	return hostapi.Capacity{MemoryMB: spec.MemoryMB, CPU: spec.CPU, DiskGB: spec.DiskGB}
}

// Fits reports whether the host's limits leave room.
func (n Need) Fits(host store.Host) bool {
	within := func(load, more, limit float64) bool { return more == 0 || limit == 0 || load+more <= limit+1e-6 }
	return within(float64(host.Load.MemoryMB), float64(n.MemoryMB), float64(host.MemoryMB)) &&
		within(host.Load.CPU, n.CPU, host.CPU) && within(float64(host.Load.DiskGB), float64(n.DiskGB), float64(host.DiskGB))
}

// fullness is the share of the host's scarcest resource that would be in use. Disks are
// sparse, so without a limit what counts is how much of the free space one memory image would take.
func (n Need) fullness(host store.Host) float64 {
	disk := float64(n.MemoryMB) / float64(max(host.FreeDiskMB, 1))
	if host.DiskGB > 0 {
		disk = max(disk, float64(host.Load.DiskGB+n.DiskGB)/float64(host.DiskGB))
	}
	return max(disk, float64(host.Load.MemoryMB+n.MemoryMB)/float64(max(host.MemoryMB, 1)),
		(host.Load.CPU+n.CPU)/cmp.Or(host.CPU, float64(max(host.Cores, 1)*cpuPerCore)))
}

// Rank returns the hosts that take new work and meet the need's terms, the best first. Those with no room come last.
func Rank(hosts []store.Host, n Need) []store.Host {
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(host store.Host) bool {
		return host.Lost || host.Draining || host.ID == n.Avoid || n.Storage && !host.HasStorage || n.Runtime != "" && host.Runtime != n.Runtime
	})
	tier := func(host store.Host) int {
		switch {
		case !n.Fits(host):
			return 3
		case host.FreeDiskMB < int64(n.MemoryMB): // The sandbox could not hibernate there.
			return 2
		case n.Prefers == nil || !n.Prefers(host):
			return 1
		}
		return 0
	}
	slices.SortFunc(hosts, func(a, b store.Host) int {
		return cmp.Or(cmp.Compare(tier(a), tier(b)), cmp.Compare(n.fullness(a), n.fullness(b)), cmp.Compare(a.Sandboxes, b.Sandboxes), cmp.Compare(a.ID, b.ID))
	})
	return hosts
}

// WithFeatures keeps the hosts that have the features that a sandbox needs. If none has, the error names the missing features.
func WithFeatures(hosts []store.Host, needs sandbox.Features) ([]store.Host, error) {
	able := slices.DeleteFunc(slices.Clone(hosts), func(host store.Host) bool { return !host.Features.Has(needs) })
	if len(able) == 0 && len(hosts) > 0 {
		return nil, hosts[0].Features.Require(needs, "every host that could take the sandbox")
	}
	return able, nil
}

// NoHost returns the error for when no host is ready.
func NoHost() error {
	return sandbox.Errorf(sandbox.CodeNoHost, "no host daemon that could take it is ready; start rouse-hostd, or read its log")
}

// ForSnapshot ranks the hosts that have a snapshot or can fetch it, for a copy with this spec.
func ForSnapshot(hosts []store.Host, snapshot sandbox.Snapshot, spec sandbox.Spec) ([]store.Host, error) {
	isHome := func(host store.Host) bool { return host.ID == snapshot.Host }
	hosts = slices.DeleteFunc(Rank(hosts, Need{Capacity: SizeOf(spec), Runtime: snapshot.Runtime, Prefers: isHome}), func(host store.Host) bool {
		return !isHome(host) && (snapshot.Durability != sandbox.Replicated || !host.HasStorage)
	})
	if len(hosts) == 0 {
		return nil, sandbox.Errorf(sandbox.CodeNoHost, "the snapshot's host is lost or draining, and no other can fetch it")
	}
	return WithFeatures(hosts, snapshot.Spec.Needs())
}
