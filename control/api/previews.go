package api

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

type previewTokenRequest struct {
	Port       int    `json:"port" minimum:"1" maximum:"65535"`
	TTLSeconds *int64 `json:"ttl_seconds,omitempty" minimum:"1" maximum:"31536000" doc:"Default: 3600."`
}

type previewTokenView struct {
	ID        string    `json:"id"`
	Token     string    `json:"token"`
	URL       string    `json:"url" doc:"A share link."`
	ExpiresAt time.Time `json:"expires_at"`
}

type previewTokenInput struct {
	ID      string `path:"id" doc:"The sandbox's ID or name."`
	TokenID string `path:"token_id"`
}

type domainView struct {
	Domain string `json:"domain"`
	Port   int    `json:"port"`
}

type domainsView struct {
	Domains []domainView `json:"domains"`
}

type domainInput struct {
	ID     string `path:"id" doc:"The sandbox's ID or name."`
	Domain string `path:"domain"`
}

type putDomainInput struct {
	ID     string `path:"id" doc:"The sandbox's ID or name."`
	Domain string `path:"domain"`
	Body   struct {
		Port int `json:"port" minimum:"1" maximum:"65535"`
	}
}

// addPreviewRoutes adds preview tokens and custom domains. None of them wakes a sandbox.
func (a *api) addPreviewRoutes() {
	const tag, tokens, domains = "Previews", sandboxPath + "/preview-token", sandboxPath + "/domains"
	changeDoors := func(ctx context.Context, ref string, change sandbox.DoorsChange) (sandbox.Record, error) {
		report, err := a.change(ctx, ref, sandbox.Change{Doors: change})
		return report.Record, err
	}
	route(a, operation{id: "create-preview-token", pattern: "POST " + tokens, tag: tag, status: http.StatusCreated, creates: again, summary: "Get a token and a share link for one private port"}, a.previewToken)
	route(a, operation{id: "revoke-preview-token", pattern: "DELETE " + tokens + "/{token_id}", tag: tag, status: http.StatusNoContent, summary: "Revoke a preview token, and end its streams and WebSockets"},
		func(ctx context.Context, in *previewTokenInput) (*struct{}, error) {
			id := strings.ToLower(in.TokenID)
			if sandbox.TokenExpiry(id).IsZero() {
				return nil, sandbox.Invalid("token_id", "must be the id of a preview token, not %.40q", in.TokenID)
			}
			_, err := changeDoors(ctx, in.ID, sandbox.DoorsChange{RevokeToken: id})
			return nil, err
		})
	route(a, operation{id: "revoke-preview-tokens", pattern: "DELETE " + tokens, tag: tag, status: http.StatusNoContent, summary: "Revoke all the sandbox's preview tokens"},
		func(ctx context.Context, in *byID) (*struct{}, error) {
			_, err := changeDoors(ctx, in.ID, sandbox.DoorsChange{RevokeAllTokens: true})
			return nil, err
		})

	route(a, operation{id: "list-domains", pattern: "GET " + domains, tag: tag, summary: "List the custom domains"},
		func(ctx context.Context, in *byID) (*answer[domainsView], error) {
			return viewDomains(a.Service.Live(ctx, workspaceOf(ctx), in.ID))
		})
	route(a, operation{id: "put-domain", pattern: "PUT " + domains + "/{domain}", tag: tag, summary: "Point a custom domain at a port"}, a.putDomain)
	route(a, operation{id: "remove-domain", pattern: "DELETE " + domains + "/{domain}", tag: tag, summary: "Give up a custom domain"},
		func(ctx context.Context, in *domainInput) (*answer[domainsView], error) {
			domain, err := sandbox.ParseHostName(in.Domain)
			if err != nil {
				return nil, err
			}
			return viewDomains(changeDoors(ctx, in.ID, sandbox.DoorsChange{Domain: domain}))
		})
}

func (a *api) previewToken(ctx context.Context, in *withBody[previewTokenRequest]) (*answer[previewTokenView], error) {
	expires, err := lifetime(in.Body.TTLSeconds, 365*24*60*60)
	if err = cmp.Or(sandbox.CheckPort("port", in.Body.Port), err); err != nil {
		return nil, err
	}
	record, err := a.Service.Live(ctx, workspaceOf(ctx), in.ID)
	if err != nil {
		return nil, err
	}
	if record.IsPublic(in.Body.Port) {
		warn(ctx, "port %d is public, so anyone can use it with no link, also after this one has expired; make the port private", in.Body.Port)
	}
	// A token counts in whole seconds, and must not be short of what was asked.
	id, token := a.Previews.Issue(&record, in.Body.Port, expires.Add(time.Second-1))
	link := a.Previews.URL(callOf(ctx).request, record.ID, in.Body.Port) + "/?rouse_token=" + token
	return &answer[previewTokenView]{previewTokenView{id, token, link, sandbox.TokenExpiry(id)}}, nil
}

func (a *api) putDomain(ctx context.Context, in *putDomainInput) (*answer[domainsView], error) {
	domain, err := sandbox.ParseHostName(in.Domain)
	if err != nil {
		return nil, err
	}
	own, _ := sandbox.ParseHostName((&url.URL{Host: callOf(ctx).request.Host}).Hostname()) // An address is nobody's domain.
	if a.Previews.Covers(domain) || domain == own {
		return nil, sandbox.Invalid("domain", "cannot be %s, which belongs to this service", domain)
	}
	record, err := a.Service.SetDomain(ctx, workspaceOf(ctx), in.ID, domain, in.Body.Port)
	if err == nil && a.Domains != nil && !a.Domains.ServesDomains() {
		warn(ctx, "the domain is saved, but this edge serves no custom domains; that needs a Caddyfile with rouse_domains, which `rouse up` does not have")
	}
	return viewDomains(record, err)
}

func viewDomains(record sandbox.Record, err error) (*answer[domainsView], error) {
	view := domainsView{[]domainView{}}
	for _, domain := range slices.Sorted(maps.Keys(record.Domains)) {
		view.Domains = append(view.Domains, domainView{domain, record.Domains[domain]})
	}
	return &answer[domainsView]{view}, err
}
