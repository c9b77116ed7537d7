package sparsetar

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"testing"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestFileThatGainsLinksIsPackedWhole(t *testing.T) {
	from, links, to, content := t.TempDir(), t.TempDir(), t.TempDir(), bytes.Repeat([]byte("page"), 1<<20)
	image := filepath.Join(from, "image")
	var file bytes.Buffer
	err := cmp.Or(os.WriteFile(image, content, 0o600), Compress(&file, func(archive io.Writer) error {
		return Add(t.Context(), writerFunc(func(data []byte) (int, error) {
			n, err := archive.Write(data)
			return n, cmp.Or(err, os.Link(image, filepath.Join(links, rand.Text())))
		}), from, "folder", ".")
	}), Extract(t.Context(), &file, to))
	if got, _ := os.ReadFile(filepath.Join(to, "folder/image")); err != nil || !bytes.Equal(got, content) {
		t.Errorf("got %d of %d bytes, and %v", len(got), len(content), err)
	}
	if Add(t.Context(), io.Discard, from, "folder", "missing") == nil {
		t.Error("a file that is missing went unnoticed")
	}
}
