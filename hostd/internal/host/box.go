package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// versionGap is more than the number of versions that are ever handed out
// without being saved. A daemon adds it at start, so that its reports outrank
// whatever its predecessor said and then forgot.
const versionGap = 1 << 16

// box is one sandbox. Asleep, it is this struct and nothing else.
type box struct {
	host *Host
	id   uuid.UUID
	dir  string
	log  *slog.Logger
	// life ends when a deletion begins or another host takes over, which cuts short the transition in progress.
	life context.Context
	doom context.CancelFunc
	// departed is set before life ends for the second reason.
	departed atomic.Bool

	reservedMB int // guarded by host.mu
	// queued is set while a new fork waits for its siblings to start.
	queued atomic.Bool
	// unconfigured means that the agent has yet to be told of a change. It is set only in a turn.
	unconfigured atomic.Bool

	// promoting keeps a fork from being both promoted and doomed.
	promoting sync.Mutex

	// turn is held for the whole of a transition, and guards the fields under it.
	turn           chan struct{}
	savedVersion   int64
	failures       int // failed starts and early crashes in a row
	cause          cause
	retiredAt      time.Time // when the turn of the latest sleep began
	turnBegan      time.Time
	runtimeTook    time.Duration // of the wake in progress
	spent          sandbox.Usage // by a machine that has ended since the meter was last published
	imageIsFresh   bool          // see source
	copiesASleeper bool          // so what before_sleep did there is yet to be undone
	requestID      string
	upload         *upload

	logs logs

	// opening is held for reading from when a relay is opened in the agent until it is listed here.
	opening sync.RWMutex

	mu        sync.Mutex // guards all below; man and run change only in a turn
	man       manifest.Manifest
	run       *run
	activeAt  time.Time
	activeFor string
	// portWait is how long after the last wake its request got a connection.
	portWait     time.Duration
	dialledEarly bool      // since the last pause
	sleepAfter   time.Time // when a sleep that failed may be tried again
	restartAfter time.Time // when a start that failed may be tried again
	// unsavable is why the guest is paused and not hibernated. It holds until the guest runs again.
	unsavable machine.Unsavable
	// waiters counts the clients that wait for the end of a command.
	waiters int
	claims  map[*claim]struct{}
	relays  map[*relayed]struct{}
	events  []sandbox.Event // that Redis may not have
}

// run is the machine of a running or paused sandbox.
type run struct {
	machine.Machine
	agent   *agentapi.Client
	freezes atomic.Int64
	changed chan struct{} // gets a value when the spec has been edited
	// takingLogs is held from asking the agent until its lines are filed, which keeps them in order.
	takingLogs chan struct{}
	// life ends with the machine, and with it every call to the guest.
	life context.Context
	end  context.CancelCauseFunc
}

func newBox(h *Host, m manifest.Manifest) *box {
	id := m.Record.ID
	b := &box{
		host: h, id: id, dir: filepath.Join(h.sandboxesDir(), id.String()), log: h.Log.With("sandbox", id),
		turn: make(chan struct{}, 1), savedVersion: m.Record.Version, man: m, activeAt: time.Now(),
	}
	b.life, b.doom = context.WithCancel(context.Background())
	return b
}

func shuttingDown() error {
	return sandbox.Errorf(sandbox.CodeShuttingDown, "the sandbox's host is shutting down")
}

// inTurn runs one transition. ctx bounds only the wait for the turn: once
// begun, a transition is ended by nothing but a deletion.
func (b *box) inTurn(ctx context.Context, transition func(context.Context) error) (sandbox.Report, error) {
	select {
	case b.turn <- struct{}{}:
		defer b.endTurn()
	case <-b.life.Done():
		return sandbox.Report{}, b.gone()
	case <-ctx.Done():
		return sandbox.Report{}, ctx.Err()
	}
	if b.life.Err() != nil {
		return sandbox.Report{}, b.gone()
	}
	if b.host.closing.Load() {
		return sandbox.Report{}, shuttingDown()
	}
	b.turnBegan, b.requestID = time.Now(), hostapi.RequestID(ctx)
	b.because(sandbox.ByRequest, "")
	err := transition(b.life)
	report := b.report()
	if b.life.Err() != nil && report.Record.State != sandbox.Deleted {
		err = b.gone()
	}
	return report, err
}

func (b *box) endTurn() {
	b.requestID = ""
	<-b.turn
}

// gone returns the error for a sandbox whose life has ended.
func (b *box) gone() error {
	if b.departed.Load() {
		return moved()
	}
	return sandbox.NotFound()
}

// call bounds one call to the runtime or the agent, so that every transition ends.
func (b *box) call(ctx context.Context, fn func(context.Context) error) error {
	return b.callWithClock(ctx, func(ctx context.Context, _ *time.Timer) error { return fn(ctx) })
}

// callWithClock is call for a function that stops and restarts the clock around work of the host's own.
func (b *box) callWithClock(ctx context.Context, fn func(context.Context, *time.Timer) error) error {
	limit := b.host.CallTimeout
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	clock := time.AfterFunc(limit, func() { cancel(fmt.Errorf("no answer within %v", limit)) })
	defer clock.Stop()
	return fn(ctx, clock)
}

func (b *box) manifest() manifest.Manifest {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.man
}

func (b *box) record() sandbox.Record { return b.manifest().Record }

