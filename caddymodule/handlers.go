package caddymodule

import (
	"errors"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/peerapi"
	"github.com/rouse-proxy/rouse/preview"
)

func init() {
	caddy.RegisterModule(Preview{})
	caddy.RegisterModule(API{})
}

// Preview serves requests for PORT-ID.DOMAIN, and for the subdomains that users choose, from
// that port of that sandbox, waking it if need be. Requests for other hosts go to the next handler.
type Preview struct{ app *App }

// CaddyModule implements caddy.Module.
func (Preview) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.rouse_preview", New: func() caddy.Module { return new(Preview) }}
}

// Provision implements caddy.Provisioner.
func (p *Preview) Provision(ctx caddy.Context) (err error) {
	p.app, err = appOf(ctx)
	return err
}

func (p *Preview) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	target, ok := p.app.edge.domain.Match(r.Host)
	if !ok {
		if label, ok := p.app.edge.domain.Subdomain(r.Host); ok {
			return p.app.proxy(w, r, p.app.edge.finderOf(sandbox.SubdomainAddress(label)))
		}
		return next.ServeHTTP(w, r)
	}
	return p.app.proxy(w, r, p.app.edge.finderOfID(target))
}

// finderOfID returns the finder for requests to a preview URL. Another sandbox may have taken over its ID's URLs.
func (e *edge) finderOfID(target preview.Target) finder {
	return func(r *preview.Request, stale bool) error {
		if r.Target = target; !stale {
			if successor, ok := e.targets.Load(target.ID); ok {
				r.Target.ID = successor.(uuid.UUID)
			}
			return nil
		}
		e.targets.Delete(target.ID)
		record, err := e.service.FindDomain(r.Context(), sandbox.AliasAddress(target.ID))
		if err == nil {
			r.Target.ID = record.ID
			e.targets.Store(target.ID, record.ID)
		}
		return err
	}
}

// API serves the REST API under /v1, the dashboard and the health probes. Requests for a
// preview's host go to the next handler, so that a sandbox's pages never share its origin.
type API struct{ app *App }

// CaddyModule implements caddy.Module.
func (API) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.rouse_api", New: func() caddy.Module { return new(API) }}
}

// Provision implements caddy.Provisioner.
func (a *API) Provision(ctx caddy.Context) (err error) {
	a.app, err = appOf(ctx)
	return err
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	_, isPreview := a.app.edge.domain.Match(r.Host)
	if _, isSubdomain := a.app.edge.domain.Subdomain(r.Host); isPreview || isSubdomain {
		return next.ServeHTTP(w, r)
	} else if r.URL.Path == peerapi.Path && a.app.edge.peers != nil {
		a.app.edge.peers.ServeHTTP(w, r)
		return nil
	}
	if a.app.edge.enter(w) {
		defer a.app.edge.leave()
		a.app.edge.api.ServeHTTP(w, r)
	}
	return nil
}

func appOf(ctx caddy.Context) (*App, error) {
	app, err := ctx.AppIfConfigured("rouse")
	if errors.Is(err, caddy.ErrNotConfigured) {
		return nil, errors.New("the rouse app is not configured; add a `rouse { … }` block to the Caddyfile's global options, or apps.rouse to the JSON")
	} else if err != nil {
		return nil, err
	}
	app.(*App).noteConns(ctx)
	return app.(*App), nil
}

var (
	_ caddyhttp.MiddlewareHandler = (*Preview)(nil)
	_ caddyhttp.MiddlewareHandler = (*API)(nil)
	_ caddy.Provisioner           = (*Preview)(nil)
	_ caddy.Provisioner           = (*API)(nil)
)
