// Package memimage keeps the memory image in the folder of a sandbox or a snapshot. docs/storage.md describes its forms.
//
// An image is sealed as the runtime wrote it, so that a sleep waits for nothing else. Later it is compacted into packs of chunks.
// Copies of an image hold hard links to the same files, so the filesystem counts the references, and a crash cannot make it miscount.
package memimage

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/chunks"
	"github.com/rouse-proxy/rouse/internal/durable"
	"github.com/rouse-proxy/rouse/internal/pager"
)

// packsDir has a link to each pack of the sandbox's latest compacted image. The links stay while the sandbox runs, so
// that its next image can use the packs again.
const packsDir = "packs"

// smallImage is the size up to which an image is read whole before a restore, which is then quicker than starting a pager.
const smallImage = 64 << 20

// IsLarge reports whether an image is worth loading on demand.
func IsLarge(image manifest.Image) bool { return image.Size() > smallImage }

// InIndex returns the name that an index has for one of an image's files.
func InIndex(name string) string { return path.Join(pager.ImageDir, name) }

// IsInImage reports whether a name in an index is that of one of an image's files.
func IsInImage(name string) bool { return path.Dir(name) == pager.ImageDir }

// Seal syncs and checksums the image that a runtime has written in dir. own is the folder of the sandbox whose memory it is.
func Seal(dir, own string) (manifest.Image, error) {
	folder := manifest.ImageDir(dir)
	if hint, _ := os.ReadFile(filepath.Join(own, pager.WorkingSet)); len(hint) > 0 {
		if err := os.WriteFile(filepath.Join(folder, pager.WorkingSet), hint, 0o600); err != nil {
			return nil, err
		}
	}
	entries, err := os.ReadDir(folder)
	var syncs errgroup.Group
	image, blocks := manifest.Image{}, new(chunks.Index)
	for i := 0; i < len(entries) && err == nil; i++ {
		name := entries[i].Name()
		syncs.Go(func() error { return durable.Sync(filepath.Join(folder, name)) })
		image[name], err = checksum(dir, name, blocks)
	}
	if err == nil && IsLarge(image) {
		image, err = WithIndex(dir, image, manifest.BlocksIndex, blocks)
	}
	return image, errors.Join(err, syncs.Wait(), durable.Sync(folder))
}

// List takes the place of Seal for an image that is restored at once and then removed, and so need not be
// read or reach the disk. The result has no checksums, so any later use of the image would find it damaged.
func List(dir, _ string) (manifest.Image, error) {
	image := manifest.Image{}
	for _, name := range namesIn(manifest.ImageDir(dir)) {
		info, err := os.Stat(filepath.Join(manifest.ImageDir(dir), name))
		if err != nil {
			return nil, err
		}
		image[name] = manifest.Checksum{Size: info.Size()}
	}
	return image, nil
}

// WithIndex writes and syncs an index of an image's files, and returns the image with that index.
func WithIndex(dir string, image manifest.Image, name string, index *chunks.Index) (manifest.Image, error) {
	data, image := index.Encode(), image.Files()
	image[name] = manifest.Checksum{Size: int64(len(data)), CRC32C: chunks.Checksum(data)}
	err := durable.MkdirAll(manifest.ImageDir(dir), 0o700)
	if err == nil {
		_, err = durable.Write(filepath.Join(manifest.ImageDir(dir), name), bytes.NewReader(data), 0o600, nil)
	}
	return image, err
}

// checksum reads one of an image's files, and adds its blocks to an index.
func checksum(dir, name string, blocks *chunks.Index) (sum manifest.Checksum, _ error) {
	file, err := os.Open(filepath.Join(manifest.ImageDir(dir), name))
	if err != nil {
		return sum, err
	}
	defer file.Close()
	sum.Size, sum.CRC32C, err = blocks.AddInPlace(InIndex(name), file)
	return sum, err
}

// verifyFiles checks that files in the image's folder are as they were sealed.
func verifyFiles(dir string, files manifest.Image) error {
	return verifyInto(dir, files, new(chunks.Index))
}

// verifyInto is verifyFiles that also adds the files' blocks to an index.
func verifyInto(dir string, files manifest.Image, blocks *chunks.Index) error {
	for name, want := range files {
		switch found, err := checksum(dir, name, blocks); {
		case errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.EIO):
			return fmt.Errorf("%w: %w", chunks.ErrDamaged, err)
		case err != nil:
			return err
		case found != want:
			return fmt.Errorf("%w: its checksum does not match", chunks.ErrDamaged)
		}
	}
	return nil
}

