package sandbox

import (
	"cmp"
	"time"

	"github.com/google/uuid"
)

// AgentPort is where the agent listens inside every guest. It is never a preview.
const AgentPort = 1021

// Record is everything that is known about a sandbox outside its host. Its
// JSON form is stored, in manifests and in Redis: fields may be added, but
// never renamed or given another meaning.
type Record struct {
	ID        uuid.UUID `json:"id"`
	Workspace string    `json:"workspace"`
	CreatedAt time.Time `json:"created_at"`
	Host      string    `json:"host"`
	// SnapshotID names the snapshot that the sandbox was made from, if any.
	SnapshotID string `json:"snapshot_id,omitempty"`
	Lineage
	Spec
	Status
}

// Spec is what the user asked for.
type Spec struct {
	Name     string            `json:"name,omitempty"`
	Template string            `json:"template"`
	Metadata map[string]string `json:"metadata,omitempty"`
	CPU      float64           `json:"cpu"`
	MemoryMB int               `json:"memory_mb"`
	DiskGB   int               `json:"disk_gb"`
	Ports    []Port            `json:"ports,omitempty"`
	Services []Service         `json:"services,omitempty"`
	Egress   Egress            `json:"egress,omitzero"`
	// Volumes are the folders that an upgrade keeps, if the user has named them.
	Volumes []string `json:"volumes,omitempty"`
	// SecretNames are sorted. Only the host has the values.
	SecretNames []string `json:"secret_names,omitempty"`
	// Aliases are the IDs whose preview URLs the sandbox has taken over, and Successor is the sandbox that has taken over its own.
	Aliases   []uuid.UUID `json:"aliases,omitempty"`
	Successor uuid.UUID   `json:"successor,omitzero"`
	Clocks
	Doors
}

// forCopy returns the spec without what belongs to one sandbox alone.
func (s Spec) forCopy() Spec {
	s.Name, s.Metadata, s.Doors, s.AwakeUntil = "", nil, Access{}, time.Time{}
	s.Ports, s.Schedules, s.Aliases, s.Successor = withoutAddresses(s.Ports), nil, nil, uuid.Nil
	return s
}

// Status is what the owning host last decided.
type Status struct {
	State State     `json:"state"`
	Since time.Time `json:"since"`
	// Generation is the latest generation that the sandbox's owner has taken in object storage, and Version counts
	// changes. Together they order any two statuses of a sandbox.
	Generation int64 `json:"generation"`
	Version    int64 `json:"version"`
	// Epoch rises at every boot and restore.
	Epoch         int64         `json:"epoch"`
	Runtime       string        `json:"runtime,omitempty"`
	TemplateID    string        `json:"template_id,omitempty"`
	GuestIP       string        `json:"guest_ip,omitempty"`
	BootMS        int64         `json:"boot_ms,omitempty"`
	BootMode      BootMode      `json:"boot_mode,omitempty"`
	LastWake      *Wake         `json:"last_wake,omitempty"`
	LastError     string        `json:"last_error,omitempty"`
	DeletedReason DeletedReason `json:"deleted_reason,omitempty"`
	Meter         Meter         `json:"meter,omitzero"`
	// Durability is empty for LocalOnly. ReplicatedAt is the time of the latest replica, even one that is out of date.
	Durability   Durability `json:"durability,omitempty"`
	ReplicatedAt time.Time  `json:"replicated_at,omitzero"`
	// Archived means that only object storage has its disk and its memory image.
	Archived bool `json:"archived,omitempty"`
	// VisitedAt is about when a request or a call last used the sandbox. It is kept only while DeleteAfterSeconds is set.
	VisitedAt time.Time `json:"visited_at,omitzero"`
	// Crashing says which services keep crashing, and how.
	Crashing string `json:"crashing,omitempty"`
	// AgentFeatures are those of the agent that the guest last booted with, which it keeps until its next boot.
	AgentFeatures Features `json:"agent_features,omitempty"`
}

// Supersedes reports whether s is a later status than other.
func (s Status) Supersedes(other Status) bool {
	return cmp.Or(cmp.Compare(s.Generation, other.Generation), cmp.Compare(s.Version, other.Version)) > 0
}

// Durability says whether a sandbox or snapshot would outlive its host.
type Durability string

// The degrees of durability.
const (
	LocalOnly   Durability = "local_only"  // its present content is on its host alone
	Replicating Durability = "replicating" // its present content is being copied to object storage
	Replicated  Durability = "replicated"  // the copy has been read back and found whole
)

// BootMode says how a machine was last started.
type BootMode string

// The ways to start a machine.
const (
	BootCold     BootMode = "cold"
	BootSnapshot BootMode = "snapshot"
)

// DeletedReason says why a sandbox was deleted.
type DeletedReason string

// The reasons for a deletion.
const (
	DeletedByRequest    DeletedReason = "requested"
	DeletedByTTL        DeletedReason = "ttl"
	DeletedUnvisited    DeletedReason = "unvisited"
	DeletedByDeadline   DeletedReason = "deadline"
	DeletedByRunLimit   DeletedReason = "run_limit"
	DeletedCreateFailed DeletedReason = "create_failed"
	DeletedWithParent   DeletedReason = "parent_deleted"
	DeletedForSibling   DeletedReason = "sibling_promoted"
)

// Wake describes one return from sleep.
type Wake struct {
	At         time.Time `json:"at"`
	From       State     `json:"from"`
	DurationMS float64   `json:"duration_ms"`
	Reason     Reason    `json:"reason"`
	Request    string    `json:"request,omitempty" doc:"The request that woke it, without its query."`
	RuntimeMS  float64   `json:"runtime_ms" doc:"The part of duration_ms in which the machine was unpaused, restored or started."`
	GuestMS    float64   `json:"guest_ms" doc:"The part until its agent answered and had started the services."`
	HookMS     float64   `json:"hook_ms" doc:"The part in after_wake."`
	PortMS     float64   `json:"port_ms,omitempty" doc:"After duration_ms, how long the request's port took to accept."`
}

// Report is a host's account of one sandbox. Times are relative, so that
// Redis can put them on its own clock.
type Report struct {
	Record Record `json:"record"`
	// Idle is the time since the last activity that the host knows of.
	Idle time.Duration `json:"idle"`
	// IdleLimit is the idle time at which something is due; 0 is never.
	IdleLimit time.Duration `json:"idle_limit,omitempty"`
	// Alarm is the time until something is due regardless of activity; 0 is never.
	Alarm time.Duration `json:"alarm,omitempty"`
	// Usage is the usage of the present machine, which the record's meter does not include yet. Only an inspection sets it.
	Usage Usage `json:"usage,omitzero"`
	// Events are those that Redis may not have yet, oldest first.
	Events []Event `json:"events,omitempty"`
	// Forks are the reports of the other sandboxes that the call made or deleted.
	Forks []Report `json:"forks,omitempty"`
}
