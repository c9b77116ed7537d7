package machinetest

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
)

// Fake is a runtime whose guests are goroutines, for the tests of the code above a runtime. It needs no privileges.
//
// A guest's disk and its memory image are small files in the usual places, so they can be copied, stored and moved. Both
// count how often the disk has been run, which is how Fake notices an image that is restored over a disk that has moved on.
//
// The calls that FailNext and Block take are prepare, start, restore, pause, resume, snapshot and sync.
type Fake struct {
	mu       sync.Mutex // guards all below, and the state of every fakeGuest
	guests   map[uuid.UUID]*fakeGuest
	failNext string
	blocked  map[string]chan struct{}
	misuses  []string
}

var errInjected = errors.New("injected fault")

// NewFake returns a runtime with no machines. Call PowerOff when the test ends.
func NewFake() *Fake {
	return &Fake{guests: map[uuid.UUID]*fakeGuest{}, blocked: map[string]chan struct{}{}}
}

func (r *Fake) locked(fn func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fn()
}

// FailNext makes the next call of this kind fail. An empty name calls that off.
func (r *Fake) FailNext(call string) { r.locked(func() { r.failNext = call }) }

// Block makes every call of this kind wait until unblock.
func (r *Fake) Block(call string) (unblock func()) {
	open := make(chan struct{})
	r.locked(func() { r.blocked[call] = open })
	return sync.OnceFunc(func() { close(open) })
}

