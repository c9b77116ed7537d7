package agent

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/durable"
)

func answerWithEntry(w http.ResponseWriter, path string) error {
	entry, err := newDescriber().describe(path, true)
	if err != nil {
		return fileError(path, err)
	}
	entry.Path, entry.Attributes = path, attributesOf(path)
	return json.NewEncoder(w).Encode(entry)
}

func statFile(w http.ResponseWriter, r *http.Request) error { return answerWithEntry(w, pathOf(r)) }

func listFolder(w http.ResponseWriter, r *http.Request) error {
	folder := sandbox.Folder{Path: pathOf(r), PathBase64: sandbox.ExactName(pathOf(r)), Entries: []sandbox.FileEntry{}}
	limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
	// A name need not be UTF-8, so a cursor is its escaped form.
	after, _ := url.QueryUnescape(r.URL.Query().Get("cursor"))
	entries, err := os.ReadDir(folder.Path)
	if err != nil {
		return fileError(folder.Path, err)
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() <= after })
	if limit = max(limit, 1); len(entries) > limit {
		entries, folder.NextCursor = entries[:limit], new(url.QueryEscape(entries[limit-1].Name()))
	}
	describer, withAttributes := newDescriber(), r.URL.Query().Get("details") == "true"
	for _, found := range entries {
		path := filepath.Join(folder.Path, found.Name())
		// A link is not followed here, so that a walk of the tree ends.
		if entry, err := describer.describe(path, false); err == nil {
			if withAttributes {
				entry.Attributes = attributesOf(path)
			}
			folder.Entries = append(folder.Entries, entry)
		}
	}
	return json.NewEncoder(w).Encode(folder)
}

func makeFolder(w http.ResponseWriter, r *http.Request) error {
	path := pathOf(r)
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return fileError(path, syscall.EEXIST)
	}
	if err := durable.MkdirAll(path, 0o755); err != nil {
		return fileError(path, err)
	}
	return listFolder(w, r)
}

func moveFile(w http.ResponseWriter, r *http.Request) error {
	from, to := pathOf(r), pathIn(r, "to")
	if _, err := os.Lstat(from); err != nil {
		return fileError(from, err)
	}
	if _, err := os.Lstat(to); err == nil && from != to && r.URL.Query().Get("overwrite") != "true" {
		return sandbox.Errorf(sandbox.CodeFileExists, "%q exists; set overwrite to replace it", to)
	}
	err := durable.MkdirAll(filepath.Dir(to), 0o755)
	if err == nil {
		err = syscall.Rename(from, to)
	}
	if err == nil {
		err = errors.Join(durable.Sync(filepath.Dir(from)), durable.Sync(filepath.Dir(to)))
	}
	if err != nil {
		return fileError(to, err)
	}
	return answerWithEntry(w, to)
}

func removeFile(_ http.ResponseWriter, r *http.Request) error {
	path := pathOf(r)
	if path == "/" {
		return sandbox.Invalid("path", "cannot be the root folder")
	}
	err := os.Remove(path)
	if errors.Is(err, syscall.ENOTEMPTY) {
		if r.URL.Query().Get("recursive") != "true" {
			return sandbox.Errorf(sandbox.CodeFileExists, "%q is a folder that is not empty; set recursive=true to delete all that it holds", path)
		}
		err = os.RemoveAll(path)
	}
	if err == nil {
		err = durable.Sync(filepath.Dir(path))
	}
	if err != nil {
		return fileError(path, err)
	}
	return nil
}
