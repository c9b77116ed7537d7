package template

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// layerOf takes entries of the forms "dir/", "file=content", "link->target" and "link=>target".
func layerOf(entries ...string) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, entry := range entries {
		header := tar.Header{Mode: 0o755, Uid: os.Getuid(), Gid: os.Getgid()}
		content, ok := "", false
		if header.Name, header.Linkname, ok = strings.Cut(entry, "->"); ok {
			header.Typeflag = tar.TypeSymlink
		} else if header.Name, header.Linkname, ok = strings.Cut(entry, "=>"); ok {
			header.Typeflag = tar.TypeLink
		} else {
			header.Name, content, _ = strings.Cut(entry, "=")
			header.Size = int64(len(content))
		}
		_ = archive.WriteHeader(&header)
		_, _ = archive.Write([]byte(content))
	}
	_ = archive.Close()
	return data.Bytes()
}

// unpackAll returns the files of the root, and fails the test if the folder around it has changed.
func unpackAll(t *testing.T, layers ...[]byte) (string, error) {
	outside := t.TempDir()
	_ = os.Mkdir(filepath.Join(outside, "root"), 0o755)
	_ = os.WriteFile(filepath.Join(outside, "secret"), []byte("host"), 0o600)
	root, _ := os.OpenRoot(filepath.Join(outside, "root"))
	defer root.Close()
	u := unpacker{root: root}
	var err error
	for i := 0; i < len(layers) && err == nil; i++ {
		err = u.apply(bytes.NewReader(layers[i]))
	}
	entries, _ := os.ReadDir(outside)
	if secret, _ := os.ReadFile(filepath.Join(outside, "secret")); len(entries) != 2 || string(secret) != "host" {
		t.Fatalf("outside the root there is now %v, with %q", entries, secret)
	}
	var files []string
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			content, _ := root.ReadFile(name)
			files = append(files, fmt.Sprintf("%s=%s", name, content))
		}
		return nil
	})
	return strings.Join(files, " "), err
}

func TestLayers(t *testing.T) {
	for want, layers := range map[string][][]byte{
		"a=2 d/kept=1":        {layerOf("a=1", "d/kept=1", "d/gone=1", "e/f=1"), layerOf("a=2", "d/", "d/.wh.gone", ".wh.e")},
		"d/new=2 d/sub/new=2": {layerOf("d/old=1", "d/sub/old=1"), layerOf("d/sub/new=2", "d/.wh..wh..opq", "d/new=2")},
		"d/new=2":             {layerOf("d/old=1"), layerOf("d/", "d/new=2", ".wh.d")},
		"e/new=2":             {layerOf("e/old=1"), layerOf(".wh.e", "e/", "e/new=2")},
		"a=2 b=1":             {layerOf("a=1", "b=>a"), layerOf("a=2")},
		"run/pid=1":           {layerOf("run/", "var/run->/run"), layerOf("var/run/pid=1")},
		"d=file f/x=1":        {layerOf("d/x=1", "f=1"), layerOf("d=file", "f/", "f/x=1")},
		"escape=1 secret=1":   {layerOf("up->../..", "up/escape=1", "/secret=1")},
		"link=guest":          {layerOf("link->../secret", "link=guest")},
		"d/f=1":               {layerOf("d/f=1"), layerOf("d/.wh..", "d/.wh...", "up->..", "up/.wh.secret")},
	} {
		if got, err := unpackAll(t, layers...); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	for _, bad := range [][]string{{"../escape=1"}, {"a/../../escape=1"}, {"stolen=>../secret"}, {"a->b", "b->a", "a/f=1"}} {
		if got, err := unpackAll(t, layerOf(bad...)); err == nil {
			t.Errorf("%v gave %q", bad, got)
		}
	}
}

func FuzzLayers(f *testing.F) {
	f.Add("a->..\na/b=1\nc=>a/secret\n.wh.a")
	f.Fuzz(func(t *testing.T, entries string) {
		if files, _ := unpackAll(t, layerOf(strings.Split(entries, "\n")...)); strings.Contains(files, "=host") && !strings.Contains(entries, "host") {
			t.Errorf("the host's file is in the root: %s", files)
		}
	})
}
