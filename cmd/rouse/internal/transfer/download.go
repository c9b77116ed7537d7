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

// Download copies a file or a folder to dest, without what the patterns in exclude match. Whatever names and links the
// guest gives, it writes nowhere else.
func Download(ctx context.Context, s *rouse.Sandbox, source, dest string, exclude []string) error {
	excludes, err := rouse.ParseExcludes(exclude)
	if err != nil {
		return err
	}
	top, err := s.Stat(ctx, source)
	if err != nil {
		return err
	}
	top.Link = "" // A link that the user names is followed.
	folder, name, mode := dest, ".", entryOf(".", top).Mode.Perm()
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
	if top.IsDir {
		err := s.DownloadFolder(ctx, source, dest, rouse.FolderOptions{Exclude: exclude, Progress: bar, OnSpecial: warnOfSpecial})
		if !LacksArchives(err) {
			return err
		}
	}
	entries, err := list(ctx, s, source, entryOf(".", top), excludes)
	if err != nil {
		return err
	}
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

// list returns top and all that is under it and not excluded, parents first.
func list(ctx context.Context, s *rouse.Sandbox, source string, top Entry, excludes rouse.Excludes) ([]Entry, error) {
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
			if entry := entryOf(path.Join(entries[i].Path, found.Name), found); !excludes.Match(entry.Path, entry.Mode.IsDir()) {
				entries = append(entries, entry)
			}
		}
	}
	return entries, nil
}

// fetch downloads one file or link.
func fetch(ctx context.Context, s *rouse.Sandbox, source string, entry Entry, root *os.Root, name string, bar *progress.Bar) error {
	if entry.Link != "" {
		return place(root, name, func(at string) error { return root.Symlink(entry.Link, at) })
	}
	content, err := s.Open(ctx, source)
	if errors.Is(err, rouse.ErrInvalid) && entry.Size == 0 && entry.Path != "." {
		warnOfSpecial(source)
		return nil
	} else if err != nil {
		return err
	}
	defer content.Close()
	if err := place(root, name, func(at string) error { return create(root, at, entry.Mode, io.TeeReader(content, bar)) }); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	return nil
}

// place has write make an entry at another name, so that it replaces what is at name only once it is complete.
func place(root *os.Root, name string, write func(at string) error) error {
	partial := path.Join(path.Dir(name), ".rouse-"+rand.Text())
	err := write(partial)
	if err == nil {
		err = root.Rename(partial, name)
	}
	if err != nil {
		_ = root.Remove(partial)
	}
	return err
}

func create(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
