// Package declare makes a sandbox agree with a declaration of it, such as one in a Caddyfile.
package declare

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/directory"
	"github.com/rouse-proxy/rouse/control/internal/fleet"
	"github.com/rouse-proxy/rouse/control/internal/library"
	"github.com/rouse-proxy/rouse/control/internal/lifecycle"
	"github.com/rouse-proxy/rouse/control/internal/placement"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/retry"
	"github.com/rouse-proxy/rouse/internal/setting"
)

// Declarer creates declared sandboxes that are missing, and updates the settings of those that exist.
type Declarer struct {
	fleet     *fleet.Fleet
	directory *directory.Directory
	lifecycle *lifecycle.Manager
	library   *library.Library
	log       *slog.Logger
	// reportTime is how long hosts on other machines have to report their sandboxes to a new Redis.
	reportTime time.Duration
}

// New returns a Declarer, which creates nothing until Redis is older than reportTime.
func New(fleet *fleet.Fleet, directory *directory.Directory, lifecycle *lifecycle.Manager, library *library.Library, log *slog.Logger, reportTime time.Duration) *Declarer {
	return &Declarer{fleet, directory, lifecycle, library, log, reportTime}
}

// Declaration describes a named sandbox that should exist.
type Declaration struct {
	Workspace string
	// Request creates the sandbox. Its clocks, ports and services are also applied to a sandbox that exists. So is its
	// Env, which is added to the environment of each service that Request does not list. Its Entrypoint runs the
	// template's entry point only if the template has one. The service settings in its Overrides apply to every service.
	Request sandbox.Request
	// Image, if set, is pulled as Request.Template before a create.
	Image string
	// Upgrade gives a sandbox that exists the template and the size of Request, and keeps its volumes.
	Upgrade bool
}

// Declare returns the sandbox with a declaration's name, which it creates if there is none. It never deletes a
// sandbox. A change of template or size is only logged, unless the declaration has Upgrade.
func (s *Declarer) Declare(ctx context.Context, d Declaration) (sandbox.Record, error) {
	for {
		record, err := s.directory.Live(ctx, d.Workspace, d.Request.Name)
		switch {
		case sandbox.Is(err, sandbox.CodeNotFound):
			if record, err = s.createDeclared(ctx, d); !sandbox.Is(err, sandbox.CodeNameTaken) {
				return record, err
			}
		case err != nil:
			return record, err
		case record.State != sandbox.Creating:
			return record, s.conform(ctx, record, d)
		}
		// Another edge is creating the sandbox, so wait for it.
		if !retry.Pause(ctx, 50*time.Millisecond) {
			return record, ctx.Err()
		}
	}
}

func (s *Declarer) createDeclared(ctx context.Context, d Declaration) (sandbox.Record, error) {
	all, err := s.fleet.List(ctx)
	if err != nil {
		return sandbox.Record{}, err
	}
	// Redis may have been emptied while no edge was watching. A host may then still have the sandbox, and a new, empty
	// sandbox of the same name would hide the app's data.
	if len(all.Hosts) == 0 {
		return sandbox.Record{}, placement.NoHost()
	} else if all.Age < s.reportTime {
		return sandbox.Record{}, sandbox.Errorf(sandbox.CodeNoHost, "Redis is new, so every host has %v to report the sandbox before it is created", s.reportTime)
	}
	if err := s.pull(ctx, d); err != nil {
		return sandbox.Record{}, err
	}
	request, err := s.withEntrypoint(ctx, d, cmp.Or(d.Request.Template, sandbox.DefaultTemplate))
	if err != nil {
		return sandbox.Record{}, err
	}
	return s.lifecycle.Create(ctx, d.Workspace, request)
}

func (s *Declarer) pull(ctx context.Context, d Declaration) (err error) {
	if d.Image != "" {
		_, err = s.library.AddTemplate(ctx, d.Workspace, d.Request.Template, library.TemplateSource{Image: d.Image, AsOperator: true})
	}
	return err
}

