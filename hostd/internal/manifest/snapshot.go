package manifest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// snapshotFormat is the version of a snapshot's file and of the folder around it. As with a manifest, it is written only if the source has Needs.
const snapshotFormat = 2

// SnapshotFile is written last and removed first, so a folder without it is debris.
const SnapshotFile = "snapshot.json"

// Snapshot describes a snapshot's folder, which has a disk and, if Source lists one, a memory image.
type Snapshot struct {
	Format   int              `json:"format"`
	Snapshot sandbox.Snapshot `json:"snapshot"`
	// Source is the manifest of the sandbox as it was copied.
	Source Manifest `json:"source"`
}

// LoadSnapshot reads the file in a snapshot's folder.
func LoadSnapshot(dir string) (Snapshot, error) {
	var s Snapshot
	data, err := os.ReadFile(filepath.Join(dir, SnapshotFile))
	if err != nil {
		return s, err
	}
	err = json.Unmarshal(data, &s)
	switch {
	case s.Format > snapshotFormat:
		return s, fmt.Errorf("%s has format %d, and this release reads up to %d; %w", SnapshotFile, s.Format, snapshotFormat, ErrNewer)
	case err != nil:
		return s, fmt.Errorf("%s is damaged: %w", SnapshotFile, err)
	case s.Snapshot.ID != filepath.Base(dir):
		return s, fmt.Errorf("%s does not describe this snapshot", SnapshotFile)
	}
	return s, s.Source.Check()
}

// Save writes the file in a snapshot's folder, and syncs it.
func (s Snapshot) Save(dir string) error {
	if s.Format, s.Source = plainFormat, s.Source.Stamped(); s.Source.Needs != "" {
		s.Format = snapshotFormat
	}
	return save(filepath.Join(dir, SnapshotFile), s)
}
