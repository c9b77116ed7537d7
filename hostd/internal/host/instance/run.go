package instance

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/peers"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
)

// Run is the daemon's handle on the machine of a running or paused sandbox.
type Run struct {
	machine.Machine
	Agent *agentapi.Client
	// Life ends with the machine, and with it every call to the guest. Abort ends it, with the machine's fault as the cause.
	Life  context.Context
	Abort context.CancelCauseFunc
	// Rates are those that the machine is held to now, or nil if they are not known. The sandbox's turn guards them.
	Rates *sandbox.Rates
	// MayBeSaving means that a snapshot has failed since the machine last ran, and the runtime may still be writing it. The turn guards it too.
	MayBeSaving bool
	// Freezes counts the pauses, so that a health probe can tell that one overlapped it.
	Freezes atomic.Int64
	// ServiceEnded is set when the logs show that a run of a service has ended.
	ServiceEnded atomic.Bool
	// SettingsChanged gets a value when the sandbox's settings have been edited.
	SettingsChanged chan struct{}
	// Configurations rises before and after each call that may replace a service.
	Configurations atomic.Int64
	// ReadyPorts maps each sandbox.Port that the agent has called ready to the value of Configurations before it was asked.
	ReadyPorts sync.Map

	// takingLogs is a semaphore that is held from asking the agent for log lines until they are written,
	// which keeps the lines in order.
	takingLogs chan struct{}
}

// Link is the host's side of a machine's network.
type Link struct {
	machine.Gateway
	Peers *peers.Book
}

// BeginRun makes m the sandbox's machine. secret is the secret that its agent requires of callers.
func (t *Turn) BeginRun(m machine.Machine, secret string) *Run {
	r := &Run{Machine: m, Rates: new(sandbox.Rates), Agent: agentapi.NewClient(m.Dial, secret), SettingsChanged: make(chan struct{}, 1), takingLogs: make(chan struct{}, 1)}
	r.Life, r.Abort = context.WithCancelCause(context.Background())
	t.mu.Lock()
	defer t.mu.Unlock()
	t.run = r
	return r
}

// EndRun takes the machine from the sandbox, if it has one, and keeps what it has used for the meter.
func (t *Turn) EndRun() {
	if r := t.Run(); r != nil {
		used := r.Usage()
		t.mu.Lock()
		t.run, t.unmetered = nil, used
		t.mu.Unlock()
		r.LetGo()
	}
	t.CloseLink()
	t.Relays.Unlink()
}

// CloseLink stops serving the machine's peers.
func (i *Instance) CloseLink() {
	if link := i.Link.Swap(nil); link != nil {
		link.Peers.Close()
	}
}

// LetGo closes the daemon's handle on the machine, which goes on running.
func (r *Run) LetGo() {
	r.Abort(nil)
	r.Agent.CloseIdle()
	r.Detach()
}

// Bind returns a context that also ends with the machine.
func (r *Run) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(r.Life, cancel)
	return ctx, func() { stop(); cancel() }
}
