package host

import (
	"maps"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
)

// entrypointService is the name of the service that runs an image's entry point.
const entrypointService = "entrypoint"

// admit lists a new sandbox, with what its template gives it.
func (h *Host) admit(create hostapi.Create, record sandbox.Record) (*box, error) {
	h.naming.RLock()
	defer h.naming.RUnlock()
	t, err := sandbox.FindTemplate(h.Templates.List(), record.Workspace, record.Template)
	if err != nil {
		return nil, err
	}
	if create.Entrypoint {
		if len(t.Entrypoint) == 0 {
			return nil, sandbox.Invalid("entrypoint", "is set, but the template %s has none", t.Name)
		}
		service := sandbox.Service{Name: entrypointService, Cmd: shellJoin(t.Entrypoint)}
		if record.Spec, err = record.With(sandbox.Change{PutService: &service}, record.Since); err != nil {
			return nil, err
		}
	}
	record.TemplateID = t.ID
	env := map[string]string{}
	maps.Copy(env, t.Env)
	maps.Copy(env, create.Env)
	return h.add(manifest.Manifest{Record: record, Env: env, Cwd: t.Cwd}), nil
}

// shellJoin quotes only the words that need it, so that a plain command also runs in an image with no shell.
func shellJoin(words []string) string {
	line := "exec"
	for _, word := range words {
		if word == "" || strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789_-./:=@,+") != "" {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		line += " " + word
	}
	return line
}

// NameTemplate stores a draft under a name. Sandboxes of what had that name keep their files.
func (h *Host) NameTemplate(draft *template.Draft, name hostapi.TemplateName) (sandbox.Template, error) {
	h.naming.Lock()
	defer h.naming.Unlock()
	defer h.collectTemplates()
	return h.Templates.Name(draft, name.Workspace, name.Name)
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
	h.mu.Lock()
	unknownUsers := len(h.unreadable) > 0
	h.mu.Unlock()
	if unknownUsers {
		return
	}
	if err := h.Templates.Collect(needed); err != nil {
		h.Log.Warn("could not remove an unused template", "error", err)
	}
}
