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

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

type previewTokenRequest struct {
	Port       int    `json:"port" minimum:"1" maximum:"65535" doc:"The one port that it opens."`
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
func addPreviewRoutes(a *api) {
	const tag, tokens, domains = "Previews", sandboxPath + "/preview-token", sandboxPath + "/domains"
	changeAccess := func(ctx context.Context, ref string, change sandbox.AccessChange) (sandbox.Record, error) {
		return sandboxOf(ctx, ref).Change(ctx, sandbox.Change{Doors: change})
	}
	route(a, operation{id: "create-preview-token", pattern: "POST " + tokens, tag: tag, status: http.StatusCreated, creates: again, summary: "Get a token and a share link for one private port"}, previewToken)
	route(a, operation{id: "revoke-preview-token", pattern: "DELETE " + tokens + "/{token_id}", tag: tag, status: http.StatusNoContent, summary: "Revoke a preview token, and end its streams and WebSockets"},
		func(ctx context.Context, in *previewTokenInput) (*struct{}, error) {
			id := strings.ToLower(in.TokenID)
			if sandbox.TokenExpiry(id).IsZero() {
				return nil, sandbox.Invalid("token_id", "must be the id of a preview token, not %.40q", in.TokenID)
			}
			_, err := changeAccess(ctx, in.ID, sandbox.AccessChange{RevokeToken: id})
			return nil, err
		})
	route(a, operation{id: "revoke-preview-tokens", pattern: "DELETE " + tokens, tag: tag, status: http.StatusNoContent, summary: "Revoke all the sandbox's preview tokens"},
		func(ctx context.Context, in *byID) (*struct{}, error) {
			_, err := changeAccess(ctx, in.ID, sandbox.AccessChange{RevokeAllTokens: true})
			return nil, err
		})

	route(a, operation{id: "list-domains", pattern: "GET " + domains, tag: tag, summary: "List the custom domains"},
		func(ctx context.Context, in *byID) (*answer[domainsView], error) {
			return viewDomains(sandboxOf(ctx, in.ID).Live(ctx))
		})
	route(a, operation{id: "put-domain", pattern: "PUT " + domains + "/{domain}", tag: tag, summary: "Point a custom domain at a port"}, putDomain)
	route(a, operation{id: "remove-domain", pattern: "DELETE " + domains + "/{domain}", tag: tag, summary: "Give up a custom domain"},
		func(ctx context.Context, in *domainInput) (*answer[domainsView], error) {
			domain, err := sandbox.ParseHostName(in.Domain)
			if err != nil {
				return nil, err
			}
			return viewDomains(changeAccess(ctx, in.ID, sandbox.AccessChange{Domain: domain}))
		})
}

func previewToken(ctx context.Context, in *withBody[previewTokenRequest]) (*answer[previewTokenView], error) {
	expires, err := lifetime(in.Body.TTLSeconds, 365*24*60*60)
	if err = cmp.Or(sandbox.CheckPort("port", in.Body.Port), err); err != nil {
		return nil, err
	}
	share, err := sandboxOf(ctx, in.ID).Share(ctx, in.Body.Port, expires)
	link := portURL(ctx, share.SandboxID, share.Port) + "/?rouse_token=" + share.Token
	return answerWith(previewTokenView{share.ID, share.Token, link, sandbox.TokenExpiry(share.ID)}, err)
}

func portURL(ctx context.Context, id uuid.UUID, port sandbox.Port) string {
	c := callOf(ctx)
	if c.api.Addresses != nil {
		return c.api.Addresses.PortURL(c.request, id, port)
	}
	return c.api.Previews.URL(c.request, id, port.Port)
}

func putDomain(ctx context.Context, in *putDomainInput) (*answer[domainsView], error) {
	return viewDomains(sandboxOf(ctx, in.ID).SetDomain(ctx, in.Domain, in.Body.Port, (&url.URL{Host: callOf(ctx).request.Host}).Hostname()))
}

func viewDomains(record sandbox.Record, err error) (*answer[domainsView], error) {
	view := domainsView{[]domainView{}}
	for _, domain := range slices.Sorted(maps.Keys(record.Domains)) {
		view.Domains = append(view.Domains, domainView{domain, record.Domains[domain]})
	}
	return &answer[domainsView]{view}, err
}