// upgrade gives a sandbox its declared template and size, and returns its record. An upgrade that has failed is
// not tried again before the next reload, because each try stops the app.
func (s *Declarer) upgrade(ctx context.Context, record sandbox.Record, d Declaration) (sandbox.Record, error) {
	r := d.Request
	upgrade := sandbox.Upgrade{CPU: r.CPU, MemoryMB: r.MemoryMB, DiskGB: r.DiskGB, Volumes: r.Volumes}
	if r.Template != "" && !strings.EqualFold(r.Template, record.Template) {
		if found, _ := s.template(ctx, d.Workspace, r.Template); found.ID == "" {
			if err := s.pull(ctx, d); err != nil {
				return record, err
			}
		}
		request, err := s.withEntrypoint(ctx, d, r.Template)
		if err != nil {
			return record, err
		}
		upgrade.Template, upgrade.Services = r.Template, request.Services
	}
	report, err := lifecycle.NewRollouts(s.lifecycle).Upgrade(ctx, d.Workspace, record.ID.String(), upgrade)
	if err == nil {
		return report.Record, nil
	} else if sandbox.ProblemFor(err, "").Retryable {
		return record, err
	}
	s.log.Error("could not upgrade a declared sandbox", "name", record.Name, "error", err)
	return record, nil
}

// withEntrypoint returns the declaration's request, with all its services as they are to run. If the request asks for the
// entry point and the template has one, the entry point is one of them.
func (s *Declarer) withEntrypoint(ctx context.Context, d Declaration, template string) (sandbox.Request, error) {
	request, overrides := d.Request, d.Request.Overrides
	request.Entrypoint, request.Overrides, request.Services = false, sandbox.Overrides{}, slices.Clone(request.Services)
	for i := range request.Services {
		request.Services[i].ServiceSettings = request.Services[i].Over(overrides.ServiceSettings)
	}
	if !d.Request.Entrypoint {
		return request, nil
	}
	found, err := s.template(ctx, d.Workspace, template)
	if err != nil {
		return request, err
	}
	var env map[string]string
	if at := slices.IndexFunc(request.Services, isEntrypoint); at >= 0 {
		env = request.Services[at].Env
		request.Services = slices.Delete(request.Services, at, at+1)
	}
	if len(found.Entrypoint) == 0 && !overrides.HasCommand() {
		request.Env = merged(request.Env, env)
		return request, nil
	}
	service, err := found.Service(overrides)
	service.Env = env
	request.Services = append(request.Services, service)
	return request, err
}

// template returns the zero Template if there is none with that name or ID. A create then reports that it is missing.
func (s *Declarer) template(ctx context.Context, workspace, ref string) (sandbox.Template, error) {
	all, err := s.library.Templates(ctx, workspace)
	found, _ := sandbox.FindTemplate(all, workspace, ref)
	return found, err
}

func isEntrypoint(s sandbox.Service) bool { return s.Name == sandbox.EntrypointService }

func merged(env, over map[string]string) map[string]string {
	if len(over) == 0 {
		return env
	}
	all := map[string]string{}
	maps.Copy(all, env)
	maps.Copy(all, over)
	return all
}

// conform makes an existing sandbox match its declaration. It makes only the changes that are needed,
// since each counts as activity.
func (s *Declarer) conform(ctx context.Context, record sandbox.Record, d Declaration) error {
	wanted, err := d.Request.Spec(time.Now())
	if err != nil {
		return err
	}
	if differs(d.Request, record) && !d.Upgrade {
		s.log.Warn("the sandbox keeps its template and size, and its data; the declaration's apply only to a new one, or with `upgrade on`", "name", record.Name)
	} else if differs(d.Request, record) {
		if record, err = s.upgrade(ctx, record, d); err != nil {
			return err
		}
	}
	clocks := setting.WithoutUnchanged(d.Request.ClockChange, record.Clocks)
	if len(wanted.Schedules)+len(record.Schedules) == 0 {
		clocks.Schedules = nil // A host of the first release would refuse even an empty list.
	}
	changes := []sandbox.Change{{Clocks: clocks}}
	for _, port := range wanted.Ports {
		if port.Visibility != sandbox.Public && record.IsPublic(port.Port) {
			s.log.Warn("making the port private, as it is declared: its preview URL would bypass the site's handlers", "name", record.Name, "port", port.Port)
		}
		changes = append(changes, sandbox.Change{PutPort: &port})
	}
	services, err := s.declaredServices(ctx, record, d)
	if err != nil {
		return err
	}
	for _, service := range record.Services {
		if !slices.ContainsFunc(services, func(w sandbox.Service) bool { return strings.EqualFold(w.Name, service.Name) }) {
			changes = append(changes, sandbox.Change{RemoveService: service.Name})
		}
	}
	for _, service := range services {
		changes = append(changes, sandbox.Change{PutService: &service})
	}
	for _, change := range changes {
		if !isMade(change, record.Spec) {
			if _, err := s.lifecycle.Change(ctx, d.Workspace, record.ID.String(), change); err != nil {
				return err
			}
		}
	}
	return nil
}

