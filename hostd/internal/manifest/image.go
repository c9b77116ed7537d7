package manifest

import (
	"maps"
	"path/filepath"

	"github.com/rouse-proxy/rouse/internal/pager"
)

// Image lists the files of a memory image. A runtime restores damaged pages
// without noticing, and the guest could then write the damage to its disk.
//
// It may also list one index, whose name says where the other files' bytes are. Package memimage works with each form.
type Image map[string]Checksum

// Checksum identifies a file's content.
type Checksum struct {
	Size   int64  `json:"size"`
	CRC32C uint32 `json:"crc32c"`
}

// The names of an image's index.
const (
	// BlocksIndex has a checksum for each block of the files, which are as the runtime wrote them.
	BlocksIndex = "blocks.index"
	// PacksIndex stands for files that are now chunks, in the sandbox's packs.
	PacksIndex = "packs.index"
	// RemoteIndex stands for files that are only in the sandbox's replica.
	RemoteIndex = "remote.index"
)

// ImageDir is where a sandbox's folder keeps its memory image.
func ImageDir(dir string) string { return filepath.Join(dir, pager.ImageDir) }

// Index returns the name of the image's index, or "" if it has none.
func (image Image) Index() string {
	for _, name := range []string{BlocksIndex, PacksIndex, RemoteIndex} {
		if _, listed := image[name]; listed {
			return name
		}
	}
	return ""
}

// IsChunked reports whether the image's files exist only as chunks.
func (image Image) IsChunked() bool {
	return image.Index() == PacksIndex || image.Index() == RemoteIndex
}

// Files returns the image without its index.
func (image Image) Files() Image {
	files := maps.Clone(image)
	delete(files, image.Index())
	return files
}

// Size returns the length of the image's files, however they are stored.
func (image Image) Size() (total int64) {
	for _, file := range image.Files() {
		total += file.Size
	}
	return total
}
