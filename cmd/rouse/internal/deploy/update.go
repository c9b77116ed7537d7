package deploy

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/transfer"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// update makes the app's folder match a tree, and loses nothing that the app has written.
type update struct {
	tree
	s   *rouse.Sandbox
	old ledger

	send         []transfer.Entry
	remove, kept []string
}

// plan works out which files to send and to remove. It changes nothing.
func plan(ctx context.Context, s *rouse.Sandbox, t tree, old ledger, o Options) (*update, error) {
	u := &update{tree: t, s: s, old: old}
	for _, entry := range t.entries {
		_, pending := old.Pending[entry.Path]
		if strings.HasPrefix(path.Base(entry.Path), removalPrefix) {
			return nil, fmt.Errorf("%q cannot be deployed, because its name starts with %s; list it in %s", entry.Path, removalPrefix, ignoreFile)
		} else if before, known := old.Files[entry.Path]; !known || before != t.stamps[entry.Path] || pending || o.All {
			u.send = append(u.send, entry)
		}
	}
	earlier := map[string]stamp{}
	maps.Copy(earlier, old.Files)
	maps.Copy(earlier, old.Pending)
	maps.DeleteFunc(earlier, func(name string, _ stamp) bool { _, stays := t.stamps[name]; return stays })
	live := newLiveFolder(s)
	live.readAhead(ctx, u.send, len(earlier))

	var conflicts []string
	for _, entry := range u.send {
		there, found, err := live.look(ctx, entry.Path)
		if err != nil {
			return nil, err
		} else if found && !u.ours(entry.Path, there) {
			conflicts = append(conflicts, entry.Path)
		}
		// A release merges folders, so an entry of another type is removed first.
		if found && there.Mode.Type() != entry.Mode.Type() && entry.Path != "." {
			u.remove = append(u.remove, entry.Path)
		}
	}
	if len(conflicts) > 0 && !o.Force && !o.All {
		return nil, fmt.Errorf("nothing was sent, because that would replace what has been written in the sandbox: %q. "+
			"List such files in %s to keep them, or give --force", conflicts[:min(len(conflicts), 20)], ignoreFile)
	}
	for _, name := range slices.Sorted(maps.Keys(earlier)) {
		if there, found, err := live.look(ctx, name); err != nil {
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

// counts leaves out folders, and the entries that are removed only to be replaced.
func (u *update) counts() (sent, removed int) {
	for _, entry := range u.send {
		if !entry.Mode.IsDir() {
			sent++
		}
	}
	for _, name := range u.remove {
		if _, replaced := u.stamps[name]; !replaced && !u.old.Files[name].Mode.IsDir() {
			removed++
		}
	}
	return sent, removed
}

// removalPrefix starts the name of an upload's entry that removes the file without it.
const removalPrefix = ".wh."

// upload sends the changes as one archive, with the ledger that they lead to, and returns the upload's ID.
func (u *update) upload(ctx context.Context, log io.Writer) (string, error) {
	for _, name := range u.kept {
		fmt.Fprintf(log, "Kept %q, which has changed in the sandbox\n", name)
	}
	var upload rouse.Upload
	send := func(archive io.Reader) (err error) {
		upload, err = u.s.UploadRelease(ctx, "/", archive)
		return err
	}
	err := transfer.SendArchive(u.pack, send)
	if transfer.LacksArchives(err) {
		fmt.Fprintln(log, "Restarting the sandbox, because it has run since before this version of Rouse")
		if _, err = u.s.Restart(ctx); err == nil {
			err = transfer.SendArchive(u.pack, send)
		}
	}
	return upload.ID, err
}

func (u *update) pack(archive *transfer.Archive) error {
	for _, name := range u.remove {
		if err := archive.AddData(path.Join(appFolder[1:], path.Dir(name), removalPrefix+path.Base(name)), nil, 0); err != nil {
			return err
		}
	}
	if err := archive.Add(u.root, appFolder[1:], u.send); err != nil {
		return err
	}
	return archive.AddData(ledgerPath[1:], ledger{Source: u.root, Files: u.stamps}.encode(), 0o600)
}
