package caddymodule

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"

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
type Domains struct {
	app *App
	// targets caches the target of each domain that was found. The gate checks each target against the sandbox's record.
	targets *sync.Map
}

// CaddyModule implements caddy.Module.
func (Domains) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.rouse_domains", New: func() caddy.Module { return new(Domains) }}
}

// Provision implements caddy.Provisioner.
func (d *Domains) Provision(ctx caddy.Context) (err error) {
	d.targets = new(sync.Map)
	if d.app, err = appOf(ctx); err == nil {
		d.app.hasDomains = true
	}
	return err
}

func (d *Domains) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	return d.app.proxy(w, r, d.find)
}

func (d *Domains) find(r *preview.Request, stale bool) (err error) {
	if r.Domain, err = sandbox.ParseHostName((&url.URL{Host: r.Host}).Hostname()); err != nil {
		return sandbox.NotFound()
	}
	if known, ok := d.targets.Load(r.Domain); ok && !stale {
		r.Target = known.(preview.Target)
		return nil
	}
	d.targets.Delete(r.Domain)
	record, err := d.app.edge.service.FindDomain(r.Context(), r.Domain)
	if err == nil {
		r.Target = preview.Target{ID: record.ID, Port: record.Domains[r.Domain]}
		d.targets.Store(r.Domain, r.Target)
	}
	return err
}

// Permission lets on-demand TLS get certificates for custom domains, and for no other name. It wakes nothing.
type Permission struct{ app *App }

// CaddyModule implements caddy.Module.
func (Permission) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "tls.permission.rouse", New: func() caddy.Module { return new(Permission) }}
}

// Provision implements caddy.Provisioner.
func (p *Permission) Provision(ctx caddy.Context) (err error) {
	p.app, err = appOf(ctx)
	return err
}

// UnmarshalCaddyfile reads `permission rouse`.
func (p *Permission) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	if d.Next(); d.NextArg() || d.NextBlock(0) {
		return d.Err("permission rouse takes no options")
	}
	return nil
}

// CertificateAllowed implements caddytls.OnDemandPermission.
func (p *Permission) CertificateAllowed(ctx context.Context, name string) error {
	domain, err := sandbox.ParseHostName(name)
	if err == nil {
		_, err = p.app.edge.service.FindDomain(ctx, domain)
	}
	if sandbox.Is(err, sandbox.CodeInvalid) || sandbox.Is(err, sandbox.CodeNotFound) {
		return fmt.Errorf("no sandbox has the domain %q: %w", name, caddytls.ErrPermissionDenied)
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
