package releases

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/hostd/internal/tarball"
)

func TestRollbackTakesBackOnlyWhatTheReleaseDid(t *testing.T) {
	for name, c := range map[string]struct {
		before, upload, appThen, want tree
		warns                         bool
	}{
		"a file became folders":                {before: tree{"a": "old"}, upload: tree{"a/b/c": "new"}, want: tree{"a": "old"}},
		"a folder became a file":               {before: tree{"a/b": "old"}, upload: tree{"a": "new", "a/b": removed}, want: tree{"a": folder, "a/b": "old"}},
		"the app wrote in a new folder":        {upload: tree{"a/b": "new"}, appThen: tree{"a/db": "rows"}, want: tree{"a": folder, "a/db": "rows"}},
		"the app removed a file":               {before: tree{"a": "old"}, upload: tree{"a": "new"}, appThen: tree{"a": removed}, want: tree{"a": "old"}},
		"the app changed a file":               {tree{"a": "old"}, tree{"a": "new"}, tree{"a": "rows"}, tree{"a": "rows"}, true},
		"the app changed a link":               {tree{"a": "->x"}, tree{"a": "->y"}, tree{"a": "->z"}, tree{"a": "->z"}, true},
		"the app made a removed file":          {tree{"a": "old"}, tree{"a": removed}, tree{"a": "rows"}, tree{"a": "rows"}, true},
		"the app's file is where a folder was": {tree{"a/b/c": "old"}, tree{"a/b/c": removed}, tree{"a": "rows"}, tree{"a": "rows"}, true},
		"the app's folder is where a file was": {tree{"a": "old"}, tree{"a/b": "new"}, tree{"a/db": "rows"}, tree{"a": folder, "a/db": "rows"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t, t.TempDir(), c.before)
			must(t, g.deploy(g.upload(c.upload)))
			edit(t, g.app, c.appThen)
			must(t, g.Settle(nil))
			if g.want("after the rollback", c.want); c.warns != (len(g.warnings) > 0) {
				t.Errorf("the warnings are %q", g.warnings)
			}
		})
	}
}

func TestRollbackKeepsALaterWriteOfTheSameSize(t *testing.T) {
	g, later := newGuest(t, t.TempDir(), tree{"a": "old"}), time.Now().Add(time.Hour)
	must(t, g.deploy(g.upload(tree{"a": "new"})))
	edit(t, g.app, tree{"a": "app"})
	must(t, errors.Join(os.Chtimes(g.app+"/a", later, later), g.Settle(nil)))
	g.want("after the rollback", tree{"a": "app"})
}

func TestRollbackThatIsCutShortKeepsAFileThatItHasRestored(t *testing.T) {
	for step, wasCut := 0, true; wasCut; step++ {
		g := newGuest(t, t.TempDir(), tree{"a": "old", "b": "old"})
		must(t, g.deploy(g.upload(tree{"a": "new", "b": "new"})))
		edit(t, g.app, tree{"b": removed})
		wasCut = g.cutShort(step)
		must(t, g.Settle(nil))
		g.want("after the rollback", tree{"a": "old", "b": "old"})
	}
}

func TestRollbackKeepsAFolderThatTheAppMadeBeforeTheSwitch(t *testing.T) {
	g := newGuest(t, t.TempDir(), nil)
	id := g.upload(tree{"tmp/a": "new"})
	must(t, g.Plan(id, false, false))
	edit(t, g.app, tree{"tmp": folder})
	must(t, errors.Join(g.deploy(id), g.Settle(nil)))
	g.want("after the rollback", tree{"tmp": folder})
}