func (b *box) current() *run {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.run
}

func (b *box) guest(m manifest.Manifest) machine.Guest {
	return machine.Guest{
		ID: b.id, Dir: b.dir, CPU: m.Record.CPU, MemoryMB: m.Record.MemoryMB, DiskGB: m.Record.DiskGB, Egress: m.Record.Egress,
		Rootfs: b.host.Templates.Rootfs(m.Record.TemplateID), Agent: b.host.agentPath(m.Agent), Secret: m.Secret,
		Config: agentapi.Config{Env: m.Env, Cwd: m.Cwd, Services: m.Record.Services},
	}
}

// enter returns m moved to state.
func enter(m manifest.Manifest, state sandbox.State) manifest.Manifest {
	m.Record.State, m.Record.Since = state, time.Now().UTC()
	if state != sandbox.Hibernated {
		m.Image, m.ResumeOnStart = nil, false
	}
	if !atRest(state) {
		m.Record.Durability = ""
	}
	return m
}

// save writes m without yet making it the sandbox's state.
func (b *box) save(m manifest.Manifest) error { return b.write(b.next(m)) }

// next returns m with the version and the meter that it would be published with now.
func (b *box) next(m manifest.Manifest) manifest.Manifest {
	m.Record.Version, m.Record.Meter = b.record().Version+1, b.meter(m)
	return m
}

func (b *box) write(m manifest.Manifest) error {
	if err := m.Save(b.dir); err != nil {
		return err
	}
	b.savedVersion = m.Record.Version
	return nil
}

// publish makes m the sandbox's state without saving it, which is right only
// for what recovery can work out again.
func (b *box) publish(m manifest.Manifest) { b.publishAs(m, "", "") }

// publishAs is publish with an event of the given kind, which a change of state needs none of.
func (b *box) publishAs(m manifest.Manifest, kind, detail string) {
	m.Record.Meter, b.spent = b.meter(m), sandbox.Usage{}
	if b.host.storage != nil && isLive(m.Record) && atRest(m.Record.State) && m.Record.Durability == "" {
		m.Record.Durability = sandbox.Replicating
	}
	b.mu.Lock()
	was := b.man.Record
	m.Record.Version = was.Version + 1
	b.man = m
	if m.Record.State != was.State {
		if kind = sandbox.EventState; m.Record.LastError != was.LastError {
			detail = m.Record.LastError
		}
	}
	if kind != "" {
		b.note(kind, was.State, detail)
	}
	b.mu.Unlock()
	if m.Record.Version-b.savedVersion > versionGap/2 && m.Save(b.dir) == nil {
		b.savedVersion = m.Record.Version
	}
	if m.Record.State != was.State {
		facts := []any{"was", was.State, "epoch", m.Record.Epoch, "reason", b.cause.reason}
		if b.requestID != "" {
			facts = append(facts, "request_id", b.requestID)
		}
		b.log.Info("sandbox is "+string(m.Record.State), facts...)
	}
	b.host.notice(was, m)
}

// notice tells whatever waits for a sandbox to change.
func (h *Host) notice(was sandbox.Record, m manifest.Manifest) {
	if isLive(was) && !isLive(m.Record) {
		h.live.Add(-1)
	}
	if !m.Record.DeadlineAt.Equal(was.DeadlineAt) {
		signal(h.deadlineSet)
	}
	if h.storage != nil && (m.Record.Durability == sandbox.Replicating || m.Stored && m.Record.State == sandbox.Deleted) {
		h.unreplicated.Add(was.ID)
	}
	h.changes.Add(was.ID)
}

// commit saves m and publishes it. After a failure the state is as it was.
func (b *box) commit(m manifest.Manifest) error {
	if err := b.save(m); err != nil {
		return sandbox.Errorf(sandbox.CodeFailed, "the host could not record the change: %v", err)
	}
	b.publish(m)
	return nil
}

// settle publishes a state that is already a fact, even if it cannot be saved.
func (b *box) settle(m manifest.Manifest) {
	if err := b.save(m); err != nil {
		b.log.Error("could not record the sandbox's state", "error", err)
	}
	b.publish(m)
}

// release ends the machine, if there is one, and frees all that it held.
func (b *box) release() error {
	b.mu.Lock()
	run := b.run
	b.run = nil
	b.mu.Unlock()
	if run != nil {
		b.spent = run.Usage()
		run.let()
		b.unlinkRelays()
	}
	// A deletion must not cut the clean-up short.
	err := b.call(context.Background(), func(ctx context.Context) error { return b.host.Runtime.Release(ctx, b.guest(b.manifest())) })
	if err != nil {
		b.log.Error("could not release the sandbox's machine", "error", err)
	}
	return errors.Join(err, b.host.reserve(b, 0, true))
}

func newRun(m machine.Machine, secret string) *run {
	r := &run{Machine: m, agent: agentapi.NewClient(m.Dial, secret), changed: make(chan struct{}, 1), takingLogs: make(chan struct{}, 1)}
	r.life, r.end = context.WithCancelCause(context.Background())
	return r
}

// let drops the daemon's hold on the machine.
func (r *run) let() {
	r.end(nil)
	r.agent.CloseIdle()
	r.Detach()
}

// bind returns a context that also ends with the machine.
func (r *run) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(r.life, cancel)
	return ctx, func() { stop(); cancel() }
}
