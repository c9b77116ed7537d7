package manifest

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"path/filepath"
	"syscall"

	"github.com/rouse-proxy/rouse/internal/durable"
)

// Image lists the files of a memory image. A runtime restores damaged pages
// without noticing, and the guest could then write the damage to its disk.
type Image map[string]Checksum

// Checksum identifies a file's content.
type Checksum struct {
	Size   int64  `json:"size"`
	CRC32C uint32 `json:"crc32c"`
}

// ImageDir is where a sandbox's folder keeps its memory image.
func ImageDir(dir string) string { return filepath.Join(dir, "memory") }

// SealImage syncs the image in a sandbox's folder and returns its checksums.
func SealImage(dir string) (Image, error) {
	image, err := readImage(dir)
	for name := range image {
		err = errors.Join(err, durable.Sync(filepath.Join(ImageDir(dir), name)))
	}
	return image, errors.Join(err, durable.Sync(ImageDir(dir)))
}

// ErrDamaged means that an image will never be as it was sealed.
var ErrDamaged = errors.New("it is damaged")

// Verify checks that a sandbox's folder still holds the image that was sealed.
func (image Image) Verify(dir string) error {
	found, err := readImage(dir)
	switch {
	case errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.EIO):
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	case err == nil && !maps.Equal(found, image):
		return fmt.Errorf("%w: its checksum does not match", ErrDamaged)
	}
	return err
}

func readImage(dir string) (Image, error) {
	entries, err := os.ReadDir(ImageDir(dir))
	if err != nil {
		return nil, err
	}
	image := Image{}
	for _, entry := range entries {
		if image[entry.Name()], err = checksum(filepath.Join(ImageDir(dir), entry.Name())); err != nil {
			return nil, err
		}
	}
	return image, nil
}

func checksum(path string) (Checksum, error) {
	file, err := os.Open(path)
	if err != nil {
		return Checksum{}, err
	}
	defer file.Close()
	hash := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err := io.Copy(hash, file)
	return Checksum{Size: size, CRC32C: hash.Sum32()}, err
}