func TestOwnersAndModesLastThroughAReleaseAndItsRollback(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give files away")
	}
	g := newGuest(t, t.TempDir(), tree{"gone": folder, "again": folder, "file": "old"})
	for _, name := range []string{"gone", "again", "file"} {
		must(t, errors.Join(os.Chown(filepath.Join(g.app, name), 7, 8), os.Chmod(filepath.Join(g.app, name), 0o770)))
	}
	want := func(name string, mode os.FileMode) {
		t.Helper()
		info, err := os.Stat(filepath.Join(g.app, name))
		must(t, err)
		if owner := info.Sys().(*syscall.Stat_t); owner.Uid != 7 || owner.Gid != 8 || info.Mode().Perm() != mode {
			t.Errorf("%s has %v and belongs to %d:%d", name, info.Mode(), owner.Uid, owner.Gid)
		}
	}
	must(t, g.deploy(g.upload(tree{"gone": removed, "again": removed, "again/a": "new", "file": "new"})))
	want("again", 0o770)
	want("file", 0o644)
	must(t, g.Settle(nil))
	want("gone", 0o770)
	want("file", 0o770)
}

func TestUploadedFolderIsOpenToEveryUser(t *testing.T) {
	g := newGuest(t, t.TempDir(), nil)
	must(t, g.deploy(g.upload(tree{"private": folder})))
	info, err := os.Stat(g.app + "/private")
	if must(t, err); info.Mode().Perm() != 0o755 {
		t.Errorf("it has %v", info.Mode())
	}
}

func TestFailedSwitchIsNotTakenForDoneWhenItIsAskedForAgain(t *testing.T) {
	g := newGuest(t, t.TempDir(), tree{"a": "old", "b/db": "rows"})
	id := g.upload(tree{"a": "new", "b": "new"})
	if err := g.deploy(id); err == nil || !strings.Contains(err.Error(), "the app's own files") {
		t.Fatalf("a file replaced the app's folder: %v", err)
	}
	if err := g.Settle([]string{id}); !errors.Is(err, ErrNoUpload) {
		t.Errorf("the second try gave %v", err)
	}
	g.want("after the second try", tree{"a": "old", "b": folder, "b/db": "rows"})
}

func TestReleaseGoesThroughALinkToAFolder(t *testing.T) {
	root := t.TempDir()
	edit(t, root, tree{"app": "->disk", "disk/a": "old", "disk/static": "->../shared", "shared/logo": "old"})
	g := newGuest(t, root, nil)
	id := g.upload(tree{"static/page": "new"})
	edit(t, g.buildFolder(id), tree{"a": "built"})
	must(t, g.deploy(id))
	g.want("after the deploy", tree{"a": "built", "static": "->../shared"})
	g.app = root + "/shared"
	g.want("behind the link", tree{"logo": "old", "page": "new"})
}

func TestOnlyTheLatestUploadCanBeDeployed(t *testing.T) {
	g := newGuest(t, t.TempDir(), nil)
	planned := g.upload(tree{"a": "1"})
	must(t, g.Plan(planned, false, false))
	latest := g.upload(tree{"a": "2"})
	_, buildErr := g.ForBuild(planned, "/app")
	for _, err := range []error{buildErr, g.Plan(planned, false, false), g.Settle([]string{planned})} {
		if !errors.Is(err, ErrNoUpload) {
			t.Errorf("got %v", err)
		}
	}
	must(t, g.deploy(latest))
	g.want("after the deploy", tree{"a": "2"})
}

func TestForgottenReleaseKeepsItsFilesAndFreesItsFolder(t *testing.T) {
	g := newGuest(t, t.TempDir(), nil)
	first := g.upload(tree{"a": "1"})
	must(t, errors.Join(g.deploy(first), g.Plan("empty", true, false), g.Settle([]string{first, "empty"}), g.Settle([]string{"empty"})))
	if g.upload(); exists(g.path(first)) {
		t.Error("the next upload has left the folder")
	}
	must(t, g.Settle(nil))
	g.want("with no release", tree{"a": "1"})
}

func TestBadUploadLeavesNothingBehind(t *testing.T) {
	g := newGuest(t, t.TempDir(), nil)
	for _, name := range []string{".wh.", ".wh..", "a/.wh...", "../a", "../.wh.a"} {
		_, _, err := g.Upload("/app", archiveOf(t, tree{"fine": "1"}, tree{name: ""}))
		if left := read(t, g.Dir); !errors.Is(err, tarball.ErrMalformed) || len(left) > 0 {
			t.Errorf("%s gave %v, and left %v", name, err, left)
		}
	}
}
