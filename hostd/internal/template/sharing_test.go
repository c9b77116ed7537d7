package template

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The seed is fixed, and -rapid.seed overrides it.
func init() { _ = flag.Set("rapid.seed", "1") }

var bulk = "lib/bulk=" + strings.Repeat("x", 4*leastShared)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needsRoot(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("NOT RUN: stacking folders needs root")
	}
}

// describe lists all that a guest can tell of the files in dir.
func describe(t rapid.TB, dir string) string {
	var all strings.Builder
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		must(t, err)
		target, _ := fs.ReadLink(os.DirFS(dir), name)
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(filepath.Join(dir, name))
		}
		fmt.Fprintf(&all, "%s %v %s %d %.20q\n", name, info.Mode(), target, len(content), content)
		return err
	}))
	return all.String()
}

func describeTemplate(t rapid.TB, s *Store, id string) string {
	dir, release, err := s.Layers(id).Merge()
	must(t, err)
	defer release()
	return describe(t, dir)
}

// add returns the new template's ID, and its files as they were before any was shared.
func add(t rapid.TB, s *Store, workspace, name string, entries ...string) (id, files string) {
	d, err := s.Import(bytes.NewReader(layerOf(entries...)))
	must(t, err)
	defer d.Discard()
	files = describe(t, filepath.Join(d.work, wholeDir))
	must(t, s.Share(d, workspace))
	added, err := s.Name(d, workspace, name)
	must(t, err)
	must(t, s.Collect(nil))
	return added.ID, files
}

func TestTemplatesKeepTheirFilesWhateverTheyShare(t *testing.T) {
	needsRoot(t)
	s, err := Open(t.TempDir(), "busybox")
	must(t, err)
	kinds := []string{"=1", "=2", "/", "/in=1", "/in=2", "/sub/deep=1", "->lib", "->/etc", "=" + strings.Repeat("y", 2*leastShared)}
	want, runs := map[string][2]string{}, 0
	rapid.Check(t, func(t *rapid.T) {
		if runs++; runs > 30 { // Each import syncs the filesystem.
			return
		}
		entries := []string{bulk}
		for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a", "b", "c", "d/e"}), rapid.ID).Draw(t, "names") {
			entries = append(entries, name+rapid.SampledFrom(kinds).Draw(t, "kind"))
		}
		name := rapid.SampledFrom([]string{"one", "two", "three"}).Draw(t, "template")
		id, files := add(t, s, "w", name, entries...)
		want[name] = [2]string{id, files}
		for name, template := range want {
			if got := describeTemplate(t, s, template[0]); got != template[1] {
				t.Fatalf("%s has\n%s\nand should have\n%s", name, got, template[1])
			}
		}
	})
	for name := range want {
		must(t, s.Unname("w", name))
	}
	must(t, s.Collect(nil))
	if left, _ := filepath.Glob(filepath.Join(s.dir, "*", "*")); len(left) != 1 {
		t.Errorf("with only the base template, the store has %v", left)
	}
}

func TestTemplatesShareOnlyWithWhatTheirWorkspaceSees(t *testing.T) {
	needsRoot(t)
	s, err := Open(t.TempDir(), "busybox")
	must(t, err)
	for i, step := range []struct {
		workspace string
		depth     int
	}{{"a", 1}, {"a", 2}, {"a", 2}, {"b", 1}, {"", 1}, {"c", 2}} {
		id, _ := add(t, s, step.workspace, fmt.Sprint("t", i), bulk, fmt.Sprint("version=", i))
		if stack := s.Layers(id); len(stack) != step.depth || step.depth > 1 && storedBytes(stack[:1]) > 1000 {
			t.Errorf("template %d is %v, with %d bytes of its own", i, stack, storedBytes(stack[:1]))
		}
	}
}
