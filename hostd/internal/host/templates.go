package host

import (
	"slices"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
)

// NameTemplate stores a draft under a name. Sandboxes of what had that name keep their files.
func (h *Host) NameTemplate(draft *template.Draft, name hostapi.TemplateName) (sandbox.Template, error) {
	h.naming.Lock()
	defer h.naming.Unlock()
	defer h.collectTemplates()
	defer h.unreplicated.Add(uuid.Nil)
	return h.Templates.Name(draft, name.Workspace, name.Name)
}

// HeldTemplates lists the templates of every workspace.
func (h *Host) HeldTemplates() (held []hostapi.HeldTemplate) {
	for _, t := range h.Templates.List() {
		_, replicated := h.shared.Load(replica.Template(t.ID))
		held = append(held, hostapi.HeldTemplate{Template: t, Replicated: replicated})
	}
	return held
}

// AdoptTemplate fetches another host's template, and gives it its name.
func (h *Host) AdoptTemplate(t sandbox.Template) error {
	unpin, err := h.fetchTemplate(t.ID)
	if err != nil {
		return err
	}
	defer unpin()
	h.naming.Lock()
	defer h.naming.Unlock()
	if slices.ContainsFunc(h.Templates.List(), func(own sandbox.Template) bool {
		return own.Workspace == t.Workspace && own.Name == t.Name && !own.CreatedAt.Before(t.CreatedAt)
	}) {
		return nil
	}
	defer h.changes.Add(uuid.Nil)
	return h.Templates.Adopt(t)
}

// fetchTemplate makes sure that the host has a template's files, until unpin is called.
func (h *Host) fetchTemplate(id string) (unpin func(), err error) {
	pin := func(by int) {
		h.naming.RLock()
		defer h.naming.RUnlock()
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.pinned[id] += by; h.pinned[id] == 0 {
			delete(h.pinned, id)
		}
	}
	pin(1)
	item := replica.Template(id)
	_, err, _ = h.transfers.Do(string(item), func() (any, error) {
		if h.Templates.Has(id) {
			return nil, nil
		}
		return nil, h.Templates.Receive(id, func(rootfs string) error { return h.fetch(item, rootfs) })
	})
	if err != nil {
		pin(-1)
		return nil, storageError("the template could not be fetched", err)
	}
	return func() { pin(-1) }, nil
}

// RemoveTemplate removes a name, unless a sandbox that could have been made by it still uses the template.
func (h *Host) RemoveTemplate(name hostapi.TemplateName) error {
	h.naming.Lock()
	defer h.naming.Unlock()
	t, err := sandbox.FindTemplate(h.Templates.List(), name.Workspace, name.Name)
	if err != nil || t.Workspace != name.Workspace {
		return nil // Only some hosts have it.
	}
	for _, b := range h.all() {
		if r := b.record(); r.TemplateID == t.ID && r.State != sandbox.Deleted && t.VisibleTo(r.Workspace) {
			return sandbox.Errorf(sandbox.CodeTemplateInUse, "sandbox %s uses the template; delete its sandboxes first", r.ID)
		}
	}
	for _, s := range h.allSnapshots() {
		if r := s.Source.Record; r.TemplateID == t.ID && t.VisibleTo(r.Workspace) {
			return sandbox.Errorf(sandbox.CodeTemplateInUse, "snapshot %s uses the template; delete its snapshots first", s.Snapshot.Snapshot.ID)
		}
	}
	defer h.collectTemplates()
	return h.Templates.Unname(t.Workspace, t.Name)
}

// collectTemplates removes the files and seeds that nothing needs. The caller holds h.naming.
func (h *Host) collectTemplates() {
	needed := map[string]bool{}
	for _, t := range h.Templates.List() {
		needed[t.ID] = true
	}
	for _, seed := range h.allSeeds() {
		if !needed[seed.record().TemplateID] {
			h.dropSeed(seed)
		}
	}
	for _, b := range h.all() {
		if r := b.record(); r.State != sandbox.Deleted {
			needed[r.TemplateID] = true
		}
	}
	for _, s := range h.allSnapshots() {
		needed[s.Source.Record.TemplateID] = true
	}
	h.mu.Lock()
	unknownUsers := len(h.unreadable) > 0
	for id := range h.pinned {
		needed[id] = true
	}
	h.mu.Unlock()
	if unknownUsers {
		return
	}
	if err := h.Templates.Collect(needed); err != nil {
		h.Log.Warn("could not remove an unused template", "error", err)
	}
}
