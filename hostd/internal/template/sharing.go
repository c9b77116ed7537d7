package template

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/layers"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// A template's folder has either wholeDir, or changesDir and a parentFile that names the template to which the changes apply.
// Files are compared, and not an image's layers, so that an archive or a saved sandbox shares as much as an image does.
const (
	wholeDir     = "rootfs"
	changesDir   = "changes"
	parentFile   = "parent.json"
	parentFormat = 1
)

const (
	// A new template's largest sampledFiles are looked for in the newest mostCandidates templates.
	sampledFiles, mostCandidates = 2000, 32
	// leastShared is the saving that is worth another layer.
	leastShared = 1 << 20
)

type parent struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
}

// lineage returns a template's ID, and then those of the templates below it.
func (s *Store) lineage(id string) ([]string, error) {
	for ids := []string{id}; len(ids) <= layers.MaxDepth; {
		var below parent
		data, err := os.ReadFile(filepath.Join(s.dir, ids[len(ids)-1], parentFile))
		if errors.Is(err, os.ErrNotExist) {
			return ids, nil
		} else if err != nil || json.Unmarshal(data, &below) != nil || below.Format != parentFormat {
			break
		}
		ids = append(ids, below.ID)
	}
	return nil, fmt.Errorf("a %s of the template %s is damaged, or is from a later release", parentFile, id)
}

// Layers returns the folders that hold a template's files. If they cannot be told, it returns one that does not exist.
func (s *Store) Layers(id string) (stack layers.Stack) {
	ids, err := s.lineage(id)
	if err != nil {
		return layers.Stack{filepath.Join(s.dir, id, parentFile+" is damaged")}
	}
	for _, id := range ids[:len(ids)-1] {
		stack = append(stack, filepath.Join(s.dir, id, changesDir))
	}
	return append(stack, filepath.Join(s.dir, ids[len(ids)-1], wholeDir))
}

// Share reduces a draft to its changes from the template that is most like it. It looks only at templates that the workspace
// may use, so the time that it takes says nothing of another workspace's. On a host that cannot stack folders it does nothing.
func (s *Store) Share(d *Draft, workspace string) error {
	whole := filepath.Join(d.work, wholeDir)
	probe := filepath.Join(d.work, "whiteout")
	if s.Has(d.ID) || layers.Hide(probe) != nil {
		return nil
	}
	files, err := layers.Files(whole)
	if err = errors.Join(err, os.Remove(probe)); err != nil {
		return err
	}
	s.borrow(d, workspace)
	id := s.mostAlike(d.borrowed, files)
	if id == "" {
		return nil
	}
	stack := s.Layers(id)
	_, release, err := append(layers.Stack{whole}, stack...).Merge()
	if err != nil {
		return nil // The draft stays whole.
	}
	release()
	base, release, err := stack.Merge()
	if err != nil {
		return err
	}
	defer release()
	data, _ := json.Marshal(parent{parentFormat, id}) // It has only a number and a string.
	if _, err = durable.Write(filepath.Join(d.work, parentFile), bytes.NewReader(data), 0o600, nil); err != nil {
		return err
	}
	return errors.Join(layers.Subtract(whole, base), os.Rename(whole, filepath.Join(d.work, changesDir)), disk.Sync(s.dir))
}

// borrow keeps the workspace's newest templates from being collected until the draft is discarded.
func (s *Store) borrow(d *Draft, workspace string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	visible := slices.DeleteFunc(slices.Clone(s.named), func(t sandbox.Template) bool { return !t.VisibleTo(workspace) })
	slices.SortFunc(visible, func(a, b sandbox.Template) int { return b.CreatedAt.Compare(a.CreatedAt) })
	for _, t := range visible[:min(len(visible), mostCandidates)] {
		d.borrowed = append(d.borrowed, t.ID)
	}
	s.borrowers[d] = true
}

// mostAlike returns the template that has the most bytes of files, or "" if sharing is not worth it. The templates
// below a candidate count too, and win unless the candidate saves more, so that versions of one image do not pile up.
func (s *Store) mostAlike(candidates []string, files []layers.File) (best string) {
	var bestSaving int64
	tried := map[string]bool{}
	for _, candidate := range candidates {
		ids, _ := s.lineage(candidate) // A damaged template is no candidate.
		for _, id := range slices.Backward(ids) {
			if stack := s.Layers(id); !tried[id] && len(stack) < layers.MaxDepth {
				tried[id] = true
				saving := sharedBytes(stack, files[:min(len(files), sampledFiles)]) - int64(len(stack))*leastShared
				// A parent outlives its name, so most of what it holds must be of use.
				if saving > bestSaving && 2*sharedBytes(stack, files) >= storedBytes(stack) {
					best, bestSaving = id, saving
				}
			}
		}
	}
	return best
}

func sharedBytes(stack layers.Stack, files []layers.File) (total int64) {
	dir, release, err := stack.Merge()
	if err != nil {
		return 0
	}
	defer release()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return 0
	}
	defer root.Close()
	for _, file := range files {
		if other, err := root.Lstat("." + file.Path); err == nil && layers.LooksAlike(file, other) {
			total += file.Size()
		}
	}
	return total
}

func storedBytes(stack layers.Stack) (total int64) {
	for _, dir := range stack {
		files, _ := layers.Files(dir) // What cannot be read fails the comparison later.
		for _, file := range files {
			total += file.Size()
		}
	}
	return total
}

// Files returns the names, in the store's folder, of all that holds a template with these layers.
func Files(stack layers.Stack) (names []string) {
	for _, dir := range stack {
		id := filepath.Base(filepath.Dir(dir))
		if names = append(names, filepath.Join(id, filepath.Base(dir))); filepath.Base(dir) == changesDir {
			names = append(names, filepath.Join(id, parentFile))
		}
	}
	return names
}
