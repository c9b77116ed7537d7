package control

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Templates lists the templates that a workspace may use, by name.
func (s *Service) Templates(ctx context.Context, workspace string) ([]sandbox.Template, error) {
	st, err := s.currentStock(ctx)
	return slices.DeleteFunc(st.templates(), func(t sandbox.Template) bool { return !t.VisibleTo(workspace) }), err
}

// TemplateSource is an image reference or, if that is empty, an archive.
type TemplateSource struct {
	Image   string
	Archive io.Reader
	// Progress, if set, is called as an image is fetched.
	Progress func(sandbox.Progress)
}

func templateName(workspace, name string) (hostapi.TemplateName, error) {
	if name = strings.ToLower(name); name == sandbox.DefaultTemplate {
		return hostapi.TemplateName{}, sandbox.Invalid("name", "cannot be %s, which is built in", name)
	}
	return hostapi.TemplateName{Workspace: workspace, Name: name}, sandbox.CheckName("name", name)
}

// AddTemplate makes a template on one host. With an empty workspace, all workspaces share it.
func (s *Service) AddTemplate(ctx context.Context, workspace, name string, source TemplateSource) (sandbox.Template, error) {
	named, err := templateName(workspace, name)
	if err != nil {
		return sandbox.Template{}, err
	}
	st, err := s.currentStock(ctx)
	if err != nil {
		return sandbox.Template{}, err
	}
	// The host with the name's latest template replaces it, so that one clock orders the two.
	old, _ := sandbox.FindTemplate(st.templates(), workspace, named.Name)
	host, err := s.first(ctx, rank(st.hosts, need{likes: func(host store.Host) bool { return st.has(host, old) }}))
	if err != nil {
		return sandbox.Template{}, err
	}
	if source.Progress == nil {
		source.Progress = func(sandbox.Progress) {}
	}
	added, err := s.client(host).AddTemplate(ctx, named, source.Image, source.Archive, source.Progress)
	if err == nil {
		err = s.client(host).Sync(ctx) // So that it can be used at once.
	}
	return added, err
}

// RemoveTemplate removes a template that no sandbox uses.
func (s *Service) RemoveTemplate(ctx context.Context, template sandbox.Template) error {
	named, err := templateName(template.Workspace, template.Name)
	if err != nil {
		return err
	}
	st, err := s.currentStock(ctx)
	if err != nil {
		return err
	}
	// The latest goes last, so that a refusal does not leave the name to an older template.
	var older, latest []store.Host
	for _, host := range st.hosts {
		if _, named := st.named(host, template); st.has(host, template) {
			latest = append(latest, host)
		} else if named {
			older = append(older, host)
		}
	}
	for _, host := range append(older, latest...) {
		if host.Lost {
			err = s.store.PutTemplates(ctx, host.ID, slices.DeleteFunc(st.held[host.ID], func(t hostapi.HeldTemplate) bool { return sameName(t.Template, template) }))
		} else if err = s.client(host).RemoveTemplate(ctx, named); err == nil {
			err = s.client(host).Sync(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
