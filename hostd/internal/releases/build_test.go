package releases

import (
	"errors"
	"os"
	"testing"
	"time"
)

func TestBuildIsMergedWithWhatTheAppWritesMeanwhile(t *testing.T) {
	for name, c := range map[string]struct{ before, upload, build, app, want tree }{
		"the app changes a file":              {before: tree{"db": "old"}, app: tree{"db": "rows"}, want: tree{"db": "rows"}},
		"the app changes a link":              {before: tree{"a": "->x"}, app: tree{"a": "->y"}, want: tree{"a": "->y"}},
		"the app removes files":               {before: tree{"a/b": "old", "c": "->x"}, app: tree{"a": removed, "c": removed}, want: tree{}},
		"the app changes what is removed":     {before: tree{"a/b": "old", "a/db": "old"}, build: tree{"a": removed}, app: tree{"a/db": "rows"}, want: tree{"a": folder, "a/db": "rows"}},
		"both make a folder":                  {build: tree{"a/b": "built"}, app: tree{"a/db": "rows"}, want: tree{"a": folder, "a/b": "built", "a/db": "rows"}},
		"the build makes what was removed":    {before: tree{"a": "old"}, upload: tree{"a": removed}, build: tree{"a": "built"}, want: tree{"a": "built"}},
		"the build removes what was uploaded": {before: tree{"a": "old"}, upload: tree{"a": "new"}, build: tree{"a": removed}, want: tree{}},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t, t.TempDir(), c.before)
			id := g.upload(c.upload)
			edit(t, g.buildFolder(id), c.build)
			edit(t, g.app, c.app)
			must(t, g.deploy(id))
			g.want("after the deploy", c.want)
		})
	}
}

func TestChangeByBothTheBuildAndTheAppNeedsForce(t *testing.T) {
	for name, c := range map[string]struct{ before, build, app tree }{
		"a file":                      {tree{"a": "old"}, tree{"a": "built"}, tree{"a": "rows"}},
		"a link":                      {tree{"a": "->x"}, tree{"a": "->y"}, tree{"a": "->z"}},
		"a new file":                  {nil, tree{"a": "built"}, tree{"a": "rows"}},
		"a file in a new folder":      {nil, tree{"a/b": "built"}, tree{"a/b": "rows"}},
		"a file that became a folder": {tree{"a": "old"}, tree{"a": folder}, tree{"a": "rows"}},
		"a folder that became a file": {tree{"a": folder}, tree{"a": "built"}, tree{"a": "rows"}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, force := range []bool{false, true} {
				g := newGuest(t, t.TempDir(), c.before)
				id := g.upload()
				edit(t, g.buildFolder(id), c.build)
				built := read(t, g.buildFolder(id))
				must(t, g.Plan(id, false, force))
				edit(t, g.app, c.app)
				written := read(t, g.app)
				if err := g.Settle([]string{id}); force {
					must(t, err)
					g.want("with force", built)
				} else if !errors.Is(err, ErrConflict) {
					t.Fatalf("got %v", err)
				}
				must(t, g.Settle(nil))
				g.want("without the release", written)
			}
		})
	}
}

func TestBuiltFileWithATimeInTheFutureIsRolledBack(t *testing.T) {
	g, future := newGuest(t, t.TempDir(), tree{"a": "old"}), time.Now().Add(time.Hour)
	id := g.upload()
	edit(t, g.buildFolder(id), tree{"a": "built"})
	must(t, errors.Join(os.Chtimes(g.buildFolder(id)+"/a", future, future), g.deploy(id), g.Settle(nil)))
	g.want("after the rollback", tree{"a": "old"})
}

func TestBuildNeedsOneFolderThatDoesNotHoldTheStore(t *testing.T) {
	g := newGuest(t, t.TempDir(), nil)
	id := g.upload()
	_, inRoot := g.ForBuild(id, "/")
	g.buildFolder(id)
	if _, inAnother := g.ForBuild(id, "/srv"); !errors.Is(inRoot, ErrBadFolder) || !errors.Is(inAnother, ErrBadFolder) {
		t.Errorf("in the root: %v; in a second folder: %v", inRoot, inAnother)
	}
}
