// Package template keeps the immutable root filesystems that sandboxes start from.
//
// A template's folder is named by its ID, a digest of its content. A sandbox
// records that ID, so what a name points to can change without touching it.
package template

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/internal/durable"
)

const (
	indexFile   = "index.json"
	indexFormat = 1
	workPrefix  = "partial-"
)

// index is the stored list of names.
type index struct {
	Format    int                `json:"format"`
	Templates []sandbox.Template `json:"templates"`
}

// Store is the templates of one host.
type Store struct {
	dir  string
	base sandbox.Template

	mu        sync.Mutex // guards all below
	named     []sandbox.Template
	borrowers map[*Draft]bool
}

// Open opens the store in dir, and builds the base template from the busybox binary if it is new.
func Open(dir, busybox string) (*Store, error) {
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	stored := index{Format: indexFormat}
	data, err := os.ReadFile(filepath.Join(dir, indexFile))
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) || stored.Format != indexFormat {
		return nil, errors.Join(fmt.Errorf("%s is damaged, or is from a later release", filepath.Join(dir, indexFile)), err)
	}
	s := &Store{dir: dir, named: stored.Templates, borrowers: map[*Draft]bool{}}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), workPrefix) {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name())) // A folder that is not removed costs only disk.
		}
	}
	if err := s.addBase(busybox); err != nil {
		return nil, fmt.Errorf("build the base template: %w", err)
	}
	return s, nil
}

// List returns every template.
func (s *Store) List() []sandbox.Template {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]sandbox.Template{s.base}, s.named...)
}

// Index returns the name and the content of the file that gives a store the templates which List has returned.
func Index(listed []sandbox.Template) (name string, content any) {
	return indexFile, index{Format: indexFormat, Templates: listed[1:]} // Each store builds its own base.
}

// Draft is a template whose files are written, and that the store does not have yet.
type Draft struct {
	sandbox.Template
	store *Store
	work  string
	// borrowed are the templates that it may share files with. store.mu guards it.
	borrowed []string
}

// draft has fill write a template's files, and set its ID.
func (s *Store) draft(fill func(*Draft, *os.Root) error) (*Draft, error) {
	work, err := os.MkdirTemp(s.dir, workPrefix)
	if err != nil {
		return nil, err
	}
	d := &Draft{store: s, work: work}
	rootfs := filepath.Join(work, wholeDir)
	if err = errors.Join(os.Mkdir(rootfs, 0o755), os.Chmod(rootfs, 0o755)); err == nil {
		var root *os.Root
		if root, err = os.OpenRoot(rootfs); err == nil {
			err = errors.Join(fill(d, root), root.Close())
		}
	}
	if err == nil {
		err = disk.Sync(s.dir)
	}
	if err != nil {
		d.Discard()
		return nil, err
	}
	return d, nil
}

// Discard removes the draft's files, unless the store has taken them.
func (d *Draft) Discard() {
	_ = os.RemoveAll(d.work)
	d.store.mu.Lock()
	defer d.store.mu.Unlock()
	delete(d.store.borrowers, d)
}

// Has reports whether the store has a template's files.
func (s *Store) Has(id string) bool {
	_, err := os.Stat(s.Layers(id)[0])
	return err == nil
}

// Receive has fill write the files of a template that another host has made, for use in a workspace.
func (s *Store) Receive(id, workspace string, fill func(rootfs string) error) error {
	d, err := s.draft(func(d *Draft, root *os.Root) error {
		d.ID = id
		return fill(root.Name())
	})
	if err != nil {
		return err
	}
	defer d.Discard()
	if err := s.Share(d, workspace); err != nil {
		return err
	}
	return s.keep(d)
}

// Adopt lists a template that was received from another host under the name that it has there.
func (s *Store) Adopt(t sandbox.Template) error { return s.replace(t.Workspace, t.Name, t) }

// keep takes a draft's files, unless the store has the same already.
func (s *Store) keep(d *Draft) error {
	if s.Has(d.ID) {
		return nil
	}
	return durable.Rename(d.work, filepath.Join(s.dir, d.ID))
}

// Name stores a draft under a name, in place of what had that name in the workspace.
func (s *Store) Name(d *Draft, workspace, name string) (sandbox.Template, error) {
	d.Workspace, d.Name, d.CreatedAt = workspace, name, time.Now().UTC()
	if err := s.keep(d); err != nil {
		return sandbox.Template{}, err
	}
	return d.Template, s.replace(workspace, name, d.Template)
}

// Unname removes a name. Collect then removes the files.
func (s *Store) Unname(workspace, name string) error { return s.replace(workspace, name) }

func (s *Store) replace(workspace, name string, with ...sandbox.Template) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	named := slices.DeleteFunc(slices.Clone(s.named), func(t sandbox.Template) bool { return t.Workspace == workspace && t.Name == name })
	named = append(named, with...)
	data, err := json.MarshalIndent(index{Format: indexFormat, Templates: named}, "", "  ")
	if err == nil {
		_, err = durable.Write(filepath.Join(s.dir, indexFile), bytes.NewReader(data), 0o600, nil)
	}
	if err == nil {
		s.named = named
	}
	return err
}

// Collect removes the files of templates that have no name, are not in use, and are below no template that stays. It must not overlap Name.
func (s *Store) Collect(inUse map[string]bool) error {
	needed := map[string]bool{}
	for _, id := range append(s.namedOrBorrowed(), slices.Collect(maps.Keys(inUse))...) {
		ids, err := s.lineage(id)
		if err != nil {
			return err
		}
		for _, id := range ids {
			needed[id] = true
		}
	}
	entries, err := os.ReadDir(s.dir)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool {
		return !e.IsDir() || strings.HasPrefix(e.Name(), workPrefix) || needed[e.Name()]
	})
	// Changes go before their parents, so that after a crash every template that is left is complete.
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return len(s.Layers(b.Name())) - len(s.Layers(a.Name())) })
	for _, entry := range entries {
		// Renamed first, so that a half-removed template is never taken for a whole one.
		removing := filepath.Join(s.dir, workPrefix+entry.Name())
		if err := durable.Rename(filepath.Join(s.dir, entry.Name()), removing); err != nil {
			return err
		}
		err = errors.Join(err, os.RemoveAll(removing))
	}
	return err
}

func (s *Store) namedOrBorrowed() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := []string{s.base.ID}
	for _, t := range s.named {
		ids = append(ids, t.ID)
	}
	for d := range s.borrowers {
		ids = append(ids, d.borrowed...)
	}
	return ids
}
