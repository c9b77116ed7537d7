// Package cell manages the host resources around a machine, whatever its runtime: a run folder, a cgroup, a network and a
// watched process. Together these are the machine's cell.
package cell

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/cgroup"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
)

// A daemon attaches to machines that the previous release started, so these names stay.
const (
	// PidFile holds the ID of the process whose end is the machine's.
	PidFile = "pid"
	// groupLink's target is the name of the cgroup. A link is written in one step.
	groupLink = "cgroup"
)

// maxTasks bounds the host threads and processes behind one guest. Under gVisor
// each of a guest's 2,000 processes takes two of them, and more while several of its threads run.
const maxTasks = 16_384

// Block manages all the cells of one daemon.
type Block struct {
	runDir  string
	Network *network.Network
	// Pager is the path of rouse-pager.
	Pager string
}

// Open takes over the cells under runDir.
func Open(ctx context.Context, runDir string, config network.Config) (*Block, error) {
	if err := errors.Join(cgroup.Check(), disk.Check()); err != nil {
		return nil, err
	}
	// A runtime may leave its machine's process an orphan. As a subreaper the daemon adopts and reaps that process, even
	// where the system's init reaps nothing.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	b := &Block{runDir: runDir}
	err := b.removeVacant(ctx)
	if err == nil {
		b.Network, err = network.New(config, runDir)
	}
	return b, err
}

// Close frees what the daemon holds. Machines keep running.
func (b *Block) Close() error {
	held, err := b.Holding()
	return errors.Join(err, b.Network.Close(len(held) > 0))
}

// Repair restores what another program has removed from the host's firewall.
func (b *Block) Repair() error { return b.Network.EnsureFirewall() }

// Path returns a path in the daemon's run folder.
func (b *Block) Path(name string) string { return filepath.Join(b.runDir, name) }

func (b *Block) groupPrefix() string { return "rouse-" + filepath.Base(b.runDir) + "-" }

// Holding lists the guests that have a cell.
func (b *Block) Holding() ([]uuid.UUID, error) {
	entries, err := os.ReadDir(b.runDir)
	var ids []uuid.UUID
	for _, entry := range entries {
		if id, err := uuid.Parse(entry.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Cell is where one guest's machine lives.
type Cell struct {
	Guest machine.Guest
	Dir   string
	Group cgroup.Group // zero until the cell is made
	block *Block
	// gateway is open from Connect or Attach until Disconnect.
	gateway *network.Gateway
}

// Cell returns a guest's cell, which need not exist.
func (b *Block) Cell(guest machine.Guest) *Cell {
	c := b.cellAt(b.Path(guest.ID.String()))
	c.Guest = guest
	return c
}

func (b *Block) cellAt(dir string) *Cell {
	c := &Cell{Dir: dir, block: b}
	if name, err := os.Readlink(c.Path(groupLink)); err == nil {
		c.Group = cgroup.Named(name)
	}
	return c
}

// Path returns a path in the run folder.
func (c *Cell) Path(names ...string) string { return filepath.Join(c.Dir, filepath.Join(names...)) }

// Disk returns the path of the guest's disk image.
func (c *Cell) Disk() string { return disk.Path(c.Guest.Dir) }

// Make makes the run folder and the cgroup. After a failure the caller must call Release.
func (c *Cell) Make() error {
	group := cgroup.Named(c.block.groupPrefix() + rand.Text()[:10])
	err := os.Mkdir(c.Dir, 0o700)
	if err == nil {
		err = os.Symlink(group.Name(), c.Path(groupLink))
	}
	if err != nil {
		return err
	}
	c.Group = group
	return group.Create(maxTasks)
}

// MakeNetwork gives the cell its network, from which nothing leaves until Connect.
func (c *Cell) MakeNetwork(link network.Link) error { return c.block.Network.Create(c.Dir, link) }

// Connect lets the guest reach what its policy allows. Unless Attach then finds a machine, the caller must call Disconnect.
func (c *Cell) Connect() error { return c.openGateway(false) }

// openGateway opens the gateway unless it is open. running means that an earlier daemon started the machine.
func (c *Cell) openGateway(running bool) (err error) {
	if c.gateway != nil {
		return nil
	}
	guest := network.Guest{Egress: c.Guest.Egress, Peers: c.Guest.ResolvePeer, Refused: c.Guest.OnRefusal, Running: running}
	if c.gateway, err = c.block.Network.Open(c.Dir, guest); err == nil && c.Guest.OnNetwork != nil {
		c.Guest.OnNetwork(c.gateway)
	}
	return err
}

// Disconnect closes the daemon's handle on the cell's network, and leaves the network as it is.
func (c *Cell) Disconnect() {
	if c.gateway != nil {
		c.gateway.Close()
	}
}

// Release kills every process in the cell, detaches mounts in order, and waits
// until the disk is synced and free. orphans are processes that may have ended already.
func (c *Cell) Release(ctx context.Context, orphans []int, mounts ...string) error {
	// The two steps run in parallel, because each is mostly spent waiting for the kernel.
	var steps errgroup.Group
	steps.Go(func() error { return network.Remove(c.Dir) })
	steps.Go(func() error { return c.releaseMachine(ctx, orphans, mounts) })
	if err := steps.Wait(); err != nil {
		return err
	}
	return os.RemoveAll(c.Dir)
}

func (c *Cell) releaseMachine(ctx context.Context, orphans []int, mounts []string) error {
	orphans = append(append(orphans, c.Pid()), c.Group.Pids()...)
	if err := c.Group.Destroy(ctx); err != nil {
		return err
	}
	reap(ctx, orphans)
	for _, mount := range mounts {
		if err := disk.Detach(c.Path(mount)); err != nil {
			return err
		}
	}
	if c.Guest.Dir == "" {
		return nil
	}
	return disk.AwaitRelease(ctx, c.Disk())
}
