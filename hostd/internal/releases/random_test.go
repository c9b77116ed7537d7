package releases

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Few names make for many collisions. "a-" sorts between a folder and what is in it.
var anyPath = rapid.Custom(func(t *rapid.T) string {
	return path.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a-", "\xff"}), 1, 3).Draw(t, "names")...)
})

// with returns the tree after an edit, which also turns whatever is above the path into folders.
func (files tree) with(name, entry string) tree {
	files = maps.Clone(files)
	if entry != folder || files[name] != folder {
		maps.DeleteFunc(files, func(other, _ string) bool { return strings.HasPrefix(other+"/", name+"/") })
	}
	for ; entry != removed && name != "."; name, entry = path.Dir(name), folder {
		files[name] = entry
	}
	return files
}

// changed returns the tree after some random edits. Each author's files have a size of their own, because the test is faster than the clock of file times.
func (files tree) changed(t *rapid.T, author string) tree {
	for range rapid.IntRange(0, 5).Draw(t, "edits by "+author) {
		files = files.with(anyPath.Draw(t, "path"), rapid.SampledFrom([]string{author, folder, removed, "->" + author, "->."}).Draw(t, "entry"))
	}
	return files
}

// editsTo returns what a client sends to turn one tree into another.
func (files tree) editsTo(next tree) (removals, puts tree) {
	removals, puts = tree{}, maps.Clone(next)
	for name, entry := range files {
		if after, stays := next[name]; after == entry {
			delete(puts, name)
		} else if !stays || after == folder || entry == folder {
			removals[name] = removed
		}
	}
	return removals, puts
}

func (files tree) change(t *rapid.T, dir string, next tree) {
	removals, puts := files.editsTo(next)
	edit(t, dir, removals)
	edit(t, dir, puts)
}

func randomGuest(t *rapid.T, parent string) (*guest, tree) {
	root, err := os.MkdirTemp(parent, "")
	must(t, err)
	files := tree{}.changed(t, "first").changed(t, "first")
	return newGuest(t, root, files), files
}

// randomRelease uploads and perhaps builds a release, and returns the tree that it should give.
func randomRelease(t *rapid.T, g *guest, files tree, number int) (id string, next tree) {
	next = files.changed(t, "upload"+strings.Repeat("..", number))
	if id = g.upload(files.editsTo(next)); !rapid.Bool().Draw(t, "builds") {
		return id, next
	}
	if seen := read(t, g.buildFolder(id)); !maps.Equal(seen, next) {
		t.Fatalf("the build sees\n%v, want\n%v", seen, next)
	}
	built := next.changed(t, "builder"+strings.Repeat("..", number))
	next.change(t, g.buildFolder(id), built)
	return id, built
}

func TestReleasesGiveTheirTreesAndRollbacksTheEarlierOnes(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		g, first := randomGuest(t, parent)
		trees, ids := []tree{first}, []string{}
		for n := range rapid.IntRange(1, 3).Draw(t, "releases") {
			id, next := randomRelease(t, g, trees[n], n)
			g.want("before the switch", trees[n])
			trees, ids = append(trees, next), append(ids, id)
			must(t, g.deploy(ids...))
			g.want("after the switch", next)
		}
		for len(ids) > 0 {
			ids = ids[:rapid.IntRange(0, len(ids)-1).Draw(t, "kept")]
			must(t, g.Settle(ids))
			g.want("after the rollback", trees[len(ids)])
		}
		if len(g.warnings) > 0 {
			t.Fatalf("the warnings are %q", g.warnings)
		}
	})
}

func TestSwitchThatIsCutShortIsUndoneByTheNextSettle(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		g, first := randomGuest(t, parent)
		id, _ := randomRelease(t, g, first, 0)
		must(t, g.Plan(id, false, false))
		g.cutShort(rapid.IntRange(0, 20).Draw(t, "steps of the switch"), id)
		for _, steps := range rapid.SliceOfN(rapid.IntRange(0, 10), 0, 3).Draw(t, "steps of each undo") {
			g.cutShort(steps)
		}
		must(t, g.Settle(nil))
		if g.want("after the crashes", first); len(g.warnings) > 0 {
			t.Fatalf("the warnings are %q", g.warnings)
		}
	})
}

// wantWrites checks that the app still has each file and link that an author wrote.
func (g *guest) wantWrites(when, author string, written tree) {
	g.t.Helper()
	files := read(g.t, g.app)
	for name, entry := range written {
		if strings.HasSuffix(entry, author) && files[name] != entry {
			g.t.Fatalf("%s %q is lost from %v", when, name, files)
		}
	}
}

func TestRollbackNeverLosesWhatTheAppWrote(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		g, first := randomGuest(t, parent)
		id, next := randomRelease(t, g, first, 0)
		must(t, g.deploy(id))
		written := next.changed(t, "app")
		next.change(t, g.app, written)
		g.cutShort(rapid.IntRange(0, 20).Draw(t, "steps"))
		must(t, g.Settle(nil))
		g.wantWrites("after the rollback", "app", written)
	})
}

func TestBuildNeverLosesWhatTheAppWrote(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		g, first := randomGuest(t, parent)
		id, written := g.upload(), first.changed(t, "app")
		first.change(t, g.buildFolder(id), first.changed(t, "builder"))
		if rapid.Bool().Draw(t, "plans before the app writes") {
			must(t, g.Plan(id, false, false))
		}
		first.change(t, g.app, written)
		_ = g.deploy(id) // It may be refused.
		g.wantWrites("after the switch", "app", written)
		must(t, g.Settle(nil))
		g.wantWrites("after the rollback", "app", written)
		if slices.Contains(slices.Collect(maps.Values(read(t, g.app))), "builder") {
			t.Fatalf("the build's files are left in %v", read(t, g.app))
		}
	})
}
