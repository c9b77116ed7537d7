package memimage

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/chunks"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Pool is where a compaction finds the packs of an image's relatives: a folder for each family, with one more link to each pack.
// An image never depends on the pool, so the pool can be removed at any time. One goroutine at a time may use it.
type Pool struct{ Dir string }

// PoolIn returns the pool of a host's folder.
func PoolIn(hostDir string) Pool { return Pool{filepath.Join(hostDir, packsDir)} }

// Size returns how many packs the pool has, and the room that they take.
func (p Pool) Size() (packs int, bytes int64) {
	for _, family := range namesIn(p.Dir) {
		for _, name := range namesIn(filepath.Join(p.Dir, family)) {
			packs, bytes = packs+1, bytes+disk.Allocated(filepath.Join(p.Dir, family, name))
		}
	}
	return packs, bytes
}

// mostKnownPacks bounds the packs of a large family in which one compaction looks for its chunks.
const mostKnownPacks = 2048

// Compacted is an image whose packs are in the pool, and not yet in its own folder.
type Compacted struct {
	from   Stored
	family string
	index  *chunks.Index
}

// Compact stores the image's files, given as inputs, in packs. It changes nothing in the image's folder. It calls yield between steps.
func (p Pool) Compact(image Stored, inputs []chunks.Input, family uuid.UUID, yield func() error) (*Compacted, error) {
	c := &Compacted{from: image, family: filepath.Join(p.Dir, family.String())}
	if err := os.MkdirAll(c.family, 0o700); err != nil {
		return nil, err
	}
	open := func(pack chunks.Pack) (chunks.Source, error) {
		return chunks.Folder(c.family)(chunks.Pack{Name: path.Base(pack.Name)})
	}
	codec := chunks.Zstd
	if !IsLarge(image.Files) {
		codec = chunks.S2 // All of a small image is read before its guest runs.
	}
	var err error
	c.index, err = chunks.Writer{
		Known: c.known(), Prefix: packsDir + "/", Put: c.put, Yield: yield, Codec: codec,
		// A new image must not inherit the damage of an old one.
		Check: func(reused *chunks.Index) error { return chunks.Scan{Index: reused, Open: open}.Verify() },
	}.Write(inputs)
	return c, err
}

// known returns the contents of the family's packs. The image's own come first, and then those that most relatives use.
func (c *Compacted) known() *chunks.Index {
	own, names := namesIn(filepath.Join(c.from.Dir, packsDir)), namesIn(c.family)
	links := map[string]uint64{}
	for _, name := range names {
		links[name] = linkCount(filepath.Join(c.family, name))
	}
	for _, name := range own {
		links[name] = math.MaxUint64
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(links[b], links[a]) })
	known := new(chunks.Index)
	for _, name := range names[:min(len(names), mostKnownPacks)] {
		if contents, err := readContents(filepath.Join(c.family, name)); err == nil && len(contents.Packs) == 1 && path.Base(contents.Packs[0].Name) == name {
			known.Add(contents)
		}
	}
	return known
}

// put writes a pack: its chunks, an index of them, and the length of that index.
func (c *Compacted) put(data []byte, contents *chunks.Index) error {
	if free, err := disk.Free(c.family); err == nil && free < int64(len(data))+roomToLeave {
		return syscall.ENOSPC
	}
	trailer := contents.Encode()
	trailer = binary.LittleEndian.AppendUint32(trailer, uint32(len(trailer)))
	_, err := durable.Write(filepath.Join(c.family, path.Base(contents.Packs[0].Name)), io.MultiReader(bytes.NewReader(data), bytes.NewReader(trailer)), 0o600, nil)
	return err
}

// roomToLeave is the free space that neither a compaction nor a large unpacking takes, since running guests' writes fail on a full disk.
const roomToLeave = 64 << 20

func readContents(pack string) (*chunks.Index, error) {
	file, err := os.Open(pack)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var length uint32
	end, err := file.Seek(-4, io.SeekEnd)
	if err = cmp.Or(err, binary.Read(file, binary.LittleEndian, &length)); err != nil || int64(length) > end {
		return nil, cmp.Or(err, chunks.ErrDamaged)
	}
	data := make([]byte, length)
	if _, err := file.ReadAt(data, end-int64(length)); err != nil {
		return nil, err
	}
	return chunks.Decode(data)
}

// Install links the packs into the image's folder, and writes their index beside the files that they replace. The caller
// then saves the returned image in the manifest, and only after that calls Tidy.
func (c *Compacted) Install() (manifest.Image, error) {
	packs, names := filepath.Join(c.from.Dir, packsDir), packNames(c.index)
	if err := linkAll(c.family, packs, names); err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(packs, name)); err != nil {
			return nil, err // Somebody has emptied the pool.
		}
	}
	return WithIndex(c.from.Dir, c.from.Files, manifest.PacksIndex, c.index)
}

// Collect removes a family's packs that no image's folder links to.
func (p Pool) Collect(family uuid.UUID) error {
	dir := filepath.Join(p.Dir, family.String())
	err := removeAll(dir, slices.DeleteFunc(namesIn(dir), func(name string) bool { return linkCount(filepath.Join(dir, name)) > 1 }))
	_ = os.Remove(dir) // It stays if it has any pack.
	return err
}

// Families lists the families that have packs.
func (p Pool) Families() (families []uuid.UUID) {
	for _, name := range namesIn(p.Dir) {
		if family, err := uuid.Parse(name); err == nil {
			families = append(families, family)
		}
	}
	return families
}

func linkCount(path string) uint64 {
	var stat syscall.Stat_t
	_ = syscall.Lstat(path, &stat) // A file that is gone has none.
	return uint64(stat.Nlink)      //nolint:unconvert // The field is narrower on arm64.
}
