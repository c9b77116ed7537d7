package hostapi

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// HeartbeatPath is where a host reports to an edge.
const HeartbeatPath = "/v1/hosts/heartbeat"

// Heartbeat renews a host's lease and carries what has changed.
type Heartbeat struct {
	Host HostInfo `json:"host"`
	// Beat identifies this heartbeat. The host never sends the same value twice.
	Beat      string             `json:"beat"`
	Reports   []sandbox.Report   `json:"reports"`
	Snapshots []sandbox.Snapshot `json:"snapshots,omitempty"`
	// Removed are snapshots that were deleted while the host was away, and that it may have reported since.
	Removed []sandbox.Snapshot `json:"removed,omitempty"`
	// Templates lists all the host's templates. It is left out if none has changed.
	Templates []HeldTemplate `json:"templates,omitempty"`
}

// HeartbeatReply answers a Heartbeat.
type HeartbeatReply struct {
	// Previous is the last Beat that Redis remembers. If the host remembers
	// another, Redis has lost writes and the host sends every record again.
	Previous string `json:"previous"`
	// Lease is how long the host counts as alive.
	Lease time.Duration `json:"lease"`
	// Overruled has Redis's record of each reported sandbox that has been deleted, or has passed to another host.
	Overruled []sandbox.Record `json:"overruled,omitempty"`
	// Features are the edge's.
	Features sandbox.Features `json:"features,omitempty"`
	// HostFeatures are those that all hosts have, apart from the lost ones.
	HostFeatures sandbox.Features `json:"host_features,omitempty"`
}

// HostInfo is what a host says of itself.
type HostInfo struct {
	ID             string           `json:"id"`
	Address        string           `json:"address"`
	Runtime        string           `json:"runtime"`
	RuntimeVersion string           `json:"runtime_version" doc:"A memory image restores only where this is the same."`
	CPUDigest      string           `json:"cpu_digest,omitempty" doc:"Of its CPU's features. A memory image may not restore where this differs."`
	Features       sandbox.Features `json:"features,omitempty" doc:"What it can do that the first release could not, separated by spaces."`
	AwaitsStorage  bool             `json:"awaits_storage,omitempty" doc:"Redis has lost its records, and it cannot send them all until object storage answers."`
	Cores          int              `json:"cores"`
	Capacity
	FreeMemoryMB int   `json:"free_memory_mb"`
	FreeDiskMB   int64 `json:"free_disk_mb" doc:"On the filesystem of its folder."`
	HasStorage   bool  `json:"has_storage" doc:"Whether it copies sleepers to object storage."`
	Draining     bool  `json:"draining"`
	Sandboxes    int   `json:"sandboxes"`
	Snapshots    int   `json:"snapshots"`
}

// Capacity is an amount of memory, CPU and disk: either a host's limits or its present load. A sandbox's memory and CPU
// count only while it has a machine.
type Capacity struct {
	MemoryMB int     `json:"memory_mb"`
	CPU      float64 `json:"cpu" doc:"As a limit, 0 is none."`
	DiskGB   int     `json:"disk_gb" doc:"As a limit, 0 is none."`
}

// HeldTemplate is a template that a host has.
type HeldTemplate struct {
	sandbox.Template
	// Replicated means that other hosts can fetch it from object storage.
	Replicated bool `json:"replicated,omitempty"`
}

// Holdings lists the sandboxes and snapshots on a host, which a drain has to move.
type Holdings struct {
	Sandboxes []uuid.UUID `json:"sandboxes"`
	Snapshots []uuid.UUID `json:"snapshots"`
}

// Ready returns nil if the host answers, and Redis is not known to lack any of its records.
func (c *Client) Ready(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, "/v1/ready", nil)
	return err
}

// Sync has the host send a heartbeat, and returns once Redis has all its records.
func (c *Client) Sync(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, "/v1/sync", nil)
	return err
}

// Drain starts or ends the host's drain, which outlasts its restarts.
func (c *Client) Drain(ctx context.Context, draining bool) error {
	_, err := call[struct{}](ctx, c, "/v1/drain", draining)
	return err
}

// Holdings lists the host's sandboxes and snapshots.
func (c *Client) Holdings(ctx context.Context) (Holdings, error) {
	return call[Holdings](ctx, c, "/v1/holdings", nil)
}
