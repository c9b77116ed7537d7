package transfer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/progress"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// Download copies a file or a folder to dest. Whatever names and links the guest gives, it writes nowhere else.
func Download(ctx context.Context, s *rouse.Sandbox, source, dest string) error {
	top, err := s.Stat(ctx, source)
	if err != nil {
		return err
	}
	top.Link = "" // A link that the user names is followed.
	entries, err := list(ctx, s, source, entryOf(".", top))
	if err != nil {
		return err
	}
	folder, name, mode := dest, ".", entries[0].Mode.Perm()
	if !top.IsDir {
		folder, name, mode = filepath.Dir(dest), filepath.Base(dest), 0o777
	}
	if err := os.MkdirAll(folder, mode); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()

	bar := progress.New("")
	defer bar.End()
	for _, entry := range entries {
		if bar.Expect(entry.Size); entry.Mode.IsDir() {
			if err := root.MkdirAll(entry.Path, entry.Mode.Perm()); err != nil {
				return err
			}
		}
	}
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(parallelism)
	for _, entry := range entries {
		if !entry.Mode.IsDir() {
			fetches.Go(func() error {
				return fetch(ctx, s, path.Join(source, entry.Path), entry, root, path.Join(name, entry.Path), bar)
			})
		}
	}
	return fetches.Wait()
}

func entryOf(relative string, found rouse.FileEntry) Entry {
	permissions, _ := strconv.ParseUint(found.Mode, 8, 32)
	switch {
	case found.Link != "":
		return Entry{Path: relative, Mode: fs.ModeSymlink, Link: found.Link}
	case found.IsDir:
		return Entry{Path: relative, Mode: fs.ModeDir | fs.FileMode(permissions).Perm() | 0o700}
	}
	return Entry{Path: relative, Mode: fs.FileMode(permissions).Perm(), Size: found.Size}
}

// list returns top and all that is under it, parents first.
func list(ctx context.Context, s *rouse.Sandbox, source string, top Entry) ([]Entry, error) {
	entries := []Entry{top}
	for i := 0; i < len(entries); i++ {
		if !entries[i].Mode.IsDir() {
			continue
		}
		for found, err := range s.ReadDir(ctx, path.Join(source, entries[i].Path)) {
			if err != nil {
				return nil, err
			} else if found.Name == "." || !filepath.IsLocal(found.Name) || strings.Contains(found.Name, "/") {
				return nil, fmt.Errorf("the sandbox lists %q, which is not a file's name", found.Name)
			}
			entries = append(entries, entryOf(path.Join(entries[i].Path, found.Name), found))
		}
	}
	return entries, nil
}

// fetch downloads one file or link. It replaces what is at name only once the download is complete.
func fetch(ctx context.Context, s *rouse.Sandbox, source string, entry Entry, root *os.Root, name string, bar *progress.Bar) (err error) {
	partial := path.Join(path.Dir(name), ".rouse-"+rand.Text())
	defer root.Remove(partial)
	if entry.Link != "" {
		if err := root.Symlink(entry.Link, partial); err != nil {
			return err
		}
		return root.Rename(partial, name)
	}
	content, err := s.Open(ctx, source)
	if errors.Is(err, rouse.ErrInvalid) && entry.Size == 0 && entry.Path != "." {
		warnOfSpecial(source)
		return nil
	} else if err != nil {
		return err
	}
	defer content.Close()
	file, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, entry.Mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.MultiWriter(file, bar), content)
	if err = errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	return root.Rename(partial, name)
}
