package mcptools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	// maxOffset bounds a read's offset, since a guest sends a file from its start.
	maxOffset = 256 << 20
	// entriesPerPage is lowered for a page whose names are too long for maxText.
	entriesPerPage = 256
)

// place is the arguments that name a file or a folder.
type place struct {
	actor
	Path string `json:"path" jsonschema:"A path in the sandbox. A relative one starts at /home/user, or at / in a sandbox with no such user."`
}

func (p place) open(ctx context.Context, c *call) (_ session.Guest, path string, _ error) {
	if err := sandbox.CheckPath("path", p.Path); err != nil {
		return session.Guest{}, "", err
	}
	user, path, err := p.locate(ctx, c, p.Path)
	return c.session.Guest(p.Sandbox).As(user), path, err
}

type readInput struct {
	place
	Offset int64 `json:"offset,omitempty" jsonschema:"The byte to start at. A negative offset counts from the end, as for the tail of a log."`
	Base64 bool  `json:"base64,omitempty" jsonschema:"Return the bytes in base64, for a file that is not text."`
}

type writeInput struct {
	place
	Content string `json:"content" jsonschema:"The whole new content."`
	Base64  bool   `json:"base64,omitempty" jsonschema:"The content is in base64, for a file that is not text."`
	Mode    string `json:"mode,omitempty" jsonschema:"Octal permissions, such as 0755. Default: those that the file has, or 0644."`
}

type folderInput struct {
	place
	Cursor string `json:"cursor,omitempty" jsonschema:"Where the previous page said to go on."`
}

func addFileTools(s *Server) {
	add(s, tool{
		name: "read_file", title: "Read a file", effect: reads, idempotent: true,
		description: "Read a file in a sandbox. Text comes in pieces of up to 16 KiB, and each says at which offset the next starts. " +
			"A PNG, JPEG or GIF comes as an image. Of any other binary file you get the type and the size, unless you ask for base64.",
	}, readFile)
	add(s, tool{
		name: "write_file", title: "Write a file", effect: destroys, idempotent: true,
		description: "Create a file in a sandbox, or replace all its content. Missing folders are made. To change a part of a file, use run_command.",
	}, writeFile)
	add(s, tool{
		name: "list_files", title: "List a folder", effect: reads, idempotent: true,
		description: "List one folder of a sandbox by name, with each entry's permissions and size in bytes. A folder's name ends in a slash. " +
			"A long list comes in pages. To search a tree, use run_command with find or grep.",
	}, listFiles)
}

func readFile(ctx context.Context, c *call, in readInput) error {
	guest, path, err := in.open(ctx, c)
	if err != nil {
		return err
	}
	file, err := guest.Stat(ctx, path)
	if err != nil {
		return err
	} else if file.IsDir {
		return sandbox.Invalid("path", "is a folder; call list_files for it")
	}
	wanted := piece{size: file.Size, offset: in.Offset, base64: in.Base64}
	if in.Offset < 0 {
		wanted.offset = max(0, file.Size+in.Offset)
	}
	if wanted.offset > maxOffset {
		return sandbox.Invalid("offset", "must be within a file's first %d MiB; beyond that, use run_command with tail or dd", maxOffset>>20)
	}
	return guest.ReadFile(ctx, path, func(content io.Reader) error { return wanted.read(content, &c.answer) })
}

func writeFile(ctx context.Context, c *call, in writeInput) (err error) {
	content := []byte(in.Content)
	if in.Base64 {
		if content, err = base64.StdEncoding.DecodeString(in.Content); err != nil {
			return sandbox.Invalid("content", "is not base64: %v", err)
		}
	}
	guest, path, err := in.open(ctx, c)
	if err != nil {
		return err
	}
	written, err := guest.WriteFile(ctx, path, in.Mode, bytes.NewReader(content))
	if err == nil {
		c.say("Wrote %d bytes to %s.", written.Bytes, written.Path)
	}
	return err
}

func listFiles(ctx context.Context, c *call, in folderInput) error {
	guest, path, err := in.open(ctx, c)
	if err != nil {
		return err
	}
	return sayFolder(&c.answer, func(limit int) (sandbox.Folder, error) { return guest.ListFolder(ctx, path, in.Cursor, limit) })
}

// sayFolder answers with the longest page that fits.
func sayFolder(a *answer, list func(limit int) (sandbox.Folder, error)) error {
	for limit := entriesPerPage; ; limit /= 2 {
		folder, err := list(limit)
		if err != nil {
			return err
		}
		var lines strings.Builder
		for _, entry := range folder.Entries {
			lines.WriteString(describeEntry(entry) + "\n")
		}
		if lines.Len() > maxText && limit > 1 {
			continue
		}
		if a.say("%s", cmp.Or(lines.String(), "The folder is empty.")); folder.NextCursor != nil {
			a.say("[The list was cut after %d entries. For the rest, call list_files with cursor %q.]", len(folder.Entries), *folder.NextCursor)
		}
		return nil
	}
}

func describeEntry(entry sandbox.FileEntry) string {
	switch name := oneLine(entry.Name); {
	case entry.Link != "":
		return fmt.Sprintf("%s - %s -> %s", entry.Mode, name, oneLine(entry.Link))
	case entry.IsDir:
		return fmt.Sprintf("%s - %s/", entry.Mode, name)
	default:
		return fmt.Sprintf("%s %d %s", entry.Mode, entry.Size, name)
	}
}

// oneLine quotes a name that has a line break or another character that does not print.
func oneLine(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}
