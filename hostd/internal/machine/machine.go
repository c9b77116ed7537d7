// Package machine is the contract between the host daemon and a runtime.
// Package machinetest checks a runtime against it.
package machine

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/layers"
	"github.com/rouse-proxy/rouse/internal/pager"
)

// ErrNeverRan marks a failed Start in which no guest code ran, so the disk is unchanged.
var ErrNeverRan = errors.New("the machine could not be prepared")

// Unsavable is the error of a Snapshot that was not tried, because it would have harmed the guest. Its value is the
// reason, in words for the user, and holds until the guest has run again.
type Unsavable string

func (u Unsavable) Error() string { return string(u) }

// Guest describes one sandbox to a runtime.
type Guest struct {
	ID uuid.UUID
	// Dir is the sandbox's own folder, where the runtime keeps its disk.
	Dir      string
	CPU      float64
	MemoryMB int
	DiskGB   int
	Egress   sandbox.Egress
	// Rootfs is the template's root filesystem, which must not be changed.
	Rootfs layers.Stack
	// Agent is the binary to run as the first process, and Secret is the secret that the agent requires of callers.
	Agent, Secret string
	// Config is the agent's configuration. Passing it at boot is optional, and only saves time.
	Config agentapi.Config
	// OnNetwork, if set, is given the machine's gateway before any guest code runs, and again by Attach.
	OnNetwork func(Gateway)
	// ResolvePeer, if set, answers the guest's lookups of its peers; see network.PeerResolver.
	ResolvePeer func(ctx context.Context, name string) (netip.Addr, error)
	// OnRefusal, if set, is told of a lookup that the egress rules have refused. It must not block.
	OnRefusal func(detail string)
}

// Gateway is the host's side of a machine's link. *network.Gateway documents each method.
type Gateway interface {
	DialKept(ctx context.Context, port int) (*net.TCPConn, error)
	ListenAsPeer(address netip.AddrPort) (*net.TCPListener, error)
	Inside(fn func() error) error
	SetEgress(rules sandbox.Egress) error
}

// Image is a memory image to restore. The zero Image means a boot.
type Image struct {
	// Dir has the files that Snapshot wrote, once Start's cleared has returned. Size is their length.
	Dir  string
	Size int64
	// Outlined, if set, is closed once those files exist, and all but the largest are whole. If it is nil they all are, though unchecked.
	Outlined <-chan struct{}
	// Paged, if set, is where a pager finds those files. Dir may then lack them.
	Paged *pager.Image
}

// IsBoot reports whether there is no image.
func (i Image) IsBoot() bool { return i.Dir == "" }

// Traits are the ways in which runtimes differ to the daemon.
type Traits struct {
	// RestoresFasterThanItBoots makes it worth creating sandboxes from a booted snapshot.
	RestoresFasterThanItBoots bool
	// GrowsUnderAnImage means that Start can restore a guest onto a larger disk.
	GrowsUnderAnImage bool
	// LoadsOnDemand means that Start takes an Image that is Paged.
	LoadsOnDemand bool
	// KeepsFreedBlocks means that a disk's image does not shrink by itself when the guest deletes a file.
	KeepsFreedBlocks bool
}

// Runtime starts machines. Calls for one guest never overlap, and each returns soon after its context ends.
type Runtime interface {
	// Name is the runtime's name on the record.
	Name() string
	// Version identifies the runtime's version. A memory image restores only under the version that took it.
	Version() string
	Traits() Traits
	// Repair restores what the machines need of the host, if another program has removed it.
	Repair() error
	// Create makes the guest's disk and syncs it.
	Create(ctx context.Context, guest Guest) error
	// Start boots the guest, or restores it from an image.
	// No guest code runs before cleared has returned nil, which lets the caller's
	// bookkeeping overlap the preparation. After a failure the caller must call Release.
	Start(ctx context.Context, guest Guest, image Image, cleared func() error) (Machine, error)
	// Attach finds the machine that an earlier daemon started. It returns nil if there is none.
	Attach(ctx context.Context, guest Guest) (Machine, error)
	// Holding lists the guests for which Release has something to free.
	Holding() ([]uuid.UUID, error)
	// Release ends the guest's machine, whole or half-started, and frees everything but its synced disk.
	Release(ctx context.Context, guest Guest) error
	// Close frees what the runtime itself holds. Machines keep running.
	Close() error
}

// Machine is a started guest.
type Machine interface {
	// Configured reports whether the agent was given Guest.Config as it booted.
	Configured() bool
	// Pause freezes every process. Pausing twice is harmless, and so is resuming twice.
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	Paused() bool
	// Snapshot writes the memory of a paused machine into an empty folder. The
	// machine survives a failure, and stays paused either way. See Unsavable.
	Snapshot(ctx context.Context, image string) error
	// ImageSize estimates the bytes that Snapshot would write.
	ImageSize() int64
	// Throttle replaces the limits on the machine's rates. A machine starts with none.
	Throttle(ctx context.Context, rates sandbox.Rates) error
	// Sync makes what the guest has written to its disk survive a power cut.
	Sync() error
	// Dial connects to a TCP port of the guest, from inside its namespace.
	Dial(ctx context.Context, port int) (net.Conn, error)
	// IP is the guest's address in that namespace.
	IP() string
	// Ping checks that the runtime still answers for a machine that is not paused.
	Ping(ctx context.Context) error
	// Usage returns what the machine holds and has used.
	Usage() sandbox.Usage
	// Wait returns once the machine has ended, with the cause as far as it is known.
	Wait() error
	// Detach lets go of a machine without ending it, and makes Wait return.
	Detach()
}
