package caddymodule

import (
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/rouse-proxy/rouse/control/e2b"
	"github.com/rouse-proxy/rouse/preview"
)

func init() { caddy.RegisterModule(E2B{}) }

// E2B serves the routes that E2B's SDKs call, and the previews' hosts for the two ports at which those SDKs expect a
// sandbox's own services. All other requests go to the next handler. It must come before rouse_preview.
type E2B struct{ app *App }

// CaddyModule implements caddy.Module.
func (E2B) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.rouse_e2b", New: func() caddy.Module { return new(E2B) }}
}

// Provision implements caddy.Provisioner.
func (h *E2B) Provision(ctx caddy.Context) (err error) {
	h.app, err = appOf(ctx)
	return err
}

// trafficTokenHeader is where E2B's users send a preview token, in its canonical form.
const trafficTokenHeader = "E2b-Traffic-Access-Token"

func (h *E2B) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	edge := h.app.edge
	target, isPreview := edge.domain.Match(r.Host)
	if !isPreview {
		_, isPreview = edge.domain.Subdomain(r.Host)
	}
	switch {
	case isPreview && !e2b.ServesPort(target.Port):
		if tokens := r.Header[trafficTokenHeader]; tokens != nil {
			r.Header[preview.TokenHeader] = append(r.Header[preview.TokenHeader], tokens...)
			delete(r.Header, trafficTokenHeader)
		}
		return next.ServeHTTP(w, r)
	case !isPreview && !e2b.ServesPath(r.URL.Path):
		return next.ServeHTTP(w, r)
	case edge.enter(w):
		defer edge.leave()
		edge.e2b.Serve(w, r, target.ID)
	}
	return nil
}

var (
	_ caddyhttp.MiddlewareHandler = (*E2B)(nil)
	_ caddy.Provisioner           = (*E2B)(nil)
)
