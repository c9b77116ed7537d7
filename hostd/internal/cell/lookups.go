package cell

import (
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/internal/pager"
)

// lookupsFile is the part of a memory image that has the addresses which the guest has looked up, and may remember. As one
// of the image's files it is checksummed, and goes wherever the guest's memory does: into forks, snapshots and replicas.
// Only a guest with names in its egress rules has it.
const lookupsFile = "lookups.jsonl"

// SaveLookups adds the guest's lookups to the memory image that is being written in a folder.
func (p *Process) SaveLookups(image string) error {
	saved := p.gateway.Guard.Save()
	if len(saved) == 0 {
		return nil
	}
	return os.WriteFile(filepath.Join(image, lookupsFile), saved, 0o600)
}

// RestoreLookups opens the addresses that the guest in an image has looked up, as far as its rules still allow them.
// It must come after Connect, and after the start is cleared.
func (c *Cell) RestoreLookups(image machine.Image) error {
	if image.IsBoot() || c.gateway == nil || !c.gateway.Guard.HasNames() {
		return nil
	}
	saved, err := readFromImage(image, lookupsFile)
	if err != nil {
		return nil //nolint:nilerr // The image may have no such file. Without it, the guest only has to look its names up again.
	}
	return c.gateway.Guard.Restore(saved)
}

func readFromImage(image machine.Image, name string) ([]byte, error) {
	if image.Paged == nil {
		return os.ReadFile(filepath.Join(image.Dir, name))
	}
	set, err := image.Paged.Open()
	if err != nil {
		return nil, err
	}
	defer set.Close()
	file, err := set.File(path.Join(pager.ImageDir, name))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
}
