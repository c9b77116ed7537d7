package caddymodule

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddytls"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/preview"
)

func init() {
	caddy.RegisterModule(Domains{})
	caddy.RegisterModule(Permission{})
}

// Domains serves the custom domains that users have pointed at their sandboxes'
// ports, and answers 404 for other hosts. Users choose those names, so give it a
// site of its own that matches any host; every other site then comes first.
type Domains struct{ app *App }

// CaddyModule implements caddy.Module.
func (Domains) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.rouse_domains", New: func() caddy.Module { return new(Domains) }}
}

// Provision implements caddy.Provisioner.
func (d *Domains) Provision(ctx caddy.Context) (err error) {
	if d.app, err = appOf(ctx); err == nil {
		d.app.hasDomains = true
	}
	return err
}

func (d *Domains) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	domain, err := sandbox.ParseHostName((&url.URL{Host: r.Host}).Hostname())
	if err != nil {
		return d.app.proxy(w, r, func(*preview.Request, bool) error { return sandbox.NotFound() })
	}
	return d.app.proxy(w, r, d.app.edge.finderOf(domain))
}

// finderOf returns the finder for requests to one of a sandbox's addresses.
func (e *edge) finderOf(address string) finder {
	return func(r *preview.Request, stale bool) error {
		r.Domain = address
		if known, ok := e.targets.Load(address); ok && !stale {
			r.Target = known.(preview.Target)
			return nil
		}
		e.targets.Delete(address)
		record, err := e.service.FindDomain(r.Context(), address)
		if err == nil {
			r.Target = preview.Target{ID: record.ID, Port: record.PortAt(address)}
			e.targets.Store(address, r.Target)
		}
		return err
	}
}

// Permission lets on-demand TLS get certificates for custom domains, and for no other name. It wakes nothing.
type Permission struct {
	// Also allow the previews' names of declared ports, for an edge that has no wildcard certificate.
	Previews bool `json:"previews,omitempty"`

	app *App
}

// CaddyModule implements caddy.Module.
func (Permission) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "tls.permission.rouse", New: func() caddy.Module { return new(Permission) }}
}

// Provision implements caddy.Provisioner.
func (p *Permission) Provision(ctx caddy.Context) (err error) {
	p.app, err = appOf(ctx)
	return err
}

// UnmarshalCaddyfile reads `permission rouse [previews]`.
func (p *Permission) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	p.Previews = d.NextArg()
	if p.Previews && !strings.EqualFold(d.Val(), "previews") || d.NextArg() || d.NextBlock(0) {
		return d.Err("permission rouse takes no option but previews")
	}
	return nil
}

// CertificateAllowed implements caddytls.OnDemandPermission.
func (p *Permission) CertificateAllowed(ctx context.Context, name string) error {
	err := p.find(ctx, name)
	if sandbox.Is(err, sandbox.CodeInvalid) || sandbox.Is(err, sandbox.CodeNotFound) {
		return fmt.Errorf("no sandbox has the domain %q: %w", name, caddytls.ErrPermissionDenied)
	}
	return err
}

// find returns nil if a sandbox has the name.
func (p *Permission) find(ctx context.Context, name string) error {
	e := p.app.edge
	if target, ok := e.domain.Match(name); ok && p.Previews {
		record, err := e.service.Locate(ctx, target.ID)
		if err == nil && !record.Declares(target.Port) {
			return sandbox.NotFound()
		}
		return err
	}
	address, err := sandbox.ParseHostName(name)
	if label, ok := e.domain.Subdomain(name); ok && p.Previews {
		address = sandbox.SubdomainAddress(label)
	}
	if err == nil {
		_, err = e.service.FindDomain(ctx, address)
	}
	return err
}

var (
	_ caddyhttp.MiddlewareHandler = (*Domains)(nil)
	_ caddy.Provisioner           = (*Domains)(nil)
	_ caddytls.OnDemandPermission = (*Permission)(nil)
	_ caddy.Provisioner           = (*Permission)(nil)
	_ caddyfile.Unmarshaler       = (*Permission)(nil)
)
