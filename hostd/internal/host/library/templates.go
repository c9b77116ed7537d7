package library

import (
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/layers"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
)

// TemplateStore keeps root filesystems and their names. *template.Store documents each method.
type TemplateStore interface {
	List() []sandbox.Template
	Name(draft *template.Draft, workspace, name string) (sandbox.Template, error)
	Unname(workspace, name string) error
	Collect(inUse map[string]bool) error
	Layers(id string) layers.Stack
	Has(id string) bool
	Receive(id, workspace string, fill func(rootfs string) error) error
	Adopt(template sandbox.Template) error
}

// Templates keeps a template's files for as long as it has a name or anything uses it.
type Templates struct {
	Store TemplateStore
	// BeforeCollect is called with the IDs of the templates that have names, so that the boot snapshots of all other
	// templates can be removed first.
	BeforeCollect func(named map[string]bool)

	registry  *instance.Registry
	snapshots *Snapshots
	// naming is held for writing while names change and files are collected.
	naming sync.RWMutex

	mu     sync.Mutex     // guards pinned
	pinned map[string]int // the templates of sandboxes and snapshots that are on their way here
}

// Hold keeps every template as it is until release is called. A create holds it from finding its template until its sandbox is listed.
func (t *Templates) Hold() (release func()) {
	t.naming.RLock()
	return t.naming.RUnlock
}

// Pin keeps one template's files until unpin is called, whether or not the host has them yet.
func (t *Templates) Pin(id string) (unpin func()) {
	add := func(n int) {
		defer t.Hold()()
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.pinned[id] += n; t.pinned[id] == 0 {
			delete(t.pinned, id)
		}
	}
	add(1)
	return func() { add(-1) }
}

// Name stores a draft under a name. Sandboxes of the template that had that name keep their files.
func (t *Templates) Name(draft *template.Draft, name hostapi.TemplateName) (sandbox.Template, error) {
	t.naming.Lock()
	defer t.naming.Unlock()
	defer t.collect()
	defer t.registry.Unreplicated.Add(uuid.Nil)
	return t.Store.Name(draft, name.Workspace, name.Name)
}

// Adopt names a template that was fetched from another host, unless a template on this host that is at least as new has that name.
func (t *Templates) Adopt(other sandbox.Template) error {
	t.naming.Lock()
	defer t.naming.Unlock()
	if slices.ContainsFunc(t.Store.List(), func(own sandbox.Template) bool {
		return own.Workspace == other.Workspace && own.Name == other.Name && !own.CreatedAt.Before(other.CreatedAt)
	}) {
		return nil
	}
	defer t.registry.Unreported.Add(uuid.Nil)
	return t.Store.Adopt(other)
}

// Remove removes a name, unless a sandbox or a snapshot that could have been made by that name still uses the template.
func (t *Templates) Remove(name hostapi.TemplateName) error {
	t.naming.Lock()
	defer t.naming.Unlock()
	found, err := sandbox.FindTemplate(t.Store.List(), name.Workspace, name.Name)
	if err != nil || found.Workspace != name.Workspace {
		return nil // Only some hosts have the template.
	}
	for _, i := range t.registry.All() {
		if r := i.Record(); r.TemplateID == found.ID && r.State != sandbox.Deleted && found.VisibleTo(r.Workspace) {
			return sandbox.Errorf(sandbox.CodeTemplateInUse, "sandbox %s uses the template; delete its sandboxes first", r.ID)
		}
	}
	for _, s := range t.snapshots.All() {
		if r := s.Source.Record; r.TemplateID == found.ID && found.VisibleTo(r.Workspace) {
			return sandbox.Errorf(sandbox.CodeTemplateInUse, "snapshot %s uses the template; delete its snapshots first", s.Snapshot.ID)
		}
	}
	defer t.collect()
	return t.Store.Unname(found.Workspace, found.Name)
}

// Collect removes the files of the templates that nothing needs.
func (t *Templates) Collect() {
	t.naming.Lock()
	defer t.naming.Unlock()
	t.collect()
}

// collect is Collect for a caller that holds t.naming for writing.
func (t *Templates) collect() {
	needed := map[string]bool{}
	for _, named := range t.Store.List() {
		needed[named.ID] = true
	}
	if t.BeforeCollect(needed); t.registry.HasUnreadable() {
		return
	}
	for _, i := range t.registry.All() {
		if r := i.Record(); r.State != sandbox.Deleted {
			needed[r.TemplateID] = true
		}
	}
	for _, s := range t.snapshots.All() {
		needed[s.Source.Record.TemplateID] = true
	}
	t.mu.Lock()
	for id := range t.pinned {
		needed[id] = true
	}
	t.mu.Unlock()
	if err := t.Store.Collect(needed); err != nil {
		t.registry.Log.Warn("could not remove an unused template", "error", err)
	}
}
