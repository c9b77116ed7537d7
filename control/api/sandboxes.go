package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

const sandboxPath = "/v1/sandboxes/{id}"

// byID is the input of a route that needs only the sandbox.
type byID struct {
	ID string `path:"id" doc:"The sandbox's ID or name."`
}

// withBody is the input of a route that takes a sandbox and a JSON body.
type withBody[T any] struct {
	ID   string `path:"id" doc:"The sandbox's ID or name."`
	Body T
}

type listInput struct {
	State    string   `query:"state"`
	Name     string   `query:"name"`
	Metadata []string `query:"metadata,explode" doc:"KEY=VALUE; repeat it to require several."`
	Cursor   string   `query:"cursor"`
	Limit    int      `query:"limit" default:"100" minimum:"1" maximum:"500"`
}

type resumeBody struct {
	DeadlineSeconds *int64 `json:"deadline_seconds,omitempty"`
	DiskGB          *int   `json:"disk_gb,omitempty" enum:"10,20,40"`
}

func (a *api) addSandboxRoutes() {
	route(a, "create-sandbox", "POST /v1/sandboxes", http.StatusCreated, a.create)
	route(a, "list-sandboxes", "GET /v1/sandboxes", http.StatusOK, a.list)
	route(a, "get-sandbox", "GET "+sandboxPath, http.StatusOK, func(ctx context.Context, in *byID) (*answer[sandboxView], error) {
		record, err := a.Service.Get(ctx, workspaceOf(ctx), in.ID)
		return &answer[sandboxView]{a.viewSandbox(ctx, record)}, err
	})
	route(a, "delete-sandbox", "DELETE "+sandboxPath, http.StatusNoContent, func(ctx context.Context, in *byID) (*struct{}, error) {
		return nil, a.Service.Delete(ctx, workspaceOf(ctx), in.ID)
	})
	for _, action := range []sandbox.Action{sandbox.Pause, sandbox.Hibernate, sandbox.Stop, sandbox.Restart} {
		name := string(action)
		route(a, name+"-sandbox", "POST "+sandboxPath+"/"+name, http.StatusOK, func(ctx context.Context, in *byID) (*answer[sandboxView], error) {
			return a.act(ctx, in.ID, action)
		})
	}
	for _, name := range []string{"resume", "wake"} {
		route(a, name+"-sandbox", "POST "+sandboxPath+"/"+name, http.StatusOK, a.resume)
	}
}

func (a *api) create(ctx context.Context, in *struct{ Body sandbox.Request }) (*answer[sandboxView], error) {
	record, err := a.Service.Create(ctx, workspaceOf(ctx), in.Body)
	return &answer[sandboxView]{a.viewSandbox(ctx, record)}, err
}

func (a *api) list(ctx context.Context, in *listInput) (*answer[page[sandboxView]], error) {
	query := control.Query{State: sandbox.State(strings.ToLower(in.State)), Name: in.Name, Metadata: map[string]string{}, Cursor: in.Cursor, Limit: in.Limit}
	if in.State != "" && !query.State.Valid() {
		return nil, sandbox.Invalid("state", "must be creating, running, paused, hibernated, stopped, failed or deleted, not %.40q", in.State)
	}
	for _, pair := range in.Metadata {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, sandbox.Invalid("metadata", "must be KEY=VALUE, not %.40q", pair)
		}
		query.Metadata[key] = value
	}
	records, next, err := a.Service.List(ctx, workspaceOf(ctx), query)
	var views []sandboxView
	for _, record := range records {
		views = append(views, a.viewSandbox(ctx, record))
	}
	return pageOf(views, next), err
}

func (a *api) act(ctx context.Context, ref string, action sandbox.Action) (*answer[sandboxView], error) {
	report, err := a.Service.Act(ctx, workspaceOf(ctx), ref, action)
	return &answer[sandboxView]{a.viewSandbox(ctx, report.Record)}, err
}

func (a *api) resume(ctx context.Context, in *withBody[resumeBody]) (*answer[sandboxView], error) {
	if body := in.Body; body != (resumeBody{}) {
		if _, err := a.change(ctx, in.ID, sandbox.Change{Clocks: sandbox.ClockChange{DeadlineSeconds: body.DeadlineSeconds}, DiskGB: body.DiskGB}); err != nil {
			return nil, err
		}
	}
	return a.act(ctx, in.ID, sandbox.Resume)
}
