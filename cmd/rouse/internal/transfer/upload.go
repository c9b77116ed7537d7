// Package transfer copies files and folders to and from a sandbox. It keeps links as links, and files' permissions.
package transfer

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/progress"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// parallelism hides the round trip and the sync that each file costs.
const parallelism = 8

// Entry is a file, a folder or a link.
type Entry struct {
	// Path is relative to the root of the copy, which is ".".
	Path string
	Mode fs.FileMode
	Size int64
	Link string
}

// Scan lists what is at root, parents first. It follows root if that is a link. skip may return fs.SkipDir.
func Scan(root string, skip func(path string, isDir bool) (bool, error)) (entries []Entry, err error) {
	if root, err = filepath.EvalSymlinks(root); err != nil {
		return nil, err
	}
	err = filepath.WalkDir(root, func(file string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		relative, _ := filepath.Rel(root, file) // file is under root, so this cannot fail.
		if relative != "." && skip != nil {
			if skipped, err := skip(relative, found.IsDir()); skipped || err != nil {
				return err
			}
		}
		info, err := found.Info()
		if err != nil {
			return err
		}
		entry := Entry{Path: relative, Mode: info.Mode()}
		switch info.Mode().Type() {
		case 0:
			entry.Size = info.Size()
		case fs.ModeSymlink:
			entry.Link, err = os.Readlink(file)
		case fs.ModeDir:
		default:
			if relative == "." {
				return fmt.Errorf("%s is not a file or a folder", root)
			}
			warnOfSpecial(file)
			return nil
		}
		entries = append(entries, entry)
		return err
	})
	return entries, err
}

// ScanExcluding is Scan without what the patterns in exclude match.
func ScanExcluding(root string, exclude []string) ([]Entry, error) {
	excludes, err := rouse.ParseExcludes(exclude)
	if err != nil {
		return nil, err
	}
	return Scan(root, func(path string, isDir bool) (bool, error) {
		excluded := excludes.Match(path, isDir)
		if excluded && isDir {
			return true, fs.SkipDir
		}
		return excluded, nil
	})
}

func warnOfSpecial(file string) {
	fmt.Fprintf(os.Stderr, "Left out %q, which is not a file, a folder or a link.\n", file)
}

// Upload copies entries from under root to under dest.
func Upload(ctx context.Context, s *rouse.Sandbox, root, dest string, entries []Entry) error {
	if entries[0].Mode.IsDir() {
		err := SendArchive(func(a *Archive) error { return a.Add(root, ".", entries) }, func(archive io.Reader) error {
			_, err := s.Unpack(ctx, dest, archive)
			return err
		})
		if !LacksArchives(err) {
			return err
		}
	}
	return uploadEach(ctx, s, root, dest, entries)
}

func uploadEach(ctx context.Context, s *rouse.Sandbox, root, dest string, entries []Entry) error {
	bar := progress.New("")
	defer bar.End()
	for _, entry := range entries {
		bar.Expect(entry.Size)
	}
	sends, ctx := errgroup.WithContext(ctx)
	sends.SetLimit(parallelism)
	for _, entry := range entries {
		sends.Go(func() error {
			to := path.Join(dest, entry.Path)
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case entry.Mode.IsDir():
				return s.MakeDir(ctx, to)
			case entry.Link != "":
				return link(ctx, s, entry.Link, to)
			}
			file, err := os.Open(filepath.Join(root, entry.Path))
			if err != nil {
				return err
			}
			defer file.Close()
			return s.Upload(ctx, to, counted{file, bar}, entry.Mode)
		})
	}
	return sends.Wait()
}

// link makes a symbolic link with the sandbox's own ln, because no route of the API makes links.
func link(ctx context.Context, s *rouse.Sandbox, target, at string) error {
	if err := s.MakeDir(ctx, path.Dir(at)); err != nil {
		return err
	}
	command := rouse.Exec{Command: "ln", Args: []string{"-sfT", "--", target, path.Join("/", at)}}
	if !utf8.ValidString(target) || !utf8.ValidString(at) {
		// A command travels as JSON, which cannot carry these bytes, so the shell's printf makes them. The dots keep the
		// shell from dropping a final line feed.
		command = rouse.Exec{Cmd: fmt.Sprintf(`t=$(printf '%s.') && a=$(printf '%s.') && ln -sfT -- "${t%%.}" "${a%%.}"`, octal(target), octal(path.Join("/", at)))}
	}
	result, err := s.Exec(ctx, command)
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("make the link %s: %.200s", at, result.Stderr)
	}
	return err
}

// octal spells text for the shell's printf.
func octal(text string) string {
	var spelled strings.Builder
	for _, b := range []byte(text) {
		fmt.Fprintf(&spelled, `\%03o`, b)
	}
	return spelled.String()
}

// counted is a file whose upload moves a bar.
type counted struct {
	*os.File
	bar *progress.Bar
}

func (c counted) ReadAt(data []byte, offset int64) (int, error) {
	n, err := c.File.ReadAt(data, offset)
	_, _ = c.bar.Write(data[:n]) // The bar never fails.
	return n, err
}
