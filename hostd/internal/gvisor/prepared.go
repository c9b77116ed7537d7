package gvisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/cell"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
)

// preparedSizes is the number of guest sizes for which a prepared machine is kept waiting. While starts come in quick succession
// there is one of their size for each CPU, up to mostPrepared.
const preparedSizes, mostPrepared = 4, 16

// size is all that gVisor has to know of a guest before it starts.
type size struct{ memoryMB, cpus int }

// sizeOf returns a guest's size. It gives at least two CPUs, which the sentry needs to perform well.
func sizeOf(guest machine.Guest) size { return size{guest.MemoryMB, max(2, int(math.Ceil(guest.CPU)))} }

// preparedMachine is a gVisor sandbox that runsc has created around an empty root, and that has run no code. Making it is
// half the work of a boot or a restore. Every machine starts from a prepared machine, and none is used twice.
type preparedMachine struct {
	place
	gofer *gofer
	// starter waits in the cell's cgroup, to boot or restore the machine.
	starter *launcher
	// boot is the file that the agent reads first.
	boot *os.File
	// strays are the processes of a create that was cut short, which runsc has not noted.
	strays []int
	// afterStart, if set, runs once the starter has ended.
	afterStart func()
}

func (r *Runtime) prepareMachine(ctx context.Context, size size) (*preparedMachine, error) {
	vacant, err := r.Vacant()
	p := &preparedMachine{place: place{vacant, r}}
	if err == nil {
		err = p.create(ctx, size)
	}
	if err != nil {
		p.discard()
		return nil, err
	}
	return p, nil
}

func (p *preparedMachine) create(ctx context.Context, size size) error {
	fd, err := unix.MemfdCreate("boot", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	p.boot = os.NewFile(uintptr(fd), "boot")
	creator, err := p.runtime.startLauncher(p.boot)
	if err != nil {
		return err
	}
	defer creator.discard()
	if p.starter, err = p.runtime.startLauncher(); err != nil {
		return err
	}
	if err := errors.Join(
		p.MakeNetwork(network.Veth), p.writeBundle(size), p.Group.LimitMemory(size.memoryMB+overshootMB), p.Group.Add(creator.pid()), p.Group.Add(p.starter.pid()),
	); err != nil {
		return err
	}
	if err := p.runsc(ctx, creator, "create", "--bundle", p.Dir, "--pid-file", p.Path(cell.PidFile), "--pass-fd=3:"+bootFD); err != nil {
		p.strays = p.Group.Pids()
		return err
	}
	p.gofer, err = openGofer(ctx, p.goferPid())
	return err
}

// takePrepared assigns a prepared machine to guest and returns it. The caller must call closeStartResources on it.
func (r *Runtime) takePrepared(ctx context.Context, guest machine.Guest) (*preparedMachine, error) {
	p, err := r.prepared.Take(ctx, sizeOf(guest))
	if err == nil && !p.isAlive() {
		p.discard()
		p, err = r.prepareMachine(ctx, sizeOf(guest))
	}
	if err != nil {
		return nil, err
	}
	was := p.Dir
	if err := p.Assign(guest); err != nil {
		p.discard()
		return nil, err
	}
	// runsc's state file names the folder that Assign has just moved. The file is replaced by a rename, because after
	// a crash Attach needs it whole.
	state, err := os.ReadFile(p.Path(stateFile))
	if err == nil {
		err = os.WriteFile(p.Path("next-state"), bytes.ReplaceAll(state, []byte(was), []byte(p.Dir)), 0o600)
	}
	if err == nil {
		err = os.Rename(p.Path("next-state"), p.Path(stateFile))
	}
	if err != nil {
		p.closeStartResources()
		return nil, err
	}
	return p, nil
}

// isAlive returns false if one of the prepared machine's processes was killed while it waited.
func (p *preparedMachine) isAlive() bool {
	pids := p.Group.Pids()
	return slices.Contains(pids, p.Pid()) && slices.Contains(pids, p.goferPid()) && !p.starter.hasEnded()
}

func (p *preparedMachine) writeBoot() error {
	return json.NewEncoder(p.boot).Encode(agentapi.Boot{Secret: p.Guest.Secret, Config: p.Guest.Config})
}

// closeStartResources frees what only the start needs. The cell stays until Release removes it.
func (p *preparedMachine) closeStartResources() {
	if p.starter.discard(); p.afterStart != nil {
		p.afterStart()
	}
	p.gofer.close()
	_ = p.boot.Close()
}

func (p *preparedMachine) discard() {
	p.closeStartResources()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = p.Release(ctx, append(p.strays, p.goferPid())) // The next daemon removes what is left.
}
