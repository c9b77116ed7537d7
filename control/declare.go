package control

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Declaration describes a named sandbox that should exist.
type Declaration struct {
	Workspace string
	// Request creates it. Its clocks, ports and services also apply to one that exists.
	Request sandbox.Request
	// Image, if set, is pulled as Request.Template before a create.
	Image string
}

// Declare returns the sandbox with a declaration's name, which it creates if there is none. It
// never deletes or wakes one, so a change of template or size is only logged.
func (s *Service) Declare(ctx context.Context, d Declaration) (sandbox.Record, error) {
	for {
		record, err := s.Live(ctx, d.Workspace, d.Request.Name)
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
		// Another edge is creating it.
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return record, ctx.Err()
		}
	}
}

func (s *Service) createDeclared(ctx context.Context, d Declaration) (sandbox.Record, error) {
	fleet, err := s.fleet(ctx)
	if err != nil {
		return sandbox.Record{}, err
	}
	// Redis may have been emptied while no edge was watching, and an empty twin would hide the app's data.
	if len(fleet.Hosts) == 0 {
		return sandbox.Record{}, noHost()
	} else if s.identity != nil && fleet.Age < s.store.Lease {
		return sandbox.Record{}, sandbox.Errorf(sandbox.CodeNoHost, "Redis is new, so every host has %v to report the sandbox before it is created", s.store.Lease)
	}
	if d.Image != "" {
		if _, err := s.AddTemplate(ctx, d.Workspace, d.Request.Template, TemplateSource{Image: d.Image}); err != nil {
			return sandbox.Record{}, err
		}
	}
	return s.Create(ctx, d.Workspace, d.Request)
}

// conform makes only the changes that are needed, since each counts as activity.
func (s *Service) conform(ctx context.Context, record sandbox.Record, d Declaration) error {
	wanted, err := d.Request.Spec(time.Now())
	if err != nil {
		return err
	}
	if wanted.Template != record.Template || wanted.CPU != record.CPU || wanted.MemoryMB != record.MemoryMB || wanted.DiskGB != record.DiskGB {
		s.log.Warn("the sandbox keeps its template and size, and its data; delete it to have it made anew", "name", record.Name)
	}
	changes := []sandbox.Change{{Clocks: d.Request.ClockChange}}
	for _, port := range wanted.Ports {
		port.Visibility = record.SettingsOf(port.Port).Visibility // The API's to decide.
		changes = append(changes, sandbox.Change{PutPort: &port})
	}
	for _, service := range record.Services {
		at := slices.IndexFunc(wanted.Services, func(w sandbox.Service) bool { return strings.EqualFold(w.Name, service.Name) })
		if at < 0 && len(wanted.Services) > 0 && !d.Request.Entrypoint {
			changes = append(changes, sandbox.Change{RemoveService: service.Name})
		}
	}
	for _, service := range wanted.Services {
		if d.Request.Entrypoint && service.Name == sandbox.EntrypointService {
			// Only the host knows its command, and gives it only at a create.
			at := slices.IndexFunc(record.Services, func(s sandbox.Service) bool { return s.Name == service.Name })
			if at < 0 {
				continue
			}
			service.Cmd = record.Services[at].Cmd
		}
		changes = append(changes, sandbox.Change{PutService: &service})
	}
	for _, change := range changes {
		if !isMade(change, record.Spec) {
			if _, err := s.Change(ctx, d.Workspace, record.ID.String(), change); err != nil {
				return err
			}
		}
	}
	return nil
}

func isMade(change sandbox.Change, spec sandbox.Spec) bool {
	switch {
	case change.PutPort != nil:
		return slices.Contains(spec.Ports, *change.PutPort)
	case change.PutService != nil:
		return slices.ContainsFunc(spec.Services, func(s sandbox.Service) bool { return reflect.DeepEqual(s, *change.PutService) })
	}
	clocks, err := spec.Clocks.With(change.Clocks, time.Now())
	return change.RemoveService == "" && err == nil && reflect.DeepEqual(clocks, spec.Clocks)
}
