package releases

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022) // as the agent has
	os.Exit(m.Run())
}

// tree maps paths in the app's folder to a file's content, or to folder, or to "->" and a link's target.
// As a set of edits it can also map a path to removed.
type tree map[string]string

const folder, removed = "/", "-"

func (files tree) paths() []string { return slices.Sorted(maps.Keys(files)) }

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// edit changes the files in dir as an app or a build would. Each entry takes the place of whatever has its path.
func edit(t rapid.TB, dir string, edits tree) {
	t.Helper()
	for _, name := range edits.paths() {
		path, entry := filepath.Join(dir, name), edits[name]
		if info, err := os.Lstat(path); err == nil && (entry != folder || !info.IsDir()) {
			must(t, os.RemoveAll(path))
		}
		if entry == removed {
			continue
		}
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(entry, "->"); isLink {
			must(t, os.Symlink(target, path))
		} else if entry == folder {
			must(t, os.MkdirAll(path, 0o755))
		} else {
			must(t, os.WriteFile(path, []byte(entry), 0o644))
		}
	}
}

func read(t rapid.TB, dir string) tree {
	t.Helper()
	files := tree{}
	must(t, walk(dir, "", func(name string, info fs.FileInfo) error {
		path, name := filepath.Join(dir, name), strings.TrimPrefix(name, "/")
		if target, err := os.Readlink(path); name != "" && err == nil {
			files[name] = "->" + target
		} else if !info.IsDir() {
			content, err := os.ReadFile(path)
			files[name] = string(content)
			return err
		} else if name != "" {
			files[name] = folder
		}
		return nil
	}))
	return files
}

// guest is a store whose releases go to the folder /app.
type guest struct {
	*Store
	t        rapid.TB
	app      string
	warnings []string
}

func newGuest(t rapid.TB, root string, files tree) *guest {
	g := &guest{t: t, app: filepath.Join(root, "app")}
	g.Store = &Store{Root: root, Dir: filepath.Join(root, "store"), Warn: func(text string) { g.warnings = append(g.warnings, text) }}
	must(t, os.MkdirAll(g.app, 0o755))
	edit(t, g.app, files)
	return g
}

// archiveOf returns a tar archive with the edits, in their order.
func archiveOf(t rapid.TB, all ...tree) *bytes.Buffer {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, edits := range all {
		for _, name := range edits.paths() {
			header, content := tar.Header{Name: name, Mode: 0o644}, ""
			if target, isLink := strings.CutPrefix(edits[name], "->"); isLink {
				header.Typeflag, header.Linkname = tar.TypeSymlink, target
			} else if edits[name] == folder {
				header.Typeflag, header.Mode = tar.TypeDir, 0o700
			} else if edits[name] == removed {
				header.Name = filepath.Join(filepath.Dir(name), removalPrefix+filepath.Base(name))
			} else {
				content = edits[name]
			}
			header.Size = int64(len(content))
			must(t, archive.WriteHeader(&header))
			_, err := archive.Write([]byte(content))
			must(t, err)
		}
	}
	must(t, archive.Close())
	return &data
}

func (g *guest) upload(edits ...tree) string {
	g.t.Helper()
	id, _, err := g.Upload("/app", archiveOf(g.t, edits...))
	must(g.t, err)
	return id
}

// buildFolder returns what a build sees in place of the app's folder.
func (g *guest) buildFolder(id string) string {
	g.t.Helper()
	dir, err := g.ForBuild(id, "/app")
	must(g.t, err)
	return dir
}

// deploy plans the last of the uploads, and switches to it.
func (g *guest) deploy(ids ...string) error {
	g.t.Helper()
	must(g.t, g.Plan(ids[len(ids)-1], false, false))
	return g.Settle(ids)
}

func (g *guest) want(when string, want tree) {
	g.t.Helper()
	if got := read(g.t, g.app); !maps.Equal(got, want) {
		g.t.Fatalf("%s the app has\n%v, want\n%v", when, got, want)
	}
}

// cutShort runs a Settle that crashes before one of its steps, and reports whether it had so many.
func (g *guest) cutShort(step int, wanted ...string) (wasCut bool) {
	g.beforeStep = func() {
		if step--; step < 0 {
			wasCut = true
			panic("a crash")
		}
	}
	defer func() {
		if g.beforeStep = nil; wasCut {
			_ = recover()
		}
	}()
	must(g.t, g.Settle(wanted))
	return false
}
