package host

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
)

// fakeRuntime counts how often each disk has been run, and so notices an image restored over a disk that has moved on.
type fakeRuntime struct {
	agent net.Listener

	mu       sync.Mutex
	machines map[uuid.UUID]*fakeProcess
	runs     map[uuid.UUID]int
	failNext string
	broken   []string
}

type fakeProcess struct {
	paused bool
	ended  chan struct{}
}

var errInjected = errors.New("injected fault")

func newFakeRuntime(dir string) (*fakeRuntime, error) {
	agent, err := net.Listen("unix", filepath.Join(dir, "agent.sock"))
	if err == nil {
		go func() { _ = http.Serve(agent, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) }()
	}
	return &fakeRuntime{agent: agent, machines: map[uuid.UUID]*fakeProcess{}, runs: map[uuid.UUID]int{}}, err
}

func (r *fakeRuntime) locked(fn func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fn()
}

func (r *fakeRuntime) fault(call string) (err error) {
	r.locked(func() {
		if r.failNext == call {
			r.failNext, err = "", errInjected
		}
	})
	return err
}

func (r *fakeRuntime) Name() string           { return "fake" }
func (r *fakeRuntime) Version() string        { return "1" }
func (r *fakeRuntime) Traits() machine.Traits { return machine.Traits{} }
func (r *fakeRuntime) Repair() error          { return nil }
func (r *fakeRuntime) Close() error           { return nil }

func (r *fakeRuntime) Create(_ context.Context, guest machine.Guest) error {
	return os.WriteFile(disk.Path(guest.Dir), nil, 0o600)
}

func (r *fakeRuntime) Start(ctx context.Context, guest machine.Guest, image string, cleared func() error) (machine.Machine, error) {
	if err := errors.Join(cleared(), r.fault("prepare")); err != nil {
		return nil, errors.Join(machine.ErrNeverRan, err)
	} else if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	r.locked(func() {
		if taken, _ := os.ReadFile(filepath.Join(image, "pages")); image != "" && string(taken) != strconv.Itoa(r.runs[guest.ID]) {
			r.broken = append(r.broken, "an image was restored over a disk that has run since")
		}
		if r.machines[guest.ID] != nil {
			r.broken = append(r.broken, "two machines on one disk")
		}
		r.runs[guest.ID]++
		r.machines[guest.ID] = &fakeProcess{ended: make(chan struct{})}
	})
	if err := r.fault("start"); err != nil {
		return nil, err
	}
	return r.Attach(ctx, guest)
}

func (r *fakeRuntime) Attach(_ context.Context, guest machine.Guest) (m machine.Machine, _ error) {
	r.locked(func() {
		if process := r.machines[guest.ID]; process != nil {
			detached := make(chan struct{})
			m = &fakeMachine{r, guest.ID, process, detached, sync.OnceFunc(func() { close(detached) })}
		}
	})
	return m, nil
}

func (r *fakeRuntime) Holding() (ids []uuid.UUID, _ error) {
	r.locked(func() { ids = slices.Collect(maps.Keys(r.machines)) })
	return ids, nil
}

func (r *fakeRuntime) Release(_ context.Context, guest machine.Guest) error {
	r.locked(func() {
		if process := r.machines[guest.ID]; process != nil {
			close(process.ended)
			delete(r.machines, guest.ID)
		}
	})
	return nil
}

type fakeMachine struct {
	*fakeRuntime
	id       uuid.UUID
	process  *fakeProcess
	detached chan struct{}
	detach   func()
}

func (m *fakeMachine) setPaused(call string, paused bool) error {
	err := m.fault(call)
	if err == nil {
		m.locked(func() { m.process.paused = paused })
	}
	return err
}

func (m *fakeMachine) Pause(context.Context) error  { return m.setPaused("pause", true) }
func (m *fakeMachine) Resume(context.Context) error { return m.setPaused("resume", false) }
func (m *fakeMachine) Sync() error                  { return m.fault("sync") }
func (m *fakeMachine) ImageSize() int64             { return 1 }
func (m *fakeMachine) Configured() bool             { return false }
func (m *fakeMachine) Ping(context.Context) error   { return nil }
func (m *fakeMachine) Usage() sandbox.Usage         { return sandbox.Usage{} }
func (m *fakeMachine) IP() string                   { return "" }
func (m *fakeMachine) Detach()                      { m.detach() }

func (m *fakeMachine) Paused() (paused bool) {
	m.locked(func() { paused = m.process.paused })
	return paused
}

func (m *fakeMachine) Snapshot(_ context.Context, image string) (err error) {
	m.locked(func() {
		if !m.process.paused {
			m.broken = append(m.broken, "a snapshot of a running machine")
		}
		err = os.WriteFile(filepath.Join(image, "pages"), []byte(strconv.Itoa(m.runs[m.id])), 0o600)
	})
	return errors.Join(err, m.fault("snapshot"))
}

func (m *fakeMachine) Dial(ctx context.Context, _ int) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", m.agent.Addr().String())
}

func (m *fakeMachine) Wait() error {
	select {
	case <-m.process.ended:
	case <-m.detached:
	}
	return errors.New("ended")
}

type fakeTemplates struct{ library.TemplateStore }

func (fakeTemplates) List() []sandbox.Template {
	return []sandbox.Template{{Name: sandbox.DefaultTemplate}}
}
func (fakeTemplates) Collect(map[string]bool) error { return nil }
func (fakeTemplates) Rootfs(string) string          { return "" }
