package api

import (
	"context"
	"net/http"
	"slices"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

type releasesView struct {
	Releases []sandbox.Release `json:"releases" doc:"The live one is first."`
}

type releaseInput struct {
	ID   string `path:"id" doc:"The sandbox's ID or name."`
	Path string `query:"path" default:"/app" doc:"The folder that the archive's entries are relative to."`
}

func addRolloutRoutes(a *api) {
	const tag = "Deploys"
	stream(a, operation{
		id: "upload-release", pattern: "PUT " + sandboxPath + "/upload", tag: tag, summary: "Upload the files of the next release, beside the running one",
		upload:  "A tar archive of the files to add or replace. An empty entry named .wh.NAME removes NAME.",
		details: "It replaces an upload that has not been deployed. To build it, run a command with its ID as upload.",
		answers: map[string]any{"application/json": sandbox.Upload{}},
	}, func(w http.ResponseWriter, r *http.Request, in *releaseInput) error {
		upload, err := guestOf(r.Context(), in.ID).UploadRelease(r.Context(), in.Path, r.Body)
		if err == nil {
			writeJSON(w, upload)
		}
		return err
	})
	route(a, operation{
		id: "deploy", pattern: "POST " + sandboxPath + "/deploy", tag: tag, summary: "Switch a service to a new release, while its requests are held",
		details: "If the release does not get ready, the old one serves on, and the answer is RELEASE_NOT_READY.",
	}, func(ctx context.Context, in *withBody[sandbox.Deploy]) (*answer[releasesView], error) {
		return releasesAfter(ctx, in.ID, sandboxOf(ctx, in.ID).Deploy(ctx, in.Body))
	})
	route(a, operation{id: "rollback", pattern: "POST " + sandboxPath + "/rollback", tag: tag, creates: never, summary: "Undo the latest deploy"},
		func(ctx context.Context, in *withBody[hostapi.Rollback]) (*answer[releasesView], error) {
			return releasesAfter(ctx, in.ID, sandboxOf(ctx, in.ID).Rollback(ctx, in.Body))
		})
	route(a, operation{id: "list-releases", pattern: "GET " + sandboxPath + "/releases", tag: tag, summary: "List the latest releases"},
		func(ctx context.Context, in *byID) (*answer[releasesView], error) {
			return releasesAfter(ctx, in.ID, nil)
		})
	route(a, operation{
		id: "upgrade-sandbox", pattern: "POST " + sandboxPath + "/upgrade", tag: tag, summary: "Change the template or the size, and keep the ID, the settings and the volumes",
		details: "The sandbox boots again, while its requests are held. If it does not get ready, it is as it was, and the answer is RELEASE_NOT_READY.",
	}, func(ctx context.Context, in *withBody[sandbox.Upgrade]) (*answer[sandboxView], error) {
		return answerWithSandbox(ctx)(sandboxOf(ctx, in.ID).Upgrade(ctx, in.Body))
	})
}

// releasesAfter answers with the releases, unless the call before has failed.
func releasesAfter(ctx context.Context, ref string, err error) (*answer[releasesView], error) {
	if err != nil {
		return nil, err
	}
	seen, err := sandboxOf(ctx, ref).Inspect(ctx)
	view := releasesView{append([]sandbox.Release{}, seen.Releases...)}
	slices.Reverse(view.Releases)
	return &answer[releasesView]{view}, err
}
