package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"net/http"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

type fileInput struct {
	ID   string `path:"id" doc:"The sandbox's ID or name."`
	User string `query:"user" doc:"Act as this user or UID, with an optional :GROUP."`
	Path string `query:"path" required:"true" doc:"Any bytes, percent-encoded. A relative path starts at /."`
}

type writeInput struct {
	ID   string `path:"id" doc:"The sandbox's ID or name."`
	User string `query:"user" doc:"Act as this user or UID, with an optional :GROUP."`
	Path string `query:"path" required:"true"`
	Mode string `query:"mode" doc:"Octal, such as 0755. Without it an existing file keeps its mode, and a new one gets 0644."`
}

type treeInput struct {
	ID        string `path:"id" doc:"The sandbox's ID or name."`
	User      string `query:"user" doc:"Act as this user or UID, with an optional :GROUP."`
	Path      string `query:"path" required:"true"`
	Recursive bool   `query:"recursive"`
}

type folderInput struct {
	ID     string `path:"id" doc:"The sandbox's ID or name."`
	User   string `query:"user" doc:"Act as this user or UID, with an optional :GROUP."`
	Path   string `query:"path" default:"/"`
	Cursor string `query:"cursor"`
	Limit  int    `query:"limit" default:"10000" minimum:"1" maximum:"10000"`
}

type makeFolderInput struct {
	ID   string `path:"id" doc:"The sandbox's ID or name."`
	User string `query:"user" doc:"Act as this user or UID, with an optional :GROUP."`
	Path string `query:"path" doc:"Give it here or in the body."`
	Body struct {
		Path string `json:"path,omitempty"`
	}
}

type moveInput struct {
	ID   string `path:"id" doc:"The sandbox's ID or name."`
	User string `query:"user" doc:"Act as this user or UID, with an optional :GROUP."`
	Body moveRequest
}

type moveRequest struct {
	From       string `json:"from"`
	To         string `json:"to" doc:"The new path itself, not the folder to move into."`
	Overwrite  bool   `json:"overwrite,omitempty" doc:"Replace a file or an empty folder."`
	FromBase64 string `json:"from_base64,omitempty" doc:"The bytes of from, if they are not UTF-8. It wins over from."`
	ToBase64   string `json:"to_base64,omitempty" doc:"The same for to."`
}

