package deploy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/transfer"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// update makes the app's folder match a tree, and loses nothing that the app has written.
type update struct {
	tree
	s   *rouse.Sandbox
	old ledger
	// listings holds the sandbox's folders that have been read.
	listings map[string]map[string]rouse.FileEntry

	send         []transfer.Entry
	remove, kept []string
}

// plan works out which files to send and to remove. It changes nothing.
func plan(ctx context.Context, s *rouse.Sandbox, t tree, old ledger, o Options) (*update, error) {
	u := &update{tree: t, s: s, old: old, listings: map[string]map[string]rouse.FileEntry{}}
	var conflicts []string
	for _, entry := range t.entries {
		_, pending := old.Pending[entry.Path]
		if before, known := old.Files[entry.Path]; known && before == t.stamps[entry.Path] && !pending && !o.All {
			continue
		}
		there, found, err := u.look(ctx, entry.Path)
		if err != nil {
			return nil, err
		} else if found && !u.ours(entry.Path, there) {
			conflicts = append(conflicts, entry.Path)
		}
		// An upload would follow a link, and cannot replace a folder, so an entry of another type is removed first.
		if u.send = append(u.send, entry); found && there.Mode.Type() != entry.Mode.Type() && entry.Path != "." {
			u.remove = append(u.remove, entry.Path)
		}
	}
	if len(conflicts) > 0 && !o.Force && !o.All {
		return nil, fmt.Errorf("nothing was sent, because that would replace what has been written in the sandbox: %q. "+
			"List such files in %s to keep them, or give --force", conflicts[:min(len(conflicts), 20)], ignoreFile)
	}
	earlier := map[string]stamp{}
	maps.Copy(earlier, old.Files)
	maps.Copy(earlier, old.Pending)
	for _, name := range slices.Sorted(maps.Keys(earlier)) {
		if _, stays := t.stamps[name]; stays {
			continue
		}
		if there, found, err := u.look(ctx, name); err != nil {
			return nil, err
		} else if found && u.ours(name, there) {
			u.remove = append(u.remove, name)
		} else if found {
			u.kept = append(u.kept, name)
		}
	}
	slices.Sort(u.remove)
	return u, nil
}

// ours reports whether there, which the sandbox has at name, is what a deploy has put there or is about to.
func (u *update) ours(name string, there stamp) bool {
	return there.in(u.old.Files, name) || there.in(u.old.Pending, name) || there.in(u.stamps, name)
}

// look returns what the sandbox has at name. It does not follow links, so a path under a link is not found.
func (u *update) look(ctx context.Context, name string) (there stamp, found bool, err error) {
	if name == "." {
		return stamp{Mode: fs.ModeDir}, true, nil
	}
	folder := path.Dir(name)
	if u.listings[folder] == nil {
		parent, _, err := u.look(ctx, folder)
		if err != nil || !parent.Mode.IsDir() {
			return there, false, err
		}
		u.listings[folder] = map[string]rouse.FileEntry{}
		for entry, err := range u.s.ReadDir(ctx, path.Join(appFolder, folder)) {
			if err != nil && !errors.Is(err, rouse.ErrNotFound) {
				return there, false, err
			}
			u.listings[folder][entry.Name] = entry
		}
	}
	switch entry, found := u.listings[folder][path.Base(name)]; {
	case !found:
		return there, false, nil
	case entry.Link != "":
		return stamp{fs.ModeSymlink, entry.Link}, true, nil
	case entry.IsDir:
		return stamp{Mode: fs.ModeDir}, true, nil
	}
	if there.Content, err = digest(u.s.Open(ctx, path.Join(appFolder, name))); errors.Is(err, rouse.ErrInvalid) {
		return stamp{Mode: fs.ModeIrregular}, true, nil
	}
	return there, true, err
}

func (u *update) apply(ctx context.Context, log io.Writer) (sent, removed int, err error) {
	begun := ledger{Source: u.root, Files: u.old.Files, Pending: map[string]stamp{}}
	maps.Copy(begun.Pending, u.old.Pending)
	for _, entry := range u.send {
		if begun.Pending[entry.Path] = u.stamps[entry.Path]; !entry.Mode.IsDir() {
			sent++
		}
	}
	if err := begun.write(ctx, u.s); err != nil {
		return 0, 0, err
	}
	for _, name := range slices.Backward(u.remove) {
		_, replaced := u.stamps[name]
		switch err := u.s.Remove(ctx, path.Join(appFolder, name), false); {
		case notEmpty(err) && replaced:
			return 0, removed, fmt.Errorf("%q is a folder with the app's own files in the sandbox; move it out of the way there", name)
		case notEmpty(err):
			u.kept = append(u.kept, name)
		case err != nil && !errors.Is(err, rouse.ErrNotFound):
			return 0, removed, err
		case !replaced && !u.old.Files[name].Mode.IsDir():
			removed++
		}
	}
	for _, name := range u.kept {
		fmt.Fprintf(log, "Kept %q, which has changed in the sandbox\n", name)
	}
	if err := transfer.Upload(ctx, u.s, u.root, appFolder, u.send); err != nil {
		return 0, removed, err
	}
	return sent, removed, ledger{Source: u.root, Files: u.stamps}.write(ctx, u.s)
}

func notEmpty(err error) bool {
	refusal, ok := errors.AsType[*rouse.Error](err)
	return ok && refusal.Code == "FILE_EXISTS"
}
