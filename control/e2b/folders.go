package e2b

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	home = "~/"
	// metadataAttribute starts the name of each extended attribute that holds a file's metadata.
	metadataAttribute = "user.e2b."
	// maxListing bounds the JSON of one ListDir, which the edge holds whole.
	maxListing = 8 << 20
)

// inHome returns Rouse's form of a path. In E2B's, a relative path starts at the user's home.
func inHome(name string) string {
	if path.IsAbs(name) || sandbox.InHome(name) {
		return name
	}
	return home + name
}

// filesWith returns the guest for file calls. E2B makes them as root, and gives the user what they create.
func (c *call) filesWith(attributes map[string]string) session.Guest {
	return c.guest().As(c.user).With(session.FileOptions{Privileged: true, Details: true, Attributes: attributes})
}

func (c *call) files() session.Guest { return c.filesWith(nil) }

func viewEntry(entry sandbox.FileEntry) object {
	bits, _ := strconv.ParseUint(entry.Mode, 8, 12) // A guest that sends something else gets a mode of 0.
	kind, permissions := "FILE_TYPE_FILE", fs.FileMode(bits).Perm()
	if entry.IsDir || entry.TargetIsDir {
		kind = "FILE_TYPE_DIRECTORY"
	}
	view := object{
		"name": entry.Name, "path": entry.Path, "type": kind, "size": entry.Size, "mode": permissions, "permissions": permissions.String(),
		"owner": entry.Owner, "group": entry.Group, "modifiedTime": time.Unix(min(max(entry.MTime, 0), lastSecond), 0).UTC(),
	}
	if entry.Link != "" {
		view["isSymlink"], view["symlinkTarget"], view["permissions"] = true, cmp.Or(entry.Target, entry.Link), (permissions | fs.ModeSymlink).String()
	} else if entry.IsDir {
		view["permissions"] = (permissions | fs.ModeDir).String()
	}
	if entry.Attributes != nil {
		metadata := map[string]string{}
		for name, value := range *entry.Attributes {
			if key, ok := strings.CutPrefix(name, metadataAttribute); ok {
				metadata[key] = value
			}
		}
		view["metadata"] = metadata
	}
	return view
}

// lastSecond ends the year 9999, after which a time has no JSON.
const lastSecond = 253402300799

type pathRequest struct{ Path string }

func stat(c *call, in pathRequest) (object, error) {
	entry, err := c.files().Stat(c.ctx, inHome(in.Path))
	return object{"entry": viewEntry(entry)}, err
}

func makeFolder(c *call, in pathRequest) (object, error) {
	if entry, err := c.files().Stat(c.ctx, inHome(in.Path)); err == nil && entry.IsDir {
		return nil, refusal{http.StatusConflict, "already_exists", "the folder exists already"}
	} else if err == nil {
		return nil, sandbox.Invalid("path", "%.200q exists, and is not a folder", in.Path)
	}
	if _, err := c.files().MakeFolder(c.ctx, inHome(in.Path)); err != nil {
		return nil, err
	}
	return stat(c, in)
}

func move(c *call, in struct{ Source, Destination string }) (object, error) {
	if err := cmp.Or(sandbox.CheckPath("source", in.Source), sandbox.CheckPath("destination", in.Destination)); err != nil {
		return nil, err
	}
	entry, err := c.files().Move(c.ctx, inHome(in.Source), inHome(in.Destination), true)
	return object{"entry": viewEntry(entry)}, err
}

func remove(c *call, in pathRequest) (object, error) {
	err := sandbox.CheckPath("path", in.Path) // An empty path would be the whole home folder.
	if err == nil {
		err = c.files().Remove(c.ctx, inHome(in.Path), true)
	}
	if sandbox.Is(err, sandbox.CodeFileNotFound) {
		return nil, nil
	}
	return nil, err
}

type listRequest struct {
	Path  string
	Depth int
}

// listFolder lists a tree, with each folder before what it holds.
func listFolder(c *call, in listRequest) (object, error) {
	found := listing{call: c}
	if err := found.read(inHome(in.Path), in.Depth); err != nil {
		return nil, err
	}
	for next := 0; next < len(found.entries); next++ {
		// The entries that are read go to the end of the list, so this loop comes to them too.
		if entry := found.entries[next]; entry.depthLeft > 0 {
			if err := found.read(entry.path, entry.depthLeft); err != nil && !sandbox.Is(err, sandbox.CodeFileNotFound) {
				return nil, err
			}
		}
	}
	slices.SortFunc(found.entries, func(a, b listed) int { return strings.Compare(a.order, b.order) })
	views := make([]json.RawMessage, len(found.entries))
	for i, entry := range found.entries {
		views[i] = entry.view
	}
	return object{"entries": views}, nil
}

type listing struct {
	call    *call
	entries []listed
	bytes   int
}

type listed struct {
	// order is the path with a separator that sorts before every character of a name.
	path, order string
	// depthLeft is how many levels under it are to be listed.
	depthLeft int
	view      json.RawMessage
}

// read adds the entries of one folder.
func (l *listing) read(name string, depth int) error {
	for cursor := new(""); cursor != nil; {
		folder, err := l.call.files().ListFolder(l.call.ctx, name, *cursor, sandbox.MaxList)
		if cursor = folder.NextCursor; err != nil || len(folder.Entries) == 0 {
			return err
		}
		for _, entry := range folder.Entries {
			entry.Path = path.Join(folder.Path, entry.Name)
			found := listed{path: entry.Path, order: strings.ReplaceAll(entry.Path, "/", "\x00")}
			if found.view, _ = json.Marshal(viewEntry(entry)); entry.IsDir { // It has only plain values.
				found.depthLeft = max(depth, 1) - 1
			}
			if l.entries, l.bytes = append(l.entries, found), l.bytes+len(found.view); l.bytes > maxListing {
				return sandbox.Invalid("path", "has over %d bytes of entries; list less of it at a time", maxListing)
			}
		}
	}
	return nil
}
