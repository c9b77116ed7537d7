package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

type templateInput struct {
	Ref string `path:"ref" doc:"The template's name or ID."`
}

func (a *api) addTemplateRoutes() {
	list := func(ctx context.Context) ([]sandbox.Template, error) {
		return a.Service.Templates(ctx, workspaceOf(ctx))
	}
	route(a, "list-templates", "GET /v1/templates", http.StatusOK, paged(list, func(t sandbox.Template) string { return t.Name + "+" + t.Workspace }))
	route(a, "get-template", "GET /v1/templates/{ref}", http.StatusOK, a.getTemplate)
	route(a, "remove-template", "DELETE /v1/templates/{ref}", http.StatusNoContent, func(ctx context.Context, in *templateInput) (*struct{}, error) {
		found, err := a.getTemplate(ctx, in)
		if err == nil {
			_, err = ownerFor(ctx, found.Body.Workspace == "")
		}
		if err != nil {
			return nil, err
		}
		return nil, a.Service.RemoveTemplate(ctx, found.Body)
	})
	a.handle("POST /v1/templates", a.pullTemplate)
	a.handle("PUT /v1/templates/{name}", a.uploadTemplate)
}

func (a *api) getTemplate(ctx context.Context, in *templateInput) (*answer[sandbox.Template], error) {
	all, err := a.Service.Templates(ctx, workspaceOf(ctx))
	if err != nil {
		return nil, err
	}
	found, err := sandbox.FindTemplate(all, workspaceOf(ctx), in.Ref)
	if err != nil {
		return nil, sandbox.Errorf(sandbox.CodeNoRoute, "%v", err)
	}
	return &answer[sandbox.Template]{found}, nil
}

// ownerFor returns the workspace of a template that the caller may manage, which is none for a shared one.
func ownerFor(ctx context.Context, shared bool) (string, error) {
	switch key := callOf(ctx).key; {
	case !shared:
		return key.Workspace, nil
	case !key.Operator:
		return "", sandbox.Errorf(sandbox.CodeForbidden, "only an operator's API key manages shared templates")
	}
	return "", nil
}

func (a *api) addTemplate(ctx context.Context, name string, shared bool, source control.TemplateSource) (sandbox.Template, error) {
	owner, err := ownerFor(ctx, shared)
	if err != nil {
		return sandbox.Template{}, err
	}
	return a.Service.AddTemplate(ctx, owner, name, source)
}

func created(w http.ResponseWriter, template sandbox.Template, err error) error {
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		writeJSON(w, template)
	}
	return err
}

func (a *api) uploadTemplate(w http.ResponseWriter, r *http.Request) error {
	text := r.URL.Query().Get("shared")
	shared, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		return sandbox.Invalid("shared", "must be true or false, not %.40q", text)
	}
	template, err := a.addTemplate(r.Context(), r.PathValue("name"), shared, control.TemplateSource{Archive: io.NopCloser(r.Body)})
	return created(w, template, err)
}

// pullTemplate answers with the template or, to a caller that asks for events, with the progress first.
func (a *api) pullTemplate(w http.ResponseWriter, r *http.Request) error {
	var in struct {
		Name, Image string
		Shared      bool
	}
	body, err := readBody(w, r)
	if err != nil {
		return err
	}
	if err := decodeStrictly(body, &in); err != nil {
		return sandbox.Errorf(sandbox.CodeInvalid, "%v", err)
	}
	if in.Image == "" {
		return sandbox.Invalid("image", "is required; to upload an archive, PUT it to /v1/templates/NAME")
	}
	if !strings.Contains(r.Header.Get("Accept"), "text/event-stream") {
		template, err := a.addTemplate(r.Context(), in.Name, in.Shared, control.TemplateSource{Image: in.Image})
		return created(w, template, err)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(event string, value any) {
		data, _ := json.Marshal(value) // All of them are plain structs.
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data)
		_ = http.NewResponseController(w).Flush()
	}
	template, err := a.addTemplate(r.Context(), in.Name, in.Shared, control.TemplateSource{Image: in.Image, Progress: func(p sandbox.Progress) { send("progress", p) }})
	if err != nil {
		send("error", a.problem(r.Context(), err))
	} else {
		send("template", template)
	}
	return nil
}
