package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

type fileInput struct {
	ID   string `path:"id" doc:"The sandbox's ID or name."`
	Path string `query:"path" required:"true" doc:"Any bytes, percent-encoded. A relative path starts at /."`
}

type writeInput struct {
	ID   string `path:"id" doc:"The sandbox's ID or name."`
	Path string `query:"path" required:"true"`
	Mode string `query:"mode" doc:"Octal, such as 0755. Without it an existing file keeps its mode, and a new one gets 0644."`
}

type treeInput struct {
	ID        string `path:"id" doc:"The sandbox's ID or name."`
	Path      string `query:"path" required:"true"`
	Recursive bool   `query:"recursive"`
}

type folderInput struct {
	ID     string `path:"id" doc:"The sandbox's ID or name."`
	Path   string `query:"path" default:"/"`
	Cursor string `query:"cursor"`
	Limit  int    `query:"limit" default:"10000" minimum:"1" maximum:"10000"`
}

type makeFolderInput struct {
	ID   string `path:"id" doc:"The sandbox's ID or name."`
	Path string `query:"path" doc:"Give it here or in the body."`
	Body struct {
		Path string `json:"path,omitempty"`
	}
}

type moveRequest struct {
	From       string `json:"from"`
	To         string `json:"to" doc:"The new path itself, not the folder to move into."`
	Overwrite  bool   `json:"overwrite,omitempty" doc:"Replace a file or an empty folder."`
	FromBase64 string `json:"from_base64,omitempty" doc:"The bytes of from, if they are not UTF-8. It wins over from."`
	ToBase64   string `json:"to_base64,omitempty" doc:"The same for to."`
}

func (a *api) addFileRoutes() {
	const path = sandboxPath + "/fs"
	op := func(id, pattern, summary string) operation {
		return operation{id: id, pattern: pattern, summary: summary, tag: "Files", access: keysAndTokens}
	}
	read := op("read-file", "GET "+path, "Download a file")
	read.answers = map[string]any{"application/octet-stream": nil}
	stream(a, read, a.readFile)

	write := op("write-file", "PUT "+path, "Upload a file: it makes missing folders, replaces the file in one step, and syncs it")
	write.upload, write.answers = "The file's bytes.", map[string]any{"application/json": sandbox.WrittenFile{}}
	stream(a, write, a.writeFile)

	remove := op("remove-file", "DELETE "+path, "Delete a file, a link or a folder")
	remove.status = http.StatusNoContent
	route(a, remove, func(ctx context.Context, in *treeInput) (*struct{}, error) {
		if err := sandbox.CheckPath("path", in.Path); err != nil {
			return nil, err
		}
		return nil, a.callAgent(ctx, in.ID, http.MethodDelete, fileTarget("/fs", in.Path, "recursive", in.Recursive), nil, ignoreAnswer)
	})
	route(a, op("stat-file", "GET "+path+"/stat", "Describe a file or a folder"), func(ctx context.Context, in *fileInput) (*answer[sandbox.FileEntry], error) {
		return askAboutFile[sandbox.FileEntry](ctx, a, in.ID, http.MethodGet, "/fs/stat", in.Path)
	})
	route(a, op("list-folder", "GET "+path+"/dir", "List a folder"), func(ctx context.Context, in *folderInput) (*answer[sandbox.Folder], error) {
		folder, err := askAboutFile[sandbox.Folder](ctx, a, in.ID, http.MethodGet, "/fs/dir", in.Path, "cursor", in.Cursor, "limit", in.Limit)
		if err == nil {
			warnOfInexactNames(ctx, folder.Body)
		}
		return folder, err
	})
	route(a, op("make-folder", "POST "+path+"/dir", "Make a folder and its parents, and list it"), func(ctx context.Context, in *makeFolderInput) (*answer[sandbox.Folder], error) {
		if in.Path != "" && in.Body.Path != "" && in.Path != in.Body.Path {
			return nil, sandbox.Invalid("path", "differs between the query and the body")
		}
		return askAboutFile[sandbox.Folder](ctx, a, in.ID, http.MethodPost, "/fs/dir", cmp.Or(in.Path, in.Body.Path), "limit", sandbox.MaxList)
	})
	route(a, op("move-file", "POST "+path+"/move", "Move a file or a folder, making missing folders"), func(ctx context.Context, in *withBody[moveRequest]) (*answer[sandbox.FileEntry], error) {
		from, fromErr := exactPath("from", in.Body.From, in.Body.FromBase64)
		to, toErr := exactPath("to", in.Body.To, in.Body.ToBase64)
		if err := cmp.Or(fromErr, toErr); err != nil {
			return nil, err
		}
		return askAboutFile[sandbox.FileEntry](ctx, a, in.ID, http.MethodPost, "/fs/move", from, "to", to, "overwrite", in.Body.Overwrite)
	})

	watch := op("watch-folder", "GET "+path+"/watch", "Stream the changes in a folder")
	watch.answers, watch.events = map[string]any{eventStream: nil}, map[string]any{"ready": sandbox.FileChange{}, "change": sandbox.FileChange{}}
	watch.details = "The first event is ready. Each later one is change, with {type, path, is_dir}, where type is create, write, remove, chmod or overflow."
	stream(a, watch, a.watch)
}