// differs reports whether the request names a template or a size that the sandbox does not have.
func differs(r sandbox.Request, record sandbox.Record) bool {
	return r.Template != "" && !strings.EqualFold(r.Template, record.Template) || r.CPU != nil && *r.CPU != record.CPU ||
		r.MemoryMB != nil && *r.MemoryMB != record.MemoryMB || r.DiskGB != nil && *r.DiskGB != record.DiskGB
}

// declaredServices returns all the services that an existing sandbox should have.
func (s *Declarer) declaredServices(ctx context.Context, record sandbox.Record, d Declaration) ([]sandbox.Service, error) {
	listed := slices.DeleteFunc(slices.Clone(d.Request.Services), func(s sandbox.Service) bool { return d.Request.Entrypoint && isEntrypoint(s) })
	env := d.Request.Env
	if at := slices.IndexFunc(d.Request.Services, isEntrypoint); at >= 0 && d.Request.Entrypoint {
		env = merged(env, d.Request.Services[at].Env)
	}
	running := slices.IndexFunc(record.Services, isEntrypoint)
	if d.Request.Entrypoint && running < 0 && (len(listed) > 0 || len(record.Services) == 0) {
		request, err := s.withEntrypoint(ctx, d, record.TemplateID)
		return request.Services, err
	}
	overrides, services := d.Request.Overrides, listed
	for i := range services {
		services[i].ServiceSettings = services[i].Over(overrides.ServiceSettings)
	}
	for _, service := range record.Services {
		switch {
		case d.Request.Entrypoint && isEntrypoint(service):
			declared, err := s.declaredEntrypoint(ctx, record, service, overrides)
			if err != nil {
				return nil, err
			}
			declared.Env = env
			services = append(services, declared)
		case len(listed) == 0:
			// If the declaration lists no service, the services that a deploy or the API has added stay.
			service.Env, service.ServiceSettings = merged(service.Env, env), overrides.Over(service.ServiceSettings)
			services = append(services, service)
		}
	}
	return services, nil
}

// declaredEntrypoint returns the entry point's service with the declared overrides. Where the image's own settings are
// not known, because the first release added the template or its name has moved on, the running service stands in for them.
func (s *Declarer) declaredEntrypoint(ctx context.Context, record sandbox.Record, running sandbox.Service, overrides sandbox.Overrides) (sandbox.Service, error) {
	template, err := s.template(ctx, record.Workspace, record.TemplateID)
	if template.Image == nil {
		overrides.ServiceSettings = overrides.Over(running.ServiceSettings)
		if overrides.HasCommand() && template.ID != "" {
			overrides.PIDNamespace = cmp.Or(overrides.PIDNamespace, sandbox.PIDsShared)
		}
	}
	switch {
	case err != nil:
		return running, err
	case template.Image != nil || len(overrides.Entrypoint) > 0 || template.ID != "" && overrides.HasCommand():
		return template.Service(overrides)
	case overrides.HasCommand():
		s.log.Warn("the sandbox keeps its command, because its template no longer has a name", "name", record.Name)
	}
	running.ServiceSettings = overrides.ServiceSettings
	return running, nil
}

func isMade(change sandbox.Change, spec sandbox.Spec) bool {
	switch {
	case change.PutPort != nil:
		wanted, has := change.PutPort.PortSettings, spec.SettingsOf(change.PutPort.Port)
		if wanted.EdgePort == sandbox.AnyEdgePort && has.EdgePort != 0 {
			wanted.EdgePort = has.EdgePort
		}
		return reflect.DeepEqual(wanted, has)
	case change.PutService != nil:
		return slices.ContainsFunc(spec.Services, func(s sandbox.Service) bool { return reflect.DeepEqual(s, *change.PutService) })
	}
	clocks, err := spec.Clocks.With(change.Clocks, time.Now())
	return change.RemoveService == "" && err == nil && reflect.DeepEqual(clocks, spec.Clocks)
}
