// Package template keeps the immutable root filesystems that sandboxes start from.
//
// A template's folder is named by its ID, a digest of its content. A sandbox
// records that ID, so what an alias points to can change without touching it.
package template

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Store is the templates of one host.
type Store struct {
	dir     string
	aliases map[string]string
}

// Open opens the store in dir, and builds the base template from the busybox binary if it is new.
func Open(dir, busybox string) (*Store, error) {
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Store{dir: dir}
	base, err := s.addBase(busybox)
	if err != nil {
		return nil, fmt.Errorf("build the base template: %w", err)
	}
	s.aliases = map[string]string{sandbox.DefaultTemplate: base}
	return s, nil
}

// Aliases lists the names that Resolve knows.
func (s *Store) Aliases() []string { return slices.Sorted(maps.Keys(s.aliases)) }

// Resolve returns the ID that an alias stands for.
func (s *Store) Resolve(alias string) (string, error) {
	if id, ok := s.aliases[alias]; ok {
		return id, nil
	}
	return "", sandbox.Errorf(sandbox.CodeNoTemplate, "template %.80q does not exist; there is: %s", alias, strings.Join(s.Aliases(), ", "))
}

// Rootfs returns the folder that holds a template's files.
func (s *Store) Rootfs(id string) string { return filepath.Join(s.dir, id, "rootfs") }

// add has fill write a template's files, unless the template exists. It appears whole or not at all.
func (s *Store) add(id string, fill func(*os.Root) error) error {
	if _, err := os.Stat(s.Rootfs(id)); err == nil {
		return nil
	}
	partial := id + ".partial"
	if err := os.RemoveAll(filepath.Join(s.dir, partial)); err != nil {
		return err
	}
	if err := os.MkdirAll(s.Rootfs(partial), 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(s.Rootfs(partial))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := fill(root); err != nil {
		return err
	}
	if err := disk.Sync(s.dir); err != nil {
		return err
	}
	return durable.Rename(filepath.Join(s.dir, partial), filepath.Join(s.dir, id))
}
