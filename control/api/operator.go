package api

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

type createKeyInput struct {
	Body struct {
		Name      string `json:"name,omitempty"`
		Workspace string `json:"workspace,omitempty"`
		Operator  bool   `json:"operator,omitempty"`
	}
}

type newKeyView struct {
	control.Key
	Secret string `json:"key" doc:"Shown only this once."`
}

type keyInput struct {
	ID string `path:"key_id"`
}

type workspaceInput struct {
	Workspace string `path:"workspace"`
}

type setQuotasInput struct {
	Workspace string `path:"workspace"`
	Body      sandbox.Quotas
}

type workspaceView struct {
	Name      string                `json:"name"`
	Operator  bool                  `json:"operator" doc:"Whether the key is an operator's."`
	Sandboxes map[sandbox.State]int `json:"sandboxes" doc:"The number in each state but deleted."`
}

type workspaceQuotasView struct {
	Workspace string         `json:"workspace"`
	Limits    sandbox.Quotas `json:"limits"`
	Used      sandbox.Quotas `json:"used"`
}

type pageInput struct {
	Cursor string `query:"cursor"`
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"500"`
}

func addOperatorRoutes(a *api) {
	const tag = "Operators"
	route(a, operation{id: "create-key", pattern: "POST /v1/keys", tag: tag, status: http.StatusCreated, access: operators, creates: never, summary: "Create an API key"},
		func(ctx context.Context, in *createKeyInput) (*answer[newKeyView], error) {
			key, secret, err := operatorOf(ctx).CreateKey(ctx, control.Key{Name: in.Body.Name, Workspace: in.Body.Workspace, Operator: in.Body.Operator})
			return &answer[newKeyView]{newKeyView{key, secret}}, err
		})
	route(a, operation{id: "list-keys", pattern: "GET /v1/keys", tag: tag, access: operators, summary: "List the keys, apart from the configured one"},
		paged(func(ctx context.Context) ([]control.Key, error) { return operatorOf(ctx).Keys(ctx) }, func(key control.Key) string { return key.ID }))
	route(a, operation{id: "revoke-key", pattern: "DELETE /v1/keys/{key_id}", tag: tag, status: http.StatusNoContent, access: operators, summary: "Revoke a key, which also ends its streams"},
		func(ctx context.Context, in *keyInput) (*struct{}, error) {
			return nil, operatorOf(ctx).RevokeKey(ctx, in.ID)
		})

	route(a, operation{id: "get-workspace", pattern: "GET /v1/workspace", tag: "Access", summary: "Get the key's workspace, and how many sandboxes it has"},
		func(ctx context.Context, _ *struct{}) (*answer[workspaceView], error) {
			counts, err := workspaceOf(ctx).CountStates(ctx)
			return answerWith(workspaceView{workspaceOf(ctx).Name(), workspaceOf(ctx).IsOperator(), counts}, err)
		})
	route(a, operation{id: "get-own-quotas", pattern: "GET /v1/quotas", tag: "Access", summary: "Get the workspace's quotas, and how much of each is used"},
		func(ctx context.Context, _ *struct{}) (*answer[workspaceQuotasView], error) {
			limits, used, err := workspaceOf(ctx).Quotas(ctx)
			return answerWith(workspaceQuotasView{workspaceOf(ctx).Name(), limits, used}, err)
		})
	route(a, operation{id: "get-quotas", pattern: "GET /v1/quotas/{workspace}", tag: tag, access: operators, summary: "Get a workspace's quotas"}, quotas)
	route(a, operation{id: "set-quotas", pattern: "PUT /v1/quotas/{workspace}", tag: tag, access: operators, summary: "Replace a workspace's quotas; one left out is no limit"},
		func(ctx context.Context, in *setQuotasInput) (*answer[workspaceQuotasView], error) {
			if err := operatorOf(ctx).SetQuotas(ctx, in.Workspace, in.Body); err != nil {
				return nil, err
			}
			return quotas(ctx, &workspaceInput{in.Workspace})
		})
}

func quotas(ctx context.Context, in *workspaceInput) (*answer[workspaceQuotasView], error) {
	limits, used, err := operatorOf(ctx).Quotas(ctx, in.Workspace)
	return &answer[workspaceQuotasView]{workspaceQuotasView{strings.ToLower(in.Workspace), limits, used}}, err
}

// paged serves a list that is short enough to load whole, and is sorted by ID.
func paged[T any](load func(context.Context) ([]T, error), idOf func(T) string) func(context.Context, *pageInput) (*answer[page[T]], error) {
	return func(ctx context.Context, in *pageInput) (*answer[page[T]], error) {
		items, err := load(ctx)
		items = slices.DeleteFunc(items, func(item T) bool { return idOf(item) <= in.Cursor })
		if len(items) > in.Limit {
			return pageOf(items[:in.Limit], idOf(items[in.Limit-1])), err
		}
		return pageOf(items, ""), err
	}
}

// addMetrics adds a route that is not in the document, because it is for Prometheus.
func addMetrics(a *api) {
	if a.Metrics == nil {
		return
	}
	a.open("GET /metrics", func(w http.ResponseWriter, r *http.Request) error {
		c := callOf(r.Context())
		if err := c.authenticate(r.Context(), "metrics"); err != nil {
			return err
		}
		defer c.session.Close()
		if err := c.authorize(operators); err != nil {
			return err
		}
		a.Metrics.ServeHTTP(w, r)
		return nil
	})
}
