package hostd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rouse-proxy/rouse/hostd/internal/cgroup"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/firecracker"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
)

// Finding is the outcome of one check of the machine.
type Finding struct {
	Subject string
	// Problem says what is wrong and how to fix it. It is nil if all is well.
	Problem error
	// Optional marks a check that a daemon with this configuration can start without.
	Optional bool
}

// leastFreeDisk leaves room for a template, a sandbox's files and a memory image.
const leastFreeDisk = 2 << 30

// Diagnose checks that this machine can run a daemon with the configuration. It starts nothing.
func Diagnose(ctx context.Context, config Config) []Finding {
	// The data folder may not exist yet, and the filesystem that would hold it is what matters.
	dir, _ := filepath.Abs(config.Dir)
	for _, err := os.Stat(dir); err != nil && dir != "/"; _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	networkConfig, _ := config.network() // Check reports a bad network configuration.
	_, agentErr := findProgram(config.Agent, "rouse-agent", buildHint)
	_, busyboxErr := template.FindBusyBox(cmp.Or(config.BusyBox, "busybox"))
	return []Finding{
		{Subject: "root and flags", Problem: config.Check()},
		{Subject: "programs", Problem: errors.Join(agentErr, busyboxErr)},
		{Subject: "runtime " + config.runtime(), Problem: config.checkRuntime(ctx)},
		{Subject: "KVM", Problem: firecracker.CheckKVM(), Optional: config.runtime() != "firecracker"},
		{Subject: "userfaultfd, for Firecracker", Problem: firecracker.CheckUserfaultfd(), Optional: true},
		{Subject: "cgroups", Problem: cgroup.Check()},
		{Subject: "loop devices", Problem: disk.Check()},
		{Subject: "iptables", Problem: network.Check(networkConfig)},
		{Subject: "order of firewall rules", Problem: network.CheckOrder(networkConfig), Optional: true},
		{Subject: "firewalld", Problem: network.CheckFirewalld(ctx, networkConfig), Optional: true},
		{Subject: "reflink", Problem: checkReflink(ctx, dir), Optional: true},
		{Subject: "free disk", Problem: checkFreeDisk(dir), Optional: true},
	}
}

func (c *Config) checkRuntime(ctx context.Context) error {
	if _, err := c.pager(); err != nil {
		return err
	}
	if c.runtime() != "firecracker" {
		_, err := findProgram(c.Runsc, "rouse-runsc", buildHint)
		return err
	}
	programs, err := c.firecracker()
	if err == nil {
		_, err = firecracker.Check(ctx, programs)
	}
	return err
}

func checkReflink(ctx context.Context, dir string) error {
	work, err := os.MkdirTemp(dir, ".rouse-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	from := filepath.Join(work, "from")
	if os.WriteFile(from, []byte("probe"), 0o600) != nil || exec.CommandContext(ctx, "cp", "--reflink=always", from, from+".copy").Run() != nil {
		return fmt.Errorf("%s cannot share blocks between files, so each Firecracker disk is a full copy; put --dir on XFS or Btrfs", dir)
	}
	return nil
}

func checkFreeDisk(dir string) error {
	free, err := disk.Free(dir)
	if err == nil && free < leastFreeDisk {
		err = fmt.Errorf("%s has only %d MB free; make room, or choose another --dir", dir, free>>20)
	}
	return err
}
