package e2b

import (
	"cmp"
	"compress/gzip"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

func download(c *call) error {
	return c.files().ReadFile(c.ctx, inHome(c.r.URL.Query().Get("path")), func(content io.Reader) error {
		c.w.Header().Set("Content-Type", "application/octet-stream")
		if _, err := io.Copy(c.w, content); err != nil {
			panic(http.ErrAbortHandler) // A cut file must not look whole.
		}
		return nil
	})
}

// upload takes one file as the body, or several as the parts of a form.
func upload(c *call) (err error) {
	var body io.Reader = c.r.Body
	if encoding := c.r.Header.Get("Content-Encoding"); strings.EqualFold(encoding, "gzip") {
		if body, err = gzip.NewReader(body); err != nil {
			return sandbox.Invalid("the body", "is not in gzip's format")
		}
	} else if encoding != "" && !strings.EqualFold(encoding, "identity") {
		return sandbox.Invalid("Content-Encoding", "must be gzip or absent, not %.40q", encoding)
	}
	name, written := c.r.URL.Query().Get("path"), []object{}
	mediaType, parameters, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	if mediaType != "multipart/form-data" {
		view, err := writeFile(c, name, body)
		return c.answer(http.StatusOK, []object{view}, err)
	}
	for form := multipart.NewReader(body, parameters["boundary"]); len(written) <= sandbox.MaxList; {
		part, err := form.NextPart()
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a form that was cut.
			return c.answer(http.StatusOK, written, nil)
		} else if err != nil {
			return sandbox.Invalid("the body", "is not a whole form: %.200v", err)
		} else if part.FormName() != "file" {
			continue
		}
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition")) // Part.FileName would drop the folders.
		view, err := writeFile(c, cmp.Or(name, disposition["filename"]), part)
		if written = append(written, view); err != nil {
			return err
		}
	}
	return sandbox.Invalid("the body", "is limited to %d files", sandbox.MaxList)
}

func writeFile(c *call, name string, content io.Reader) (object, error) {
	if err := sandbox.CheckPath("path", name); err != nil {
		return nil, err
	}
	metadata, attributes := map[string]string{}, map[string]string{}
	for header := range c.r.Header {
		if key, ok := strings.CutPrefix(strings.ToLower(header), "x-metadata-"); ok {
			metadata[key], attributes[metadataAttribute+key] = c.r.Header.Get(header), c.r.Header.Get(header)
		}
	}
	written, err := c.filesWith(attributes).WriteFile(c.ctx, inHome(name), "", content)
	view := object{"name": path.Base(written.Path), "type": "file", "path": written.Path}
	if len(metadata) > 0 {
		view["metadata"] = metadata
	}
	return view, err
}
