package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/transfer"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func cpCommand() *cobra.Command {
	var user string
	var exclude []string
	cmd := command("cp FROM TO", "Copies a file or a folder to or from a sandbox", func(r run) error {
		source, from := splitPlace(r.args[0])
		target, to := splitPlace(r.args[1])
		switch {
		case (source == "") == (target == ""):
			return errors.New("one of the two must be SANDBOX:PATH, and the other a path on this machine")
		case from == "" || to == "":
			return errors.New("a path is empty")
		case source == "":
			return r.upload(from, r.client.Sandbox(target).As(user), to, exclude)
		}
		return r.download(r.client.Sandbox(source).As(user), from, to, exclude)
	})
	cmd.Long = `Copies a file or a folder. One side is SANDBOX:PATH, and - is standard input or output.

If TO is a folder, or ends in a slash, the copy goes inside it. FOLDER/. means the folder's contents.

--exclude takes a pattern with *, ? and **, as in a .gitignore. node_modules matches at any depth,
/dist only at the top of the folder, and cache/ only folders.`
	cmd.Example = "  rouse sandbox cp src site:/home\n  rouse sandbox cp --exclude node_modules --exclude '*.log' site:/app .\n  rouse sandbox cp site:/etc/hosts -"
	userFlag(cmd.Flags(), &user, "the owner of new files in the sandbox, whose permissions apply")
	cmd.Flags().StringArrayVar(&exclude, "exclude", nil, "leave out what matches this `pattern` in a folder; can be repeated")
	return cmd
}

// splitPlace splits SANDBOX:PATH. If a slash comes before the colon, the whole argument is a local path.
func splitPlace(place string) (sandbox, path string) {
	if sandbox, path, found := strings.Cut(place, ":"); found && sandbox != "" && !strings.Contains(sandbox, "/") {
		return sandbox, cmp.Or(path, "/")
	}
	return "", place
}

// inside returns the path that a copy of from has in a folder.
func inside(folder, from string) string {
	if name := path.Base(from); name != ".." {
		return path.Join(folder, name)
	}
	return folder
}

func (r run) upload(from string, s *rouse.Sandbox, to string, exclude []string) error {
	if from == "-" {
		// A read of this pipe ends at Ctrl-C, which a read of standard input does not.
		input, feed := io.Pipe()
		go func() {
			_, err := io.Copy(feed, os.Stdin)
			feed.CloseWithError(err)
		}()
		defer context.AfterFunc(r.ctx, func() { feed.CloseWithError(r.ctx.Err()) })()
		return s.Upload(r.ctx, to, input, 0)
	}
	entries, err := transfer.ScanExcluding(from, exclude)
	if err != nil {
		return err
	}
	there, err := s.Stat(r.ctx, to)
	if err != nil && !errors.Is(err, rouse.ErrNotFound) {
		return err
	} else if there.IsDir || strings.HasSuffix(to, "/") {
		to = inside(to, from)
	}
	return transfer.Upload(r.ctx, s, from, to, entries)
}

func (r run) download(s *rouse.Sandbox, from, to string, exclude []string) error {
	there, err := os.Stat(to)
	if out := os.Stdout; to == "-" || err == nil && !there.IsDir() && !there.Mode().IsRegular() {
		// A device or a pipe is written to, and not replaced.
		if to != "-" {
			if out, err = os.OpenFile(to, os.O_WRONLY, 0); err != nil {
				return err
			}
			defer out.Close()
		}
		content, err := s.Open(r.ctx, from)
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.Copy(out, content)
		return err
	}
	if err == nil && there.IsDir() || strings.HasSuffix(to, "/") {
		to = inside(to, from)
	} else if linked, err := filepath.EvalSymlinks(to); err == nil {
		to = linked
	}
	return transfer.Download(r.ctx, s, from, to, exclude)
}