// onDisk returns the entries of the image that are files in its folder.
func onDisk(image manifest.Image) manifest.Image {
	if name := image.Index(); image.IsChunked() {
		return manifest.Image{name: image[name]}
	}
	return image
}

// Link gives the folder to the image of the folder from. A restore never changes an image, so the two share its files and their
// cached pages. A file that is missing is noticed at the restore, and the copy then boots from its disk.
func Link(from, to string, image manifest.Image) error {
	err := linkAll(manifest.ImageDir(from), manifest.ImageDir(to), slices.Collect(maps.Keys(onDisk(image))))
	if err != nil || image.Index() != manifest.PacksIndex {
		return err
	}
	index, err := In(from, image).ReadIndex()
	if errors.Is(err, chunks.ErrDamaged) {
		return nil
	} else if err != nil {
		return err
	}
	return linkAll(filepath.Join(from, packsDir), filepath.Join(to, packsDir), packNames(index))
}

// Detach turns a compacted image back into plain files. A pack can hold pages that only another sandbox of the family has, so it must not leave the workspace.
func Detach(dir string, image manifest.Image) (manifest.Image, error) {
	if image.Index() != manifest.PacksIndex {
		return image, nil
	} else if err := In(dir, image).Unpack(); err != nil {
		return nil, err
	}
	return image.Files(), errors.Join(Tidy(dir, image.Files()), os.RemoveAll(filepath.Join(dir, packsDir)))
}

func packNames(index *chunks.Index) (names []string) {
	for _, pack := range index.Packs {
		names = append(names, path.Base(pack.Name))
	}
	return names
}

func linkAll(from, to string, names []string) error {
	err := durable.MkdirAll(to, 0o700)
	for _, name := range names {
		if linkErr := os.Link(filepath.Join(from, name), filepath.Join(to, name)); !errors.Is(linkErr, os.ErrNotExist) && !errors.Is(linkErr, os.ErrExist) {
			err = errors.Join(err, linkErr)
		}
	}
	return errors.Join(err, durable.Sync(to))
}

// namesIn lists a folder, which need not exist.
func namesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// StoredBytes returns the room that the image in dir takes, counting all that it shares with other images.
func StoredBytes(dir string, image manifest.Image) (total int64) {
	add := func(folder string, names []string) {
		for _, name := range names {
			total += disk.Allocated(filepath.Join(folder, name))
		}
	}
	add(manifest.ImageDir(dir), slices.Collect(maps.Keys(onDisk(image))))
	if image.Index() == manifest.PacksIndex {
		add(filepath.Join(dir, packsDir), namesIn(filepath.Join(dir, packsDir)))
	}
	return total
}

// IsTidy reports whether Tidy has nothing to do.
func IsTidy(dir string, image manifest.Image) bool {
	return len(straysIn(dir, image)) == 0 && (image != nil || len(namesIn(filepath.Join(dir, packsDir))) == 0)
}

func straysIn(dir string, image manifest.Image) []string {
	return slices.DeleteFunc(namesIn(manifest.ImageDir(dir)), func(name string) bool { _, listed := onDisk(image)[name]; return listed })
}

// Tidy removes what dir has beyond its image, which is nil if it has none. The sandbox must have no machine.
func Tidy(dir string, image manifest.Image) error {
	folder, packs := manifest.ImageDir(dir), filepath.Join(dir, packsDir)
	if image == nil {
		return errors.Join(os.RemoveAll(packs), os.RemoveAll(folder))
	}
	strays := straysIn(dir, image)
	// The stray files go last. If a crash leaves any pack behind, they show that there is work to do.
	if len(strays) > 0 && image.Index() == manifest.PacksIndex {
		index, err := In(dir, image).ReadIndex()
		if err != nil {
			return err
		}
		used := packNames(index)
		unused := slices.DeleteFunc(namesIn(packs), func(name string) bool { return slices.Contains(used, name) })
		if err := errors.Join(removeAll(packs, unused), durable.Sync(packs)); err != nil {
			return err
		}
	}
	return removeAll(folder, strays)
}

func removeAll(dir string, names []string) (err error) {
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
	}
	return err
}
