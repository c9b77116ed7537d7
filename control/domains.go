package control

import (
	"context"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// FindDomain returns the record of the sandbox that has a custom domain. It wakes nothing.
func (s *Service) FindDomain(ctx context.Context, domain string) (sandbox.Record, error) {
	id, err := s.store.Domain(ctx, domain)
	if err != nil {
		return sandbox.Record{}, err
	}
	record, err := s.Locate(ctx, id)
	if err == nil && record.Domains[domain] == 0 {
		return sandbox.Record{}, sandbox.NotFound()
	}
	return record, err
}

// SetDomain points a custom domain at a sandbox's port, unless another sandbox has it.
func (s *Service) SetDomain(ctx context.Context, workspace, ref, domain string, port int) (sandbox.Record, error) {
	if err := sandbox.CheckPort("port", port); err != nil {
		return sandbox.Record{}, err
	}
	ctx = context.WithoutCancel(ctx)
	report, err := s.Change(ctx, workspace, ref, sandbox.Change{Doors: sandbox.DoorsChange{Domain: domain, Port: port}})
	if err != nil {
		return sandbox.Record{}, err
	}
	// Redis gives a domain to the first record that lists it.
	holder, err := s.store.Domain(ctx, domain)
	if err == nil && holder == report.Record.ID {
		return report.Record, nil
	} else if err == nil {
		err = sandbox.Errorf(sandbox.CodeDomainTaken, "another sandbox has the domain %s", domain)
	}
	if _, undoErr := s.Change(ctx, workspace, ref, sandbox.Change{Doors: sandbox.DoorsChange{Domain: domain}}); undoErr != nil {
		s.log.Warn("could not take a domain back", "sandbox", report.Record.ID, "error", undoErr)
	}
	return sandbox.Record{}, err
}
