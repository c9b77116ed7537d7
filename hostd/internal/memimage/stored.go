package memimage

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/chunks"
	"github.com/rouse-proxy/rouse/internal/pager"
)

// Stored is a sealed image, and the way to its bytes.
type Stored struct {
	Files manifest.Image
	pager.Image
}

// In returns the image of a folder. If its index is manifest.RemoteIndex, the caller must set its URLs and Key.
func In(dir string, image manifest.Image) Stored {
	return Stored{image, pager.Image{Dir: dir, Index: image.Index()}}
}

// ForRestore returns the image as a runtime takes it, and the step that must succeed before the guest runs. fresh means that
// this daemon has just sealed the image, and onDemand that the runtime can use a pager.
func (s Stored) ForRestore(fresh, onDemand bool) (machine.Image, func() error) {
	whole := machine.Image{Dir: manifest.ImageDir(s.Dir), Size: s.Files.Size()}
	switch {
	case fresh && !s.Files.IsChunked():
		return whole, func() error { return nil }
	case s.Index != "" && onDemand && IsLarge(s.Files):
		whole.Paged = &s.Image
		return whole, s.verifyIndex
	case s.Files.IsChunked():
		outlined := make(chan struct{})
		whole.Outlined = outlined
		return whole, func() error { return s.unpack(func() { close(outlined) }) }
	}
	return whole, func() error { return verifyFiles(s.Dir, s.Files.Files()) }
}

// verifyIndex checks that the index is the one that the manifest lists.
func (s Stored) verifyIndex() error {
	return verifyFiles(s.Dir, manifest.Image{s.Index: s.Files[s.Index]})
}

// Unpack writes the files of a chunked image into its folder, unsynced.
func (s Stored) Unpack() error { return s.unpack(func() {}) }

// unpack calls outlined once every file exists, and all but the largest are whole.
func (s Stored) unpack(outlined func()) error {
	if err := s.verifyIndex(); err != nil {
		return err
	}
	index, err := s.ReadIndex()
	if err != nil {
		return err
	}
	if free, err := disk.Free(s.Dir); err == nil && IsLarge(s.Files) && free < s.Files.Size()+roomToLeave {
		return fmt.Errorf("no space left on the host's disk for its memory image of %d MB", s.Files.Size()>>20)
	}
	if err := index.Create(s.Dir); err != nil || len(index.Files) == 0 {
		return err
	}
	largest, open := slices.MaxFunc(index.Files, func(a, b chunks.File) int { return cmp.Compare(a.Size(), b.Size()) }).Name, s.Opener()
	fill := func(isLargest bool) error {
		return chunks.Scan{Index: index.Only(func(name string) bool { return name == largest == isLargest }), Key: s.Key, Open: open}.Fill(s.Dir)
	}
	if err := fill(false); err != nil {
		return err
	}
	outlined()
	return fill(true)
}

// Inputs opens the image's files, which can then be read until done is called, whatever happens to their names. Every byte that is read is checked.
func (s Stored) Inputs() (inputs []chunks.Input, done func(), err error) {
	var set *chunks.Set
	if s.Index == "" {
		set, err = s.openUnindexed()
	} else if err = s.verifyIndex(); err == nil {
		set, err = s.Open()
	}
	if err != nil {
		return nil, nil, err
	}
	for _, listed := range set.Files {
		file, _ := set.File(listed.Name) // It is listed.
		inputs = append(inputs, chunks.Input{Name: listed.Name, Size: file.Size(), Data: file})
	}
	return inputs, set.Close, nil
}

// openUnindexed reads a small image, or one of the first release, to make the index that it lacks.
func (s Stored) openUnindexed() (*chunks.Set, error) {
	blocks := new(chunks.Index)
	if err := verifyInto(s.Dir, s.Files, blocks); err != nil {
		return nil, err
	}
	set, _ := blocks.Open(nil, chunks.Folder(s.Dir)) // Only a key can be wrong.
	if err := set.Hold(func(chunks.Pack) bool { return true }); err != nil {
		set.Close()
		return nil, err
	}
	return set, nil
}

// Verify reads the whole image. It calls yield between steps.
func (s Stored) Verify(yield func() error) error {
	inputs, done, err := s.Inputs()
	if err != nil {
		return err
	}
	defer done()
	buffer := make([]byte, 2<<20)
	for _, in := range inputs {
		for at := int64(0); at < in.Size; at += int64(len(buffer)) {
			if _, err := in.Data.ReadAt(buffer[:min(int64(len(buffer)), in.Size-at)], at); err != nil {
				return err
			} else if err := yield(); err != nil {
				return err
			}
		}
	}
	return nil
}