func addFileRoutes(a *api) {
	const path = sandboxPath + "/fs"
	op := func(id, pattern, summary string) operation {
		return operation{id: id, pattern: pattern, summary: summary, tag: "Files", access: keysAndTokens}
	}
	read := op("read-file", "GET "+path, "Download a file")
	read.answers = map[string]any{"application/octet-stream": nil}
	stream(a, read, readFile)

	write := op("write-file", "PUT "+path, "Upload a file: it makes missing folders, replaces the file in one step, and syncs it")
	write.upload, write.answers = "The file's bytes.", map[string]any{"application/json": sandbox.WrittenFile{}}
	stream(a, write, writeFile)

	pack := op("pack-folder", "GET "+path+"/archive", "Download a folder as a tar archive")
	pack.answers = map[string]any{"application/x-tar": nil}
	stream(a, pack, func(w http.ResponseWriter, r *http.Request, in *fileInput) error {
		return guestOf(r.Context(), in.ID).As(in.User).Pack(r.Context(), in.Path, answerWithBytes(w, "application/x-tar"))
	})

	unpack := op("unpack-archive", "PUT "+path+"/archive", "Unpack a tar archive in a folder: it replaces files, merges folders, and syncs them")
	unpack.upload, unpack.answers = "A tar archive, not compressed. Its owners and times are not kept.", map[string]any{"application/json": sandbox.Unpacked{}}
	stream(a, unpack, func(w http.ResponseWriter, r *http.Request, in *fileInput) error {
		unpacked, err := guestOf(r.Context(), in.ID).As(in.User).Unpack(r.Context(), in.Path, r.Body)
		if err == nil {
			writeJSON(w, unpacked)
		}
		return err
	})

	remove := op("remove-file", "DELETE "+path, "Delete a file, a link or a folder")
	remove.status = http.StatusNoContent
	route(a, remove, func(ctx context.Context, in *treeInput) (*struct{}, error) {
		return nil, guestOf(ctx, in.ID).As(in.User).Remove(ctx, in.Path, in.Recursive)
	})
	route(a, op("stat-file", "GET "+path+"/stat", "Describe a file or a folder"), func(ctx context.Context, in *fileInput) (*answer[sandbox.FileEntry], error) {
		return answerWith(guestOf(ctx, in.ID).As(in.User).Stat(ctx, in.Path))
	})
	route(a, op("list-folder", "GET "+path+"/dir", "List a folder"), func(ctx context.Context, in *folderInput) (*answer[sandbox.Folder], error) {
		return answerWith(guestOf(ctx, in.ID).As(in.User).ListFolder(ctx, in.Path, in.Cursor, in.Limit))
	})
	route(a, op("make-folder", "POST "+path+"/dir", "Make a folder and its parents, and list it"), func(ctx context.Context, in *makeFolderInput) (*answer[sandbox.Folder], error) {
		if in.Path != "" && in.Body.Path != "" && in.Path != in.Body.Path {
			return nil, sandbox.Invalid("path", "differs between the query and the body")
		}
		return answerWith(guestOf(ctx, in.ID).As(in.User).MakeFolder(ctx, cmp.Or(in.Path, in.Body.Path)))
	})
	route(a, op("move-file", "POST "+path+"/move", "Move a file or a folder, making missing folders"), func(ctx context.Context, in *moveInput) (*answer[sandbox.FileEntry], error) {
		from, fromErr := exactPath("from", in.Body.From, in.Body.FromBase64)
		to, toErr := exactPath("to", in.Body.To, in.Body.ToBase64)
		if err := cmp.Or(fromErr, toErr); err != nil {
			return nil, err
		}
		return answerWith(guestOf(ctx, in.ID).As(in.User).Move(ctx, from, to, in.Body.Overwrite))
	})

	watch := op("watch-folder", "GET "+path+"/watch", "Stream the changes in a folder")
	watch.answers, watch.events = map[string]any{eventStream: nil}, map[string]any{"ready": sandbox.FileChange{}, "change": sandbox.FileChange{}}
	watch.details = "The first event is ready. Each later one is change, with {type, path, is_dir}, where type is create, write, remove, chmod or overflow. " + overWebSocket
	stream(a, watch, watchFolder)
}

// exactPath returns a path that a body gives as text or in base64.
func exactPath(field, text, encoded string) (string, error) {
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return "", sandbox.Invalid(field+"_base64", "is not base64")
	}
	return cmp.Or(string(raw), text), nil
}

func readFile(w http.ResponseWriter, r *http.Request, in *fileInput) error {
	return guestOf(r.Context(), in.ID).As(in.User).ReadFile(r.Context(), in.Path, answerWithBytes(w, "application/octet-stream"))
}

func answerWithBytes(w http.ResponseWriter, mediaType string) func(io.Reader) error {
	return func(content io.Reader) error {
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if _, err := io.Copy(w, content); err != nil {
			panic(http.ErrAbortHandler) // A cut file must not look whole.
		}
		return nil
	}
}

func writeFile(w http.ResponseWriter, r *http.Request, in *writeInput) error {
	written, err := guestOf(r.Context(), in.ID).As(in.User).WriteFile(r.Context(), in.Path, in.Mode, r.Body)
	if err == nil {
		writeJSON(w, written)
	}
	return err
}

func watchFolder(w http.ResponseWriter, r *http.Request, in *treeInput) error {
	return followEvents(w, r, func(ctx context.Context, e *events) error {
		return guestOf(ctx, in.ID).As(in.User).Watch(ctx, in.Path, in.Recursive, func(change sandbox.FileChange) {
			if change.Type == "ready" {
				e.send("ready", change)
			} else {
				e.send("change", change)
			}
		})
	})
}
