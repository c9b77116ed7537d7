package sandbox

import (
	"strings"
	"time"

	"github.com/google/uuid"
)

// MaxForks is the most children that one call makes.
const MaxForks = 64

// Snapshot is a copy of a sandbox from which others can be made. Its JSON form is stored, on its host and in Redis.
type Snapshot struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Workspace string    `json:"workspace"`
	SandboxID uuid.UUID `json:"sandbox_id"`
	CreatedAt time.Time `json:"created_at"`
	Host      string    `json:"host"`
	// HasMemory is false if the sandbox was stopped, and its copies then boot.
	HasMemory bool  `json:"has_memory"`
	SizeBytes int64 `json:"size_bytes"`
	Spec      Spec  `json:"spec"`
	// Runtime is the only runtime that can run the snapshot's copies. Durability is empty for LocalOnly.
	Runtime    string     `json:"runtime,omitempty"`
	Durability Durability `json:"durability,omitempty"`
}

const snapshotPrefix = "snap-"

// SnapshotID returns the ID of the snapshot with this UUID.
func SnapshotID(id uuid.UUID) string { return snapshotPrefix + id.String() }

// ParseSnapshotID reads a snapshot's ID in either letter case, and returns its UUID.
func ParseSnapshotID(text string) (uuid.UUID, bool) {
	rest, prefixed := strings.CutPrefix(keyword(text), snapshotPrefix)
	id, ok := ParseID(rest)
	return id, ok && prefixed
}

// NoSnapshot returns the one error for a snapshot that is unknown, deleted or another workspace's.
func NoSnapshot() error { return Errorf(CodeNoSnapshot, "there is no such snapshot") }

// Lineage ties a fork to the sandbox that it was copied from.
type Lineage struct {
	ParentID uuid.UUID `json:"parent_id,omitzero"`
	// TreeID is shared by the forks of one call.
	TreeID   string `json:"tree_id,omitempty"`
	Promoted bool   `json:"promoted,omitempty"`
}

// Dependent reports whether the sandbox is deleted with its parent.
func (l Lineage) Dependent() bool { return l.ParentID != uuid.Nil && !l.Promoted }

// ForkRequest is how a fork differs from its parent.
type ForkRequest struct {
	Metadata map[string]string `json:"metadata,omitempty"`
	DiskGB   *int              `json:"disk_gb,omitempty" enum:"10,20,40"`
}

// Spec checks the request, and returns the spec of a fork of parent.
func (r ForkRequest) Spec(parent Spec) (Spec, error) {
	if err := checkMetadata(r.Metadata); err != nil {
		return parent, err
	}
	parent = parent.forCopy()
	parent.Metadata = r.Metadata
	return parent.With(Change{DiskGB: r.DiskGB}, time.Time{})
}
