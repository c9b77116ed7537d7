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

// blankSizes is how many sizes of guest have a blank waiting.
const blankSizes = 4

// size is all that gVisor has to know of a guest before it starts.
type size struct{ memoryMB, cpus int }

// sizeOf counts at least the two CPUs that the sentry needs to perform.
func sizeOf(guest machine.Guest) size { return size{guest.MemoryMB, max(2, int(math.Ceil(guest.CPU)))} }

// blank is a sandbox that runsc has created around an empty root, and that has run no code. Making
// it is half the work of a boot or a restore. Every machine starts from one, which no other ever uses.
type blank struct {
	place
	gofer *gofer
	// starter waits in the cell's cgroup, to boot or restore it.
	starter *launcher
	// boot is the file that the agent reads first.
	boot *os.File
	// strays are the processes of a create that was cut short, which runsc has not noted.
	strays []int
}

func (r *Runtime) makeBlank(ctx context.Context, size size) (*blank, error) {
	vacant, err := r.Vacant()
	b := &blank{place: place{vacant, r}}
	if err == nil {
		err = b.create(ctx, size)
	}
	if err != nil {
		b.discard()
		return nil, err
	}
	return b, nil
}

func (b *blank) create(ctx context.Context, size size) error {
	fd, err := unix.MemfdCreate("boot", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	b.boot = os.NewFile(uintptr(fd), "boot")
	creator, err := b.runtime.startLauncher(b.boot)
	if err != nil {
		return err
	}
	defer creator.discard()
	if b.starter, err = b.runtime.startLauncher(); err != nil {
		return err
	}
	if err := errors.Join(
		b.MakeNetwork(network.Veth), b.writeBundle(size), b.Group.LimitMemory(size.memoryMB), b.Group.Add(creator.pid()), b.Group.Add(b.starter.pid()),
	); err != nil {
		return err
	}
	if err := b.runsc(ctx, creator, "create", "--bundle", b.Dir, "--pid-file", b.Path(cell.PidFile), "--pass-fd=3:"+bootFD); err != nil {
		b.strays = b.Group.Pids()
		return err
	}
	b.gofer, err = openGofer(ctx, b.goferPid())
	return err
}

// takeBlank returns a blank that has been given to guest, on which the caller must call let.
func (r *Runtime) takeBlank(ctx context.Context, guest machine.Guest) (*blank, error) {
	b, err := r.blanks.Take(ctx, sizeOf(guest))
	if err == nil && !b.isWhole() {
		b.discard()
		b, err = r.makeBlank(ctx, sizeOf(guest))
	}
	if err != nil {
		return nil, err
	}
	was := b.Dir
	if err := b.Assign(guest); err != nil {
		b.discard()
		return nil, err
	}
	// runsc has noted where its folder is. After a crash Attach needs the file whole.
	state, err := os.ReadFile(b.Path(stateFile))
	if err == nil {
		err = os.WriteFile(b.Path("next-state"), bytes.ReplaceAll(state, []byte(was), []byte(b.Dir)), 0o600)
	}
	if err == nil {
		err = os.Rename(b.Path("next-state"), b.Path(stateFile))
	}
	if err != nil {
		b.let()
		return nil, err
	}
	return b, nil
}

// isWhole is false if one of its processes has been killed while it waited.
func (b *blank) isWhole() bool {
	pids := b.Group.Pids()
	return slices.Contains(pids, b.Pid()) && slices.Contains(pids, b.goferPid()) && !b.starter.hasEnded()
}

func (b *blank) writeBoot() error {
	return json.NewEncoder(b.boot).Encode(agentapi.Boot{Secret: b.Guest.Secret, Config: b.Guest.Config})
}

// let frees what only the start needs. The cell is then Release's to remove.
func (b *blank) let() {
	b.starter.discard()
	b.gofer.close()
	_ = b.boot.Close()
}

func (b *blank) discard() {
	b.let()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = b.Release(ctx, append(b.strays, b.goferPid())) // The next daemon removes what is left.
}
