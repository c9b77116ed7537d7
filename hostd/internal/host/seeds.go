package host

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// A seed is a sandbox of the host's own that was booted from a template, with
// no services and no network, and hibernated at once. Where a restore is faster
// than a boot, new sandboxes of that template and size start as its copies.

// maxSeeds bounds the disk that seeds take, whatever sizes tenants ask for.
const maxSeeds = 16

func (h *Host) seedsDir() string { return filepath.Join(h.Dir, "seeds") }

// seedKey names all that a seed must share with its copies.
func (h *Host) seedKey(r sandbox.Record) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, r.TemplateID, math.Ceil(r.CPU), r.MemoryMB, r.DiskGB)))
}

// loadSeeds keeps the seeds that this agent and runtime can use, and removes the others.
func (h *Host) loadSeeds() {
	entries, _ := os.ReadDir(h.seedsDir()) // Missing until the first seed.
	for _, entry := range entries {
		dir := filepath.Join(h.seedsDir(), entry.Name())
		if m, err := manifest.Load(dir); err == nil && !h.ColdBoot && m.Image != nil && m.Agent == h.agent && h.checkImage(m) == nil {
			h.seeds[h.seedKey(m.Record)] = h.newSeed(m)
		} else {
			_ = os.RemoveAll(dir) // What stays costs only disk.
		}
	}
}

func (h *Host) newSeed(m manifest.Manifest) *box {
	seed := newBox(h, m)
	seed.dir, seed.log = filepath.Join(h.seedsDir(), seed.id.String()), h.Log.With("seed", seed.id)
	return seed
}

// seedFor returns the seed that a sandbox like this one can be copied from, if there is one yet.
func (h *Host) seedFor(like sandbox.Record) *source {
	h.mu.Lock()
	seed := h.seeds[h.seedKey(like)]
	h.mu.Unlock()
	if seed == nil || seed.manifest().Image == nil {
		return nil
	}
	return &source{dir: seed.dir, man: seed.manifest(), fresh: seed.record().Since.After(h.opened)}
}

// sow makes the seed for sandboxes like this one, in the background, unless it exists.
func (h *Host) sow(like sandbox.Record) {
	key := h.seedKey(like)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ColdBoot || !h.Runtime.Traits().RestoresFasterThanItBoots || h.seeds[key] != nil || len(h.seeds) >= maxSeeds || h.closing.Load() {
		return
	}
	seed := h.newSeed(manifest.Manifest{Record: sandbox.Record{
		ID: uuid.New(),
		Spec: sandbox.Spec{
			CPU: math.Ceil(like.CPU), MemoryMB: like.MemoryMB, DiskGB: like.DiskGB,
			Egress: sandbox.Egress{Deny: []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}},
		},
		Status: sandbox.Status{State: sandbox.Creating, Since: time.Now(), Runtime: like.Runtime, TemplateID: like.TemplateID},
	}})
	h.seeds[key] = seed
	h.watchers.Go(func() {
		_, err := seed.inTurn(context.Background(), func(ctx context.Context) error {
			if err := seed.create(ctx, nil); err != nil {
				return err
			}
			return seed.hibernate(ctx, false)
		})
		if err != nil && seed.manifest().Image == nil {
			h.dropSeed(seed)
		}
	})
}

func (h *Host) dropSeed(seed *box) {
	_, _ = seed.deleteNow(context.Background(), "") // Failures are logged, and the next start removes what is left.
	_ = os.RemoveAll(seed.dir)
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.seeds, func(_ string, other *box) bool { return other == seed })
}

func (h *Host) allSeeds() []*box {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.seeds))
}
