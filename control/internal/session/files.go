package session

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// FileOptions change a Guest's file calls.
type FileOptions struct {
	// Privileged gives the calls root's permissions. The user still owns what they create. Any caller could act as root anyway.
	Privileged bool
	// Details has ListFolder give each entry's attributes, and a watch each change's cause.
	Details bool
	// Attributes are the extended attributes that WriteFile gives its file.
	Attributes map[string]string
}

// With returns the guest with options for its file calls. The calls are refused if the agent would not give every detail of an entry.
func (g Guest) With(options FileOptions) Guest {
	g.files = options
	return g.needing(sandbox.FeatureFileDetails)
}

// fileTarget returns the agent's route for a path. more alternates the names and values of other parameters.
func (g Guest) fileTarget(route, path string, more ...any) string {
	query := url.Values{"path": {path}, "user": {g.user}}
	if g.files.Privileged {
		query.Set("privileged", "true")
	}
	if g.files.Details {
		query.Set("details", "true")
	}
	for name, value := range g.files.Attributes {
		query.Add("attribute", name+"="+value)
	}
	for ; len(more) > 0; more = more[2:] {
		query.Set(more[0].(string), fmt.Sprint(more[1]))
	}
	return route + "?" + query.Encode()
}

func askAboutFile[T any](ctx context.Context, g Guest, method, route, path string, body io.Reader, more ...any) (out T, _ error) {
	if err := sandbox.CheckPath("path", path); err != nil {
		return out, err
	}
	return askAgent[T](ctx, g, method, g.fileTarget(route, path, more...), body)
}

// ReadFile passes a file's content to read.
func (g Guest) ReadFile(ctx context.Context, path string, read func(io.Reader) error) error {
	if err := sandbox.CheckPath("path", path); err != nil {
		return err
	}
	return g.callAgent(ctx, http.MethodGet, g.fileTarget("/fs", path), nil, func(content io.ReadCloser) error { return read(content) })
}

// WriteFile replaces a file in one step, and makes its folders. mode is octal permissions, or empty to keep the file's.
func (g Guest) WriteFile(ctx context.Context, path, mode string, content io.Reader) (sandbox.WrittenFile, error) {
	if _, err := strconv.ParseUint(mode, 8, 9); err != nil && mode != "" {
		return sandbox.WrittenFile{}, sandbox.Invalid("mode", "must be octal permissions such as 0644, not %.40q", mode)
	}
	return askAboutFile[sandbox.WrittenFile](ctx, g, http.MethodPut, "/fs", path, io.NopCloser(content), "mode", mode)
}

// Pack passes a folder's files to read, as a tar archive.
func (g Guest) Pack(ctx context.Context, path string, read func(io.Reader) error) error {
	if err := sandbox.CheckPath("path", path); err != nil {
		return err
	}
	return g.needing(sandbox.FeatureDeploys).callAgent(ctx, http.MethodGet, g.fileTarget("/fs/archive", path), nil, func(archive io.ReadCloser) error { return read(archive) })
}

// Unpack writes the entries of a tar archive into a folder.
func (g Guest) Unpack(ctx context.Context, path string, archive io.Reader) (sandbox.Unpacked, error) {
	return askAboutFile[sandbox.Unpacked](ctx, g.needing(sandbox.FeatureDeploys), http.MethodPut, "/fs/archive", path, io.NopCloser(archive))
}

// UploadRelease stores the files of a deploy beside the running release. The archive's entries are relative to path.
func (g Guest) UploadRelease(ctx context.Context, path string, archive io.Reader) (sandbox.Upload, error) {
	return askAboutFile[sandbox.Upload](ctx, g.needing(sandbox.FeatureDeploys), http.MethodPut, "/fs/release", path, io.NopCloser(archive))
}

// Remove deletes a file, a link or a folder.
func (g Guest) Remove(ctx context.Context, path string, recursive bool) error {
	if err := sandbox.CheckPath("path", path); err != nil {
		return err
	}
	return g.callAgent(ctx, http.MethodDelete, g.fileTarget("/fs", path, "recursive", recursive), nil, ignoreAnswer)
}

// Stat describes a file or a folder.
func (g Guest) Stat(ctx context.Context, path string) (sandbox.FileEntry, error) {
	return askAboutFile[sandbox.FileEntry](ctx, g, http.MethodGet, "/fs/stat", path, nil)
}

// ListFolder returns a page of a folder's entries.
func (g Guest) ListFolder(ctx context.Context, path, cursor string, limit int) (sandbox.Folder, error) {
	folder, err := askAboutFile[sandbox.Folder](ctx, g, http.MethodGet, "/fs/dir", path, nil, "cursor", cursor, "limit", limit)
	if slices.ContainsFunc(folder.Entries, func(e sandbox.FileEntry) bool { return e.NameBase64 == "" && sandbox.ExactName(e.Name) != "" }) {
		g.session.warn("names that are not UTF-8 are not given exactly, because the sandbox's agent is from an earlier release; restart the sandbox")
	}
	return folder, err
}

// MakeFolder makes a folder and its parents, and lists it.
func (g Guest) MakeFolder(ctx context.Context, path string) (sandbox.Folder, error) {
	return askAboutFile[sandbox.Folder](ctx, g, http.MethodPost, "/fs/dir", path, nil, "limit", sandbox.MaxList)
}

// Move moves a file or a folder, and makes missing folders.
func (g Guest) Move(ctx context.Context, from, to string, overwrite bool) (sandbox.FileEntry, error) {
	if err := cmp.Or(sandbox.CheckPath("from", from), sandbox.CheckPath("to", to)); err != nil {
		return sandbox.FileEntry{}, err
	}
	return askAboutFile[sandbox.FileEntry](ctx, g, http.MethodPost, "/fs/move", from, nil, "to", to, "overwrite", overwrite)
}

// Watch passes on the changes in a folder, starting with a change of the type ready. It returns nil only
// when the folder itself is removed.
func (g Guest) Watch(ctx context.Context, path string, recursive bool, send func(sandbox.FileChange)) error {
	if err := sandbox.CheckPath("path", path); err != nil {
		return err
	}
	conn, err := g.openStream(ctx, g.fileTarget("watch", path, "recursive", recursive))
	if err != nil {
		return err
	}
	defer conn.Close()
	var root string
	for change := range messages[sandbox.FileChange](conn) {
		if send(change); change.Type == "ready" {
			root = change.Path
		} else if change.Type == "remove" && change.Path == root {
			return nil
		}
	}
	return sandbox.Errorf(sandbox.CodeInterrupted, "the watch has ended, because the sandbox's machine or its host daemon has gone")
}
