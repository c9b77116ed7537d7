package hostd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/cell"
	"github.com/rouse-proxy/rouse/hostd/internal/firecracker"
	"github.com/rouse-proxy/rouse/hostd/internal/gvisor"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
)

// runtime returns the name of the chosen runtime. Half a configuration for
// Firecracker still chooses it, so that a mistake is an error and not a downgrade.
func (c *Config) runtime() string {
	switch name := strings.ToLower(c.Runtime); {
	case name != "" && name != "auto":
		return name
	case c.Firecracker != "" || c.Jailer != "" || c.Kernel != "":
		return "firecracker"
	}
	return "gvisor"
}

func (c *Config) network() (config network.Config, err error) {
	if config.Egress.Allow, err = sandbox.ParseRanges("--egress-allow", c.EgressAllow); err != nil {
		return config, err
	}
	if config.Egress.Deny, err = sandbox.ParseRanges("--egress-deny", c.EgressDeny); err != nil {
		return config, err
	}
	for _, text := range c.DNS {
		server, err := netip.ParseAddrPort(text)
		if ip, ipErr := netip.ParseAddr(text); ipErr == nil {
			server, err = netip.AddrPortFrom(ip, 53), nil
		}
		if err != nil {
			return config, fmt.Errorf("--dns takes IP addresses, each with an optional port, not %q", text)
		}
		config.Resolvers = append(config.Resolvers, server)
	}
	if len(c.DNS) == 0 {
		config.Resolvers = network.SystemResolvers()
	}
	return config, nil
}

func (c *Config) firecracker() (config firecracker.Config, err error) {
	const hint = "install a release from https://github.com/firecracker-microvm/firecracker"
	if config.Firecracker, err = findProgram(c.Firecracker, "firecracker", hint); err != nil {
		return config, err
	}
	if config.Jailer, err = findProgram(cmp.Or(c.Jailer, filepath.Join(filepath.Dir(config.Firecracker), "jailer")), "jailer", hint); err != nil {
		return config, err
	}
	config.Kernel, err = filepath.Abs(c.Kernel)
	return config, err
}

func openRuntime(ctx context.Context, config Config, runDir string) (runtime machine.Runtime, err error) {
	networkConfig, err := config.network()
	if err != nil {
		return nil, err
	}
	block, err := cell.Open(ctx, runDir, networkConfig)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, block.Close())
		}
	}()
	if block.Pager, err = config.pager(); err != nil {
		return nil, err
	}
	if config.runtime() == "firecracker" {
		programs, err := config.firecracker()
		if err != nil {
			return nil, err
		}
		return firecracker.New(ctx, programs, block)
	}
	runsc, err := findProgram(config.Runsc, "rouse-runsc", buildHint)
	if err != nil {
		return nil, err
	}
	return gvisor.New(ctx, runsc, block)
}

// pager returns the path of rouse-pager, which is beside the agent.
func (c *Config) pager() (string, error) {
	if beside := filepath.Join(filepath.Dir(c.Agent), "rouse-pager"); c.Agent != "" && unix.Access(beside, unix.X_OK) == nil {
		return filepath.Abs(beside)
	}
	return findProgram("", "rouse-pager", buildHint)
}

const buildHint = "`make build` puts it in bin/"

// findProgram returns the absolute path of a program: the given one, or name beside this program or on PATH.
func findProgram(given, name, hint string) (string, error) {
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
	return "", fmt.Errorf("%s was not found at %s; %s", name, cmp.Or(given, candidates[0]+" or on PATH"), hint)
}
