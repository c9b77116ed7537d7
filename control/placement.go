package control

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// cpuPerCore is the load at which a host with no limit on CPU counts as full, when hosts are compared.
const cpuPerCore = 8

// need is what a host must and should have. A zero field asks nothing.
type need struct {
	hostapi.Capacity
	runtime string
	storage bool
	avoid   string
	// likes picks out the hosts that come first among those with room.
	likes func(store.Host) bool
}

func sizeOf(spec sandbox.Spec) hostapi.Capacity {
	return hostapi.Capacity{MemoryMB: spec.MemoryMB, CPU: spec.CPU, DiskGB: spec.DiskGB}
}

// fits reports whether the host's limits leave room.
func (n need) fits(host store.Host) bool {
	within := func(load, more, limit float64) bool { return more == 0 || limit == 0 || load+more <= limit+1e-6 }
	return within(float64(host.Load.MemoryMB), float64(n.MemoryMB), float64(host.MemoryMB)) &&
		within(host.Load.CPU, n.CPU, host.CPU) && within(float64(host.Load.DiskGB), float64(n.DiskGB), float64(host.DiskGB))
}

// fullness is the share of the host's scarcest resource that would be in use. Disks are
// sparse, so without a limit what counts is how much of the free space one memory image would take.
func (n need) fullness(host store.Host) float64 {
	disk := float64(n.MemoryMB) / float64(max(host.FreeDiskMB, 1))
	if host.DiskGB > 0 {
		disk = max(disk, float64(host.Load.DiskGB+n.DiskGB)/float64(host.DiskGB))
	}
	return max(disk, float64(host.Load.MemoryMB+n.MemoryMB)/float64(max(host.MemoryMB, 1)),
		(host.Load.CPU+n.CPU)/cmp.Or(host.CPU, float64(max(host.Cores, 1)*cpuPerCore)))
}

// rank returns the hosts that take new work and meet the need's terms, the best first. Those with no room come last.
func rank(hosts []store.Host, n need) []store.Host {
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(host store.Host) bool {
		return host.Lost || host.Draining || host.ID == n.avoid || n.storage && !host.HasStorage || n.runtime != "" && host.Runtime != n.runtime
	})
	tier := func(host store.Host) int {
		switch {
		case !n.fits(host):
			return 3
		case host.FreeDiskMB < int64(n.MemoryMB): // It could not hibernate there.
			return 2
		case n.likes == nil || !n.likes(host):
			return 1
		}
		return 0
	}
	slices.SortFunc(hosts, func(a, b store.Host) int {
		return cmp.Or(cmp.Compare(tier(a), tier(b)), cmp.Compare(n.fullness(a), n.fullness(b)), cmp.Compare(a.Sandboxes, b.Sandboxes), cmp.Compare(a.ID, b.ID))
	})
	return hosts
}

// answering yields the hosts that say that they are ready, asking each only when its turn comes.
func (s *Service) answering(ctx context.Context, hosts []store.Host) iter.Seq[store.Host] {
	return func(yield func(store.Host) bool) {
		for _, host := range hosts {
			asking, cancel := context.WithTimeout(ctx, 2*time.Second)
			err := s.client(host).Ready(asking)
			if cancel(); err == nil && !yield(host) {
				return
			}
		}
	}
}

// first returns the first host that answers.
func (s *Service) first(ctx context.Context, hosts []store.Host) (store.Host, error) {
	for host := range s.answering(ctx, hosts) {
		return host, nil
	}
	return store.Host{}, noHost()
}

// withFeatures keeps the hosts that have what a sandbox needs, and names that if none of them does.
func withFeatures(hosts []store.Host, needs sandbox.Features) ([]store.Host, error) {
	able := slices.DeleteFunc(slices.Clone(hosts), func(host store.Host) bool { return !host.Features.Has(needs) })
	if len(able) == 0 && len(hosts) > 0 {
		return nil, hosts[0].Features.Require(needs, "every host that could take the sandbox")
	}
	return able, nil
}

func noHost() error {
	return sandbox.Errorf(sandbox.CodeNoHost, "no host daemon that could take it is ready; start rouse-hostd, or read its log")
}

func hostsForSnapshot(hosts []store.Host, snapshot sandbox.Snapshot, spec sandbox.Spec) ([]store.Host, error) {
	isHome := func(host store.Host) bool { return host.ID == snapshot.Host }
	hosts = slices.DeleteFunc(rank(hosts, need{Capacity: sizeOf(spec), runtime: snapshot.Runtime, likes: isHome}), func(host store.Host) bool {
		return !isHome(host) && (snapshot.Durability != sandbox.Replicated || !host.HasStorage)
	})
	if len(hosts) == 0 {
		return nil, sandbox.Errorf(sandbox.CodeNoHost, "the snapshot's host is lost or draining, and no other can fetch it")
	}
	return withFeatures(hosts, snapshot.Spec.Needs())
}
