package control

import (
	"context"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// FindDomain returns the record of the sandbox that has a custom domain. It wakes nothing.
func (s *Service) FindDomain(ctx context.Context, domain string) (sandbox.Record, error) {
	began := time.Now()
	id, err := s.store.Domain(ctx, domain)
	if err != nil {
		return sandbox.Record{}, s.doubt(ctx, began, err)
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
	record, err := s.Live(ctx, workspace, ref)
	if err != nil {
		return record, err
	}
	// A record that lists a domain would get it as soon as it is free, so only its holder's may.
	if err := s.store.TakeDomain(ctx, domain, record.ID); err != nil {
		return record, err
	}
	ctx = context.WithoutCancel(ctx)
	report, err := s.Change(ctx, workspace, record.ID.String(), sandbox.Change{Doors: sandbox.DoorsChange{Domain: domain, Port: port}})
	if err != nil {
		_ = s.store.ReleaseDomain(ctx, domain, record.ID) // The sandbox's next status releases it too.
	}
	return report.Record, err
}
