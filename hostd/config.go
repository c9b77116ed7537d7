package hostd

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/hostd/internal/gvisor"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
)

const (
	defaultPauseLimit     = 30 * time.Minute
	defaultRuntimeTimeout = time.Minute
)

// Config configures a host daemon. Dir, ControlURL and Secret are required.
type Config struct {
	// Dir holds the host's templates, disks, memory images and manifests.
	Dir string
	// ControlURL is an edge's API, such as http://127.0.0.1:8080.
	ControlURL string
	// Secret is shared with the edges.
	Secret string
	// Listen is where edges reach the daemon: unix:PATH, or a loopback IP and
	// port. The default is a socket of its own under /run/rouse.
	Listen string
	// Runtime is "auto" (the default) or "gvisor".
	Runtime string
	// Runsc, Agent and BusyBox are the paths of rouse-runsc, rouse-agent and a
	// static busybox. The first two default to this program's folder, then all to PATH.
	Runsc, Agent, BusyBox string
	// MemoryMB bounds the sum of memory_mb over running and paused sandboxes.
	// The default is twice the machine's memory, since few sandboxes use all of theirs.
	MemoryMB int
	// PauseLimit is how long a sandbox stays paused before it is hibernated. The default is 30 minutes.
	PauseLimit time.Duration
	// RuntimeTimeout bounds each boot, restore, snapshot or other runtime call. The default is one minute.
	RuntimeTimeout time.Duration
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// AddFlags adds the flags for the fields that have defaults, apart from Listen.
func (c *Config) AddFlags(flags *flag.FlagSet) {
	flags.StringVar(&c.Runtime, "runtime", "auto", "sandbox runtime: auto or gvisor")
	flags.StringVar(&c.Runsc, "runsc", "", "path of rouse-runsc (default: beside this program, or on PATH)")
	flags.StringVar(&c.Agent, "agent", "", "path of rouse-agent (default: beside this program, or on PATH)")
	flags.StringVar(&c.BusyBox, "busybox", "", "path of a static busybox for the base template (default: on PATH)")
	flags.IntVar(&c.MemoryMB, "memory-mb", 0, "total memory_mb of running and paused sandboxes (default: twice the machine's memory)")
	flags.DurationVar(&c.PauseLimit, "pause-limit", defaultPauseLimit, "how long a sandbox stays paused before it is hibernated")
	flags.DurationVar(&c.RuntimeTimeout, "runtime-timeout", defaultRuntimeTimeout, "limit on each boot, restore or snapshot")
}

// Check reports what would keep the daemon from starting, without changing anything.
func (c *Config) Check() error {
	control, err := url.Parse(c.ControlURL)
	switch runtime := strings.ToLower(c.Runtime); {
	case runtime != "" && runtime != "auto" && runtime != "gvisor":
		return fmt.Errorf("runtime %q is not available; use auto or gvisor", c.Runtime)
	case c.Dir == "":
		return errors.New("a data folder is required; give one with --dir")
	case err != nil || control.Host == "" || control.Scheme != "http" && control.Scheme != "https":
		return fmt.Errorf("the control URL must be like http://127.0.0.1:8080, not %q", c.ControlURL)
	case c.MemoryMB < 0 || c.PauseLimit < 0 || c.RuntimeTimeout < 0:
		return errors.New("--memory-mb, --pause-limit and --runtime-timeout cannot be negative")
	case os.Geteuid() != 0:
		return errors.New("sandboxes need root, for mounts, network namespaces and cgroups; run this command with sudo")
	}
	return nil
}

func openRuntime(ctx context.Context, config Config, runDir string) (machine.Runtime, error) {
	runsc, err := findProgram(config.Runsc, "rouse-runsc")
	if err != nil {
		return nil, err
	}
	return gvisor.New(ctx, runsc, runDir)
}

// findProgram returns the absolute path of one of Rouse's own programs.
func findProgram(given, name string) (string, error) {
	candidates := []string{given}
	if given == "" {
		self, _ := os.Executable()
		candidates = []string{filepath.Join(filepath.Dir(self), name), name}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%s was not found at %s; `make build` puts it in bin/", name, candidates[0])
}
