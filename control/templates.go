package control

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// stock is a host that answers, with its templates. Hosts are asked and Redis
// is not, so a template can be used the moment that it is added.
type stock struct {
	store.Host
	templates []sandbox.Template
}

// stocks lists the hosts that answer, the one with the most free memory first.
func (s *Service) stocks(ctx context.Context) ([]stock, error) {
	hosts, err := s.store.Hosts(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(hosts, func(a, b store.Host) int { return cmp.Compare(b.FreeMemoryMB, a.FreeMemoryMB) })
	asking, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	stocks := make([]stock, len(hosts))
	var asks sync.WaitGroup
	for i, host := range hosts {
		if !host.Lost {
			asks.Go(func() {
				if templates, err := s.client(host).Templates(asking); err == nil {
					stocks[i] = stock{host, templates}
				}
			})
		}
	}
	asks.Wait()
	stocks = slices.DeleteFunc(stocks, func(st stock) bool { return st.ID == "" })
	if len(stocks) == 0 {
		return nil, noHost()
	}
	return stocks, nil
}

// place picks the host with the most free memory among those that have the
// template. The host itself refuses if it is full, since its figure here is a moment old.
func (s *Service) place(ctx context.Context, workspace string, spec sandbox.Spec) (store.Host, error) {
	stocks, err := s.stocks(ctx)
	var all []sandbox.Template
	for _, stock := range stocks {
		all = append(all, stock.templates...)
		if _, err = sandbox.FindTemplate(all, workspace, spec.Template); err == nil {
			return stock.Host, nil
		}
	}
	return store.Host{}, err
}

// Templates lists the templates that a workspace may use, by name.
func (s *Service) Templates(ctx context.Context, workspace string) ([]sandbox.Template, error) {
	stocks, err := s.stocks(ctx)
	var all []sandbox.Template
	for _, stock := range stocks {
		all = append(all, slices.DeleteFunc(stock.templates, func(t sandbox.Template) bool { return !t.VisibleTo(workspace) })...)
	}
	order := func(a, b sandbox.Template) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Workspace, b.Workspace))
	}
	slices.SortStableFunc(all, order)
	return slices.CompactFunc(all, func(a, b sandbox.Template) bool { return order(a, b) == 0 }), err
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
	stocks, err := s.stocks(ctx)
	if err != nil {
		return sandbox.Template{}, err
	}
	// A host that has the name gets its replacement, so that the name keeps one meaning.
	at := max(0, slices.IndexFunc(stocks, func(st stock) bool {
		return slices.ContainsFunc(st.templates, func(t sandbox.Template) bool { return t.Workspace == workspace && t.Name == named.Name })
	}))
	if source.Progress == nil {
		source.Progress = func(sandbox.Progress) {}
	}
	return s.client(stocks[at].Host).AddTemplate(ctx, named, source.Image, source.Archive, source.Progress)
}

// RemoveTemplate removes a template that no sandbox uses.
func (s *Service) RemoveTemplate(ctx context.Context, template sandbox.Template) error {
	named, err := templateName(template.Workspace, template.Name)
	if err != nil {
		return err
	}
	stocks, err := s.stocks(ctx)
	for _, stock := range stocks {
		err = cmp.Or(err, s.client(stock.Host).RemoveTemplate(ctx, named))
	}
	return err
}