// fault applies Block and FailNext to a call.
func (r *Fake) fault(ctx context.Context, call string) (err error) {
	var open chan struct{}
	r.locked(func() {
		if open = r.blocked[call]; r.failNext == call {
			r.failNext, err = "", errInjected
		}
	})
	if open != nil {
		select {
		case <-open:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

// Misuses lists the calls that would have harmed a real guest.
func (r *Fake) Misuses() (misuses []string) {
	r.locked(func() { misuses = slices.Clone(r.misuses) })
	return misuses
}

// State reports whether a sandbox has a machine, and whether that is paused.
func (r *Fake) State(id uuid.UUID) (exists, paused bool) {
	r.locked(func() {
		exists = r.guests[id] != nil
		paused = exists && r.guests[id].paused
	})
	return exists, paused
}

// PowerOff ends every machine, and leaves the disks.
func (r *Fake) PowerOff() {
	ids, _ := r.Holding() // It never fails, and neither does Release.
	for _, id := range ids {
		_ = r.Release(context.Background(), machine.Guest{ID: id})
	}
}

// Name implements machine.Runtime.
func (r *Fake) Name() string { return "fake" }

// Version implements machine.Runtime.
func (r *Fake) Version() string { return "1" }

// Traits implements machine.Runtime.
func (r *Fake) Traits() machine.Traits { return machine.Traits{} }

// Repair implements machine.Runtime.
func (r *Fake) Repair() error { return nil }

// Close implements machine.Runtime.
func (r *Fake) Close() error { return nil }

// Create implements machine.Runtime.
func (r *Fake) Create(_ context.Context, guest machine.Guest) error {
	return save(disk.Path(guest.Dir), fakeDisk{Files: map[string]string{}})
}

// Start implements machine.Runtime.
func (r *Fake) Start(ctx context.Context, guest machine.Guest, image machine.Image, cleared func() error) (machine.Machine, error) {
	g := &fakeGuest{runtime: r, diskPath: disk.Path(guest.Dir), memory: fakeMemory{Secret: guest.Secret}}
	err := errors.Join(cleared(), r.fault(ctx, "prepare"), load(g.diskPath, &g.disk))
	if err == nil && !image.IsBoot() {
		err = errors.Join(r.fault(ctx, "restore"), load(filepath.Join(image.Dir, "pages"), &g.memory))
	}
	if err != nil {
		return nil, errors.Join(machine.ErrNeverRan, err)
	} else if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	r.locked(func() {
		if !image.IsBoot() && g.memory.Runs != g.disk.Runs {
			r.misuses = append(r.misuses, "an image was restored over a disk that has run since")
		}
		if r.guests[guest.ID] != nil {
			r.misuses = append(r.misuses, "two machines on one disk")
		}
		g.disk.Runs++
		g.memory.Runs = g.disk.Runs
		if err = save(g.diskPath, g.disk); err == nil {
			g.boot()
			r.guests[guest.ID] = g
		}
	})
	if err = errors.Join(err, r.fault(ctx, "start")); err != nil {
		return nil, err
	}
	return r.Attach(ctx, guest)
}

// Attach implements machine.Runtime.
func (r *Fake) Attach(_ context.Context, guest machine.Guest) (m machine.Machine, _ error) {
	r.locked(func() {
		if g := r.guests[guest.ID]; g != nil {
			attached, detach := context.WithCancel(g.life)
			m = &fakeMachine{g, attached, detach}
		}
	})
	return m, nil
}

// Holding implements machine.Runtime.
func (r *Fake) Holding() (ids []uuid.UUID, _ error) {
	r.locked(func() { ids = slices.Collect(maps.Keys(r.guests)) })
	return ids, nil
}

// Release implements machine.Runtime.
func (r *Fake) Release(_ context.Context, guest machine.Guest) error {
	r.locked(func() {
		if g := r.guests[guest.ID]; g != nil {
			g.end()
			delete(r.guests, guest.ID)
		}
	})
	return nil
}

// fakeMachine is one daemon's hold on a guest.
type fakeMachine struct {
	*fakeGuest
	attached context.Context
	detach   func()
}

func (m *fakeMachine) setPaused(ctx context.Context, call string, paused bool) error {
	err := errors.Join(m.runtime.fault(ctx, call), m.life.Err())
	if err == nil {
		m.runtime.locked(func() { m.paused = paused })
		m.changed.Broadcast()
	}
	return err
}

func (m *fakeMachine) Pause(ctx context.Context) error  { return m.setPaused(ctx, "pause", true) }
func (m *fakeMachine) Resume(ctx context.Context) error { return m.setPaused(ctx, "resume", false) }
func (m *fakeMachine) Sync() error                      { return m.runtime.fault(m.life, "sync") }
func (m *fakeMachine) ImageSize() int64                 { return 1 }
func (m *fakeMachine) Configured() bool                 { return false }
func (m *fakeMachine) Ping(context.Context) error       { return m.life.Err() }
func (m *fakeMachine) Usage() sandbox.Usage             { return sandbox.Usage{} }
func (m *fakeMachine) IP() string                       { return "" }
func (m *fakeMachine) Detach()                          { m.detach() }

func (m *fakeMachine) Throttle(context.Context, sandbox.Rates) error { return nil }

func (m *fakeMachine) Paused() (paused bool) {
	m.runtime.locked(func() { paused = m.paused })
	return paused
}

func (m *fakeMachine) Snapshot(ctx context.Context, image string) (err error) {
	m.runtime.locked(func() {
		if !m.paused {
			m.runtime.misuses = append(m.runtime.misuses, "a snapshot of a running machine")
		}
		err = save(filepath.Join(image, "pages"), m.memory)
	})
	return errors.Join(err, m.runtime.fault(ctx, "snapshot"), m.life.Err())
}

func (m *fakeMachine) Dial(ctx context.Context, port int) (conn net.Conn, err error) {
	err = syscall.ECONNREFUSED
	// The lock keeps the guest from ending, after which its address could be another's.
	m.runtime.locked(func() {
		if server := m.ports[port]; server != nil && m.life.Err() == nil {
			conn, err = new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		}
	})
	return conn, err
}

func (m *fakeMachine) Wait() error {
	<-m.attached.Done()
	return errors.New("ended")
}

func save(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	// Emptying the file first, as os.WriteFile does, would make ext4 flush it at the close.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Truncate(int64(len(data))), file.Close())
}

func load(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
