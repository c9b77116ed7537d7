package api

import (
	"context"
	"io"
	"net/http"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

type templateInput struct {
	Ref string `path:"ref" doc:"The template's name or ID."`
}

type uploadInput struct {
	Name   string `path:"ref" doc:"The template's name."`
	Shared bool   `query:"shared" doc:"For all workspaces, which needs an operator's key."`
}

type pullRequest struct {
	Name        string               `json:"name"`
	Image       string               `json:"image"`
	Shared      bool                 `json:"shared,omitempty" doc:"For all workspaces, which needs an operator's key."`
	Credentials *sandbox.Credentials `json:"credentials,omitempty" doc:"A login to the registry. It is used for this pull, and never stored or logged."`
}

type saveRequest struct {
	Name      string            `json:"name"`
	Shared    bool              `json:"shared,omitempty" doc:"For all workspaces, which needs an operator's key."`
	Overrides sandbox.Overrides `json:"overrides,omitzero" doc:"Changes to the configuration that it takes from the sandbox's own template."`
}

func addTemplateRoutes(a *api) {
	const tag = "Templates"
	list := func(ctx context.Context) ([]sandbox.Template, error) {
		return workspaceOf(ctx).Templates(ctx)
	}
	route(a, operation{id: "list-templates", pattern: "GET /v1/templates", tag: tag, summary: "List the templates that the workspace may use"}, paged(list, func(t sandbox.Template) string { return t.Name + "+" + t.Workspace }))
	route(a, operation{id: "get-template", pattern: "GET /v1/templates/{ref}", tag: tag, summary: "Get a template"}, getTemplate)
	route(a, operation{id: "remove-template", pattern: "DELETE /v1/templates/{ref}", tag: tag, status: http.StatusNoContent, summary: "Remove a template that no sandbox or snapshot uses"},
		func(ctx context.Context, in *templateInput) (*struct{}, error) {
			return nil, workspaceOf(ctx).RemoveTemplate(ctx, in.Ref)
		})
	stream(a, operation{
		id: "pull-template", pattern: "POST /v1/templates", tag: tag, status: http.StatusCreated, creates: again, summary: "Make a template from an image in a registry",
		answers: map[string]any{"application/json": sandbox.Template{}},
		details: "With Accept: text/event-stream the answer is a 200 with the events progress, and then template or error.",
	}, pullTemplate)
	stream(a, operation{
		id: "upload-template", pattern: "PUT /v1/templates/{ref}", tag: tag, status: http.StatusCreated, summary: "Make a template from an archive",
		upload: "A docker save archive, an OCI layout or a root filesystem, as a tar file.", answers: map[string]any{"application/json": sandbox.Template{}},
	}, uploadTemplate)
	route(a, operation{id: "save-template", pattern: "POST " + sandboxPath + "/template", tag: tag, status: http.StatusCreated, summary: "Make a template from a sandbox's files"},
		func(ctx context.Context, in *withBody[saveRequest]) (*answer[sandbox.Template], error) {
			return answerWith(workspaceOf(ctx).SaveTemplate(ctx, in.ID, in.Body.Name, in.Body.Shared, in.Body.Overrides))
		})
}

func getTemplate(ctx context.Context, in *templateInput) (*answer[sandbox.Template], error) {
	return answerWith(workspaceOf(ctx).Template(ctx, in.Ref))
}

func created(w http.ResponseWriter, made any, err error) error {
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		writeJSON(w, made)
	}
	return err
}

func uploadTemplate(w http.ResponseWriter, r *http.Request, in *uploadInput) error {
	template, err := workspaceOf(r.Context()).AddTemplate(r.Context(), in.Name, in.Shared, control.TemplateSource{Archive: io.NopCloser(r.Body)})
	return created(w, template, err)
}

// pullTemplate answers with the template or, to a caller that asks for events, with the progress first.
func pullTemplate(w http.ResponseWriter, r *http.Request, in *struct{ Body pullRequest }) error {
	pull := func(progress func(sandbox.Progress)) (sandbox.Template, error) {
		return workspaceOf(r.Context()).AddTemplate(r.Context(), in.Body.Name, in.Body.Shared, control.TemplateSource{Image: in.Body.Image, Credentials: in.Body.Credentials, Progress: progress})
	}
	if in.Body.Image == "" {
		return sandbox.Invalid("image", "is required; to upload an archive, PUT it to /v1/templates/NAME")
	}
	if !accepts(r, eventStream) {
		template, err := pull(nil)
		return created(w, template, err)
	}
	return sendEvents(r.Context(), w, func(e *events) error {
		template, err := pull(func(p sandbox.Progress) { e.send("progress", p) })
		if err == nil {
			e.send("template", template)
		}
		return err
	})
}
