package api

import (
	"context"
	"net/http"
	"slices"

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

type pageInput struct {
	Cursor string `query:"cursor"`
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"500"`
}

func (a *api) addOperatorRoutes() {
	route(a, "create-key", "POST /v1/keys", http.StatusCreated, forOperators(func(ctx context.Context, in *createKeyInput) (*answer[newKeyView], error) {
		key, secret, err := a.Service.CreateKey(ctx, control.Key{Name: in.Body.Name, Workspace: in.Body.Workspace, Operator: in.Body.Operator})
		return &answer[newKeyView]{newKeyView{key, secret}}, err
	}))
	route(a, "list-keys", "GET /v1/keys", http.StatusOK, forOperators(paged(a.Service.Keys, func(key control.Key) string { return key.ID })))
	route(a, "revoke-key", "DELETE /v1/keys/{id}", http.StatusNoContent, forOperators(func(ctx context.Context, in *byID) (*struct{}, error) {
		return nil, a.Service.RevokeKey(ctx, in.ID)
	}))
	route(a, "list-hosts", "GET /v1/hosts", http.StatusOK, forOperators(paged(a.Service.Hosts, func(host control.Host) string { return host.ID })))
}

func forOperators[In, Out any](serve func(context.Context, *In) (*Out, error)) func(context.Context, *In) (*Out, error) {
	return func(ctx context.Context, in *In) (*Out, error) {
		if !callOf(ctx).key.Operator {
			return nil, sandbox.Errorf(sandbox.CodeForbidden, "this route needs an operator's API key")
		}
		return serve(ctx, in)
	}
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
