package api

import (
	"io"
	"net/http"
)

type importInput struct {
	Name string `query:"name" doc:"Default: the name in the export."`
}

func addExportRoutes(a *api) {
	const tag = "Snapshots and forks"
	stream(a, operation{
		id: "export-sandbox", pattern: "GET " + sandboxPath + "/export", tag: tag, answers: map[string]any{"application/zstd": nil},
		summary: "Download a sandbox with its disk, memory, template and settings, and leave it in its state",
	}, func(w http.ResponseWriter, r *http.Request, in *byID) error {
		export, err := sandboxOf(r.Context(), in.ID).Export(r.Context())
		if err != nil {
			return err
		}
		defer export.Close()
		w.Header().Set("Content-Type", "application/zstd")
		if _, err := io.Copy(w, export); err != nil {
			panic(http.ErrAbortHandler) // A cut answer must not look whole.
		}
		return nil
	})
	stream(a, operation{
		id: "import-sandbox", pattern: "POST /v1/imports", tag: tag, status: http.StatusCreated, access: operators,
		summary: "Make a running sandbox from an export, in the key's workspace", upload: "An export that you trust.", answers: map[string]any{"application/json": sandboxView{}},
	}, func(w http.ResponseWriter, r *http.Request, in *importInput) error {
		ctx := r.Context()
		workspace, err := callOf(ctx).session.Workspace()
		if err != nil {
			return err
		}
		record, err := operatorOf(ctx).Import(ctx, workspace.Name(), in.Name, r.Body)
		if err != nil {
			return err
		}
		return created(w, viewSandbox(ctx, record), nil)
	})
}
