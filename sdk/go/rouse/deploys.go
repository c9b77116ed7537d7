package rouse

import (
	"context"
	"io"
	"net/http"
)

// UploadRelease puts a tar archive of changed files beside the running release, for Deploy. Its entries are relative to folder,
// and an empty one named .wh.NAME removes NAME. To build it, run a command with the ID as Exec.Upload.
func (s *Sandbox) UploadRelease(ctx context.Context, folder string, archive io.Reader) (Upload, error) {
	return put[Upload](ctx, s, "/upload", params("path", folder), archive)
}

// Deploy switches a service to a new release while its requests are held, and returns the releases, with the live one first.
// If the release does not get ready, the old one serves on and the error's Code is RELEASE_NOT_READY.
func (s *Sandbox) Deploy(ctx context.Context, deploy Deploy) ([]Release, error) {
	answer, err := ask[Releases](ctx, s.client, call{method: http.MethodPost, path: s.path("/deploy"), json: deploy, harmless: deploy.Upload != ""})
	return answer.Releases, err
}

// Rollback undoes the latest deploy, and returns the releases that remain.
func (s *Sandbox) Rollback(ctx context.Context, rollback Rollback) ([]Release, error) {
	answer, err := ask[Releases](ctx, s.client, call{method: http.MethodPost, path: s.path("/rollback"), json: rollback})
	return answer.Releases, err
}

// Releases returns the latest releases, with the live one first. It wakes nothing.
func (s *Sandbox) Releases(ctx context.Context) ([]Release, error) {
	answer, err := ask[Releases](ctx, s.client, call{method: http.MethodGet, path: s.path("/releases")})
	return answer.Releases, err
}

// Upgrade changes the sandbox's template or size, and keeps its ID, its settings and its volumes. A failure leaves it as it was.
func (s *Sandbox) Upgrade(ctx context.Context, upgrade Upgrade) (SandboxInfo, error) {
	return s.act(ctx, "/upgrade", upgrade)
}