// exactPath checks a path that a body gives as text or in base64.
func exactPath(field, text, encoded string) (string, error) {
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return "", sandbox.Invalid(field+"_base64", "is not base64")
	}
	path := cmp.Or(string(raw), text)
	return path, sandbox.CheckPath(field, path)
}

// fileTarget returns the agent's route for a path. more alternates the names and values of other parameters.
func fileTarget(route, path string, more ...any) string {
	query := url.Values{"path": {path}}
	for ; len(more) > 0; more = more[2:] {
		query.Set(more[0].(string), fmt.Sprint(more[1]))
	}
	return route + "?" + query.Encode()
}

func askAboutFile[T any](ctx context.Context, a *api, ref, method, route, path string, more ...any) (*answer[T], error) {
	if err := sandbox.CheckPath("path", path); err != nil {
		return nil, err
	}
	return askAgent[T](ctx, a, ref, method, fileTarget(route, path, more...), nil)
}

func (a *api) readFile(w http.ResponseWriter, r *http.Request, in *fileInput) error {
	if err := sandbox.CheckPath("path", in.Path); err != nil {
		return err
	}
	return a.callAgent(r.Context(), in.ID, http.MethodGet, fileTarget("/fs", in.Path), nil, func(content io.ReadCloser) error {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if _, err := io.Copy(w, content); err != nil {
			panic(http.ErrAbortHandler) // A cut file must not look whole.
		}
		return nil
	})
}

func (a *api) writeFile(w http.ResponseWriter, r *http.Request, in *writeInput) error {
	if _, err := strconv.ParseUint(in.Mode, 8, 9); err != nil && in.Mode != "" {
		return sandbox.Invalid("mode", "must be octal permissions such as 0644, not %.40q", in.Mode)
	}
	if err := sandbox.CheckPath("path", in.Path); err != nil {
		return err
	}
	written, err := askAgent[sandbox.WrittenFile](r.Context(), a, in.ID, http.MethodPut, fileTarget("/fs", in.Path, "mode", in.Mode), io.NopCloser(r.Body))
	if err == nil {
		writeJSON(w, written.Body)
	}
	return err
}

func (a *api) watch(w http.ResponseWriter, r *http.Request, in *treeInput) error {
	if err := sandbox.CheckPath("path", in.Path); err != nil {
		return err
	}
	ctx, cancel := a.whileAuthorized(r)
	defer cancel()
	guest, err := a.openStream(ctx, in.ID, fileTarget("watch", in.Path, "recursive", in.Recursive))
	if err != nil {
		return err
	}
	return a.sendEvents(ctx, w, func(e *events) error {
		var root string
		for change := range messages[sandbox.FileChange](guest) {
			if change.Type == "ready" {
				root = change.Path
				e.send("ready", change)
			} else if e.send("change", change); change.Type == "remove" && change.Path == root {
				return nil
			}
		}
		return sandbox.Errorf(sandbox.CodeInterrupted, "the watch has ended, because the sandbox's machine or its host daemon has gone")
	})
}
