package rouse

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"unicode/utf8"
)

// Open streams a file's bytes.
func (s *Sandbox) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	resp, err := s.client.send(ctx, call{method: http.MethodGet, path: s.path("/fs"), query: params("user", s.user, "path", path)})
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// ReadFile returns a file's bytes.
func (s *Sandbox) ReadFile(ctx context.Context, path string) ([]byte, error) {
	file, err := s.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, disconnected(err)
	}
	return data, nil
}

// WriteFile is Upload for bytes in memory.
func (s *Sandbox) WriteFile(ctx context.Context, path string, data []byte, mode fs.FileMode) error {
	return s.Upload(ctx, path, bytes.NewReader(data), mode)
}

// Upload replaces a file in one step, and makes its folders. A mode of 0 keeps an existing file's mode, and gives a new
// file 0644. A failed upload is tried again only if content is an io.ReaderAt and an io.Seeker, as a regular file is.
func (s *Sandbox) Upload(ctx context.Context, path string, content io.Reader, mode fs.FileMode) error {
	query := params("user", s.user, "path", path)
	if mode != 0 {
		query.Set("mode", fmt.Sprintf("%04o", mode.Perm()))
	}
	_, err := put[WrittenFile](ctx, s, "/fs", query, content)
	return err
}

// put sends content as the body of a PUT.
func put[T any](ctx context.Context, s *Sandbox, route string, query url.Values, content io.Reader) (answer T, _ error) {
	r := call{method: http.MethodPut, path: s.path(route), query: query, harmless: true, once: true}
	r.upload = func() io.Reader { return io.NopCloser(content) }
	if file, ok := content.(interface {
		io.ReaderAt
		io.Seeker
	}); ok {
		// Each try has its own reader, because the transport may still be reading the last one.
		if start, err := file.Seek(0, io.SeekCurrent); err == nil {
			r.upload, r.once = func() io.Reader { return io.NewSectionReader(file, start, math.MaxInt64-start) }, false
		}
	}
	if r.once {
		// The upload cannot be repeated, so this call first waits out any wake and renews the token.
		if _, err := s.Stat(ctx, "/"); err != nil {
			return answer, err
		}
	}
	return ask[T](ctx, s.client, r)
}

// Pack streams a folder as a tar archive.
func (s *Sandbox) Pack(ctx context.Context, folder string) (io.ReadCloser, error) {
	resp, err := s.client.send(ctx, call{method: http.MethodGet, path: s.path("/fs/archive"), query: params("user", s.user, "path", folder)})
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// Unpack writes the entries of a tar archive into a folder. It replaces files and merges folders, and is tried again as Upload is.
func (s *Sandbox) Unpack(ctx context.Context, folder string, archive io.Reader) (Unpacked, error) {
	return put[Unpacked](ctx, s, "/fs/archive", params("user", s.user, "path", folder), archive)
}

// Stat describes a file, or what a link points to.
func (s *Sandbox) Stat(ctx context.Context, path string) (FileEntry, error) {
	return exactEntry(ask[FileEntry](ctx, s.client, call{method: http.MethodGet, path: s.path("/fs/stat"), query: params("user", s.user, "path", path)}))
}

// ReadDir yields a folder's entries by name. It does not follow links.
func (s *Sandbox) ReadDir(ctx context.Context, path string) iter.Seq2[FileEntry, error] {
	return func(yield func(FileEntry, error) bool) {
		for entry, err := range pages[FileEntry](ctx, s.client, s.path("/fs/dir"), params("user", s.user, "path", path)) {
			if !yield(exactEntry(entry, err)) {
				return
			}
		}
	}
}

// MakeDir makes a folder and its parents.
func (s *Sandbox) MakeDir(ctx context.Context, path string) error {
	return s.client.tell(ctx, call{method: http.MethodPost, path: s.path("/fs/dir"), query: params("user", s.user, "path", path), harmless: true})
}

// Move renames a file or a folder.
func (s *Sandbox) Move(ctx context.Context, request MoveRequest) (FileEntry, error) {
	if !utf8.ValidString(request.From) || !utf8.ValidString(request.To) {
		request.FromBase64, request.ToBase64 = base64.StdEncoding.EncodeToString([]byte(request.From)), base64.StdEncoding.EncodeToString([]byte(request.To))
	}
	return exactEntry(ask[FileEntry](ctx, s.client, call{method: http.MethodPost, path: s.path("/fs/move"), query: params("user", s.user), json: request}))
}

// Remove deletes a file or a folder, which must be empty unless recursive is set.
func (s *Sandbox) Remove(ctx context.Context, path string, recursive bool) error {
	return s.client.tell(ctx, call{method: http.MethodDelete, path: s.path("/fs"), query: params("user", s.user, "path", path, "recursive", strconv.FormatBool(recursive))})
}

// Watch returns once it is watching a folder. The changes end with ctx, with the loop over them, or with the folder.
func (s *Sandbox) Watch(ctx context.Context, path string, recursive bool) (iter.Seq2[FileChange, error], error) {
	messages, err := s.client.open(ctx, call{method: http.MethodGet, path: s.path("/fs/watch"), query: params("user", s.user, "path", path, "recursive", strconv.FormatBool(recursive))})
	if err != nil {
		return nil, err
	}
	// The response's headers are sent with the event ready, so the watch has begun.
	return func(yield func(FileChange, error) bool) {
		for change, err := range decoded[FileChange](messages) {
			change.Path = exact(change.Path, change.PathBase64)
			if errors.Is(err, context.Canceled) || change.Type != "ready" && !yield(change, err) {
				return
			}
		}
	}, nil
}

// exact returns a name's own bytes. A name that is not UTF-8 comes in base64, in a field of its own.
func exact(name, encoded string) string {
	raw, _ := base64.StdEncoding.DecodeString(encoded) // If it is damaged, so is the name.
	return cmp.Or(string(raw), name)
}

func exactEntry(entry FileEntry, err error) (FileEntry, error) {
	entry.Name, entry.Link = exact(entry.Name, entry.NameBase64), exact(entry.Link, entry.LinkBase64)
	return entry, err
}
