package rouse

import (
	"context"
	"net/http"
)

// Domains returns the custom domains that lead to the sandbox.
func (s *Sandbox) Domains(ctx context.Context) ([]Domain, error) {
	answer, err := ask[Domains](ctx, s.client, call{method: http.MethodGet, path: s.path("/domains")})
	return answer.Domains, err
}

// SetDomain makes a custom domain lead to a port.
func (s *Sandbox) SetDomain(ctx context.Context, domain string, port int) error {
	return s.client.tell(ctx, call{method: http.MethodPut, path: s.path("/domains" + segment(domain)), json: PutDomainRequest{Port: port}, harmless: true})
}

// RemoveDomain frees a custom domain for any sandbox to take.
func (s *Sandbox) RemoveDomain(ctx context.Context, domain string) error {
	return s.client.tell(ctx, call{method: http.MethodDelete, path: s.path("/domains" + segment(domain)), harmless: true})
}
