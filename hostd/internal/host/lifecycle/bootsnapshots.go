package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// maxBootSnapshots bounds the disk that boot snapshots take, whatever sizes tenants ask for.
const maxBootSnapshots = 16

// bootSnapshots are sandboxes of the host's own. Each was booted from a template, with no services and no network, and
// hibernated at once. Where a restore is faster than a boot, new sandboxes of that template and size start as its copies.
type bootSnapshots struct {
	manager *Manager
	dir     string
	enabled bool
	loaded  time.Time

	mu    sync.Mutex // guards byKey
	byKey map[string]*instance.Instance
}

// bootKey names all that a boot snapshot must have in common with its copies.
func bootKey(r sandbox.Record) string {
	return fmt.Sprintln(r.TemplateID, math.Ceil(r.CPU), r.MemoryMB, r.DiskGB)
}

// loadBootSnapshots keeps the boot snapshots that this agent and runtime can use, and removes the others.
func loadBootSnapshots(m *Manager, coldBoot bool) *bootSnapshots {
	b := &bootSnapshots{
		manager: m, dir: filepath.Join(m.registry.Dir, "seeds"), loaded: time.Now(), byKey: map[string]*instance.Instance{},
		enabled: !coldBoot && m.driver.Runtime.Traits().RestoresFasterThanItBoots,
	}
	entries, _ := os.ReadDir(b.dir) // The folder is missing until the first boot snapshot.
	for _, entry := range entries {
		dir := filepath.Join(b.dir, entry.Name())
		if saved, err := manifest.Load(dir); err == nil && b.enabled && saved.Image != nil && saved.Agent == m.library.Agents.Current && m.driver.CheckImage(saved) == nil {
			b.add(saved)
		} else {
			_ = os.RemoveAll(dir) // A folder that is not removed costs only disk.
		}
	}
	return b
}

// add lists a boot snapshot. The caller holds b.mu, unless b is still being loaded.
func (b *bootSnapshots) add(m manifest.Manifest) *instance.Instance {
	registry, id := b.manager.registry, m.Record.ID
	i := registry.Unlisted(m, filepath.Join(b.dir, id.String()), registry.Log.With("seed", id))
	b.byKey[bootKey(m.Record)] = i
	return i
}

// find returns the boot snapshot that a sandbox like this one can be copied from, or nil if there is none yet.
func (b *bootSnapshots) find(like sandbox.Record) *library.Source {
	b.mu.Lock()
	i := b.byKey[bootKey(like)]
	b.mu.Unlock()
	if i == nil || i.Manifest().Image == nil {
		return nil
	}
	return &library.Source{Dir: i.Dir, Manifest: i.Manifest(), Fresh: i.Record().Since.After(b.loaded)}
}

// prepare makes the boot snapshot for sandboxes like this one, in the background, unless it exists.
func (b *bootSnapshots) prepare(like sandbox.Record) {
	registry, driver := b.manager.registry, b.manager.driver
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.enabled || b.byKey[bootKey(like)] != nil || len(b.byKey) >= maxBootSnapshots || registry.Life.Err() != nil {
		return
	}
	i := b.add(manifest.Manifest{Record: sandbox.Record{
		ID: uuid.New(),
		Spec: sandbox.Spec{
			CPU: math.Ceil(like.CPU), MemoryMB: like.MemoryMB, DiskGB: like.DiskGB,
			Egress: sandbox.Egress{Deny: []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}},
		},
		Status: sandbox.Status{State: sandbox.Creating, Since: time.Now(), Runtime: like.Runtime, TemplateID: like.TemplateID},
	}})
	registry.Workers.Go(func() {
		_, err := i.InTurn(context.Background(), func(t *instance.Turn) error {
			if err := driver.Create(t, nil); err != nil {
				return err
			}
			return driver.Hibernate(t, false)
		})
		if err != nil && i.Manifest().Image == nil {
			b.remove(i)
		}
	})
}

// keepOnly removes the boot snapshots of all other templates.
func (b *bootSnapshots) keepOnly(templates map[string]bool) {
	for _, i := range b.all() {
		if !templates[i.Record().TemplateID] {
			b.remove(i)
		}
	}
}

func (b *bootSnapshots) remove(i *instance.Instance) {
	_, _ = b.manager.delete(context.Background(), i, "") // Failures are logged, and the next start removes what is left.
	_ = os.RemoveAll(i.Dir)
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.byKey, func(_ string, other *instance.Instance) bool { return other == i })
}

func (b *bootSnapshots) all() []*instance.Instance {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.byKey))
}
