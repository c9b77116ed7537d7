package rouse

import (
	"context"
	"net/http"
	"strconv"
)

// Ports returns the ports that are declared or listening, with their URLs.
func (s *Sandbox) Ports(ctx context.Context) ([]PortState, error) {
	answer, err := ask[Ports](ctx, s.client, call{method: http.MethodGet, path: s.path("/ports")})
	return answer.Ports, err
}

// SetPort declares a port or replaces its settings, and returns it with its URL.
func (s *Sandbox) SetPort(ctx context.Context, port int, settings PortSettings) (PortState, error) {
	answer, err := ask[Ports](ctx, s.client, call{method: http.MethodPut, path: s.path("/ports/" + strconv.Itoa(port)), json: settings, harmless: true})
	for _, state := range answer.Ports {
		if state.Port == port {
			return state, nil
		}
	}
	return PortState{}, err
}

// Settings returns the port's settings, for a SetPort that changes one of them.
func (p PortState) Settings() PortSettings {
	return PortSettings{
		Visibility: p.Visibility, Protocol: p.Protocol, RewriteHost: p.RewriteHost, RefuseLoopback: p.RefuseLoopback, ReadyPath: p.ReadyPath,
		Subdomain: p.Subdomain, EdgePort: p.EdgePort, AllowFrom: p.AllowFrom, AnswerWaitSeconds: p.AnswerWaitSeconds,
	}
}

// RemovePort makes a port private again, with the default settings.
func (s *Sandbox) RemovePort(ctx context.Context, port int) error {
	return s.client.tell(ctx, call{method: http.MethodDelete, path: s.path("/ports/" + strconv.Itoa(port))})
}

// Share returns a link to a private port.
func (s *Sandbox) Share(ctx context.Context, request PreviewTokenRequest) (PreviewToken, error) {
	return ask[PreviewToken](ctx, s.client, call{method: http.MethodPost, path: s.path("/preview-token"), json: request, creates: true})
}

// Unshare revokes a link by its ID.
func (s *Sandbox) Unshare(ctx context.Context, id string) error {
	return s.client.tell(ctx, call{method: http.MethodDelete, path: s.path("/preview-token" + segment(id)), harmless: true})
}
