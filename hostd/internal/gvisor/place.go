package gvisor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/hostd/internal/cell"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
)

// The entries of a machine's run folder. A daemon attaches to machines that
// the previous release started, so these names stay.
const (
	diskMount  = "disk"
	rootMount  = "rootfs"
	pausedFile = "paused"
	logFile    = "runsc.log"
	// checkpointerFile holds the process ID and start time of a runsc that is taking a snapshot.
	checkpointerFile = "checkpointer"

	// Each machine has its own runsc root, so one container name serves for all.
	container = "guest"
	stateFile = container + "_sandbox:" + container + ".state"
)

// place is one guest's cell, with the runtime that runs runsc commands in it.
type place struct {
	*cell.Cell
	runtime *Runtime
}

func (r *Runtime) place(guest machine.Guest) place { return place{r.Cell(guest), r} }

// boostedCPU is the limit while the runtime itself is at work, in a start or a snapshot.
func (p place) boostedCPU() float64 { return p.Guest.CPU + 2 }

// runsc has l run one runsc command on the machine.
func (p place) runsc(ctx context.Context, l *launcher, args ...string) error {
	if err := os.WriteFile(p.Path(logFile), nil, 0o600); err != nil {
		return err
	}
	err := l.run(ctx, slices.Concat([]string{
		"--root=" + p.Dir, "--log=" + p.Path(logFile), "--platform=systrap", "--overlay2=none", "--ignore-cgroups",
		"--file-access-mounts=exclusive",
		// Set-ID bits act inside gVisor's kernel alone. On the host, the guest's files are mounted nosuid.
		"--allow-suid",
		// As on Linux, no signal from inside the guest can end or stop the agent.
		"--signal-unkillable-policy=linux",
		// The spec's paths and variables differ from start to start, and mean nothing to a restore.
		"--restore-spec-validation=ignore",
		// With its default setting, the gofer's network namespace leaves a mount behind.
		"--gofer-network-namespace=new",
		// The far ends of the guest's connections are gone after a restore, apart from those that rouse-runsc keeps.
		"--allow-live-tcp-migration=false",
	}, args, []string{container}))
	if err != nil {
		return fmt.Errorf("runsc %s: %s", args[0], cmp.Or(p.logTail(), err.Error()))
	}
	return nil
}

// logTail returns the start of the last error that runsc logged.
func (p place) logTail() string {
	log, err := os.Open(p.Path(logFile))
	if err != nil {
		return ""
	}
	defer log.Close()
	data, _ := io.ReadAll(io.LimitReader(log, 64<<10))
	var last struct{ Msg string }
	for line := range bytes.Lines(data) {
		_ = json.Unmarshal(line, &last) // Other lines are not errors.
	}
	message, _, _ := strings.Cut(last.Msg, "\n") // A stack trace may follow.
	return fmt.Sprintf("%.400s", message)
}

// runscState is what runsc has noted of a sandbox.
type runscState struct {
	Status   string
	GoferPid int
}

func (p place) state() (state runscState) {
	data, _ := os.ReadFile(p.Path(stateFile))
	_ = json.Unmarshal(data, &state) // A start that was cut short may have left none.
	return state
}

// goferPid returns the gofer's process ID. runsc leaves the gofer as an orphan, as it does the sentry.
func (p place) goferPid() int { return p.state().GoferPid }
