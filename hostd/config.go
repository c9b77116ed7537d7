package hostd

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/setting"
)

const (
	defaultPauseLimit     = 30 * time.Minute
	defaultRuntimeTimeout = time.Minute
	defaultCompactAfter   = time.Minute
	defaultArchiveBelowMB = 2048
)

// Config configures a host daemon. Dir, ControlURL and Secret are required.
type Config struct {
	// Dir holds the host's templates, disks, memory images and manifests.
	Dir string
	// ControlURL is an edge's API, such as http://127.0.0.1:8080, or with TLS its
	// cluster listener. Several, separated by commas, are tried in turn.
	ControlURL string
	// Secret is shared with the edges.
	Secret string
	// Listen is where edges reach the daemon: unix:PATH, or a loopback IP and
	// port, or with TLS any IP and port. The default is a socket of its own under /run/rouse.
	Listen string
	// TLS is a folder from `rouse certs host`, and turns on mutual TLS with the edges.
	TLS string
	// Advertise is the host and port that edges dial over TLS. The default is Listen.
	Advertise string
	// Storage is the URL of an S3-compatible bucket that sleepers and snapshots are copied to.
	Storage string
	// StorageKey is the path of a file whose text encrypts the sandboxes and snapshots in Storage. Every host needs the same.
	StorageKey string
	// ArchiveBelowMB is the free disk space under which replicated sleepers leave the host's disk. The default is 2048, and a negative value is never.
	ArchiveBelowMB int
	// CompactAfter is how long a memory image stays as the runtime wrote it. The default is one minute.
	CompactAfter time.Duration
	// Runtime is "firecracker", "gvisor" or "auto", the default, which means
	// Firecracker if Firecracker or Kernel is set.
	Runtime string
	// Firecracker and Jailer are the paths of those programs. The first defaults to PATH, the second to the first's folder.
	Firecracker, Jailer string
	// Kernel is the path of the guest kernel for Firecracker.
	Kernel string
	// EgressAllow opens private ranges to guests, and EgressDeny closes more. Entries are in CIDR form.
	EgressAllow, EgressDeny []string
	// Registries are the image registries that templates may be pulled from. The default is none.
	Registries []string
	// DNS lists the resolvers for guests, each an IP with an optional port. The default is the host's own.
	DNS []string
	// Runsc, Agent and BusyBox are the paths of rouse-runsc, rouse-agent and a
	// static busybox. The first two default to this program's folder, then all to PATH.
	Runsc, Agent, BusyBox string
	// MemoryMB bounds the sum of memory_mb over running and paused sandboxes.
	// The default is twice the machine's memory, since few sandboxes use all of theirs.
	MemoryMB int
	// CPU bounds their sum of cpu, and DiskGB the sum of disk_gb over all sandboxes, when one is placed. The default is no limit.
	CPU    float64
	DiskGB int
	// Rates limit every sandbox, whose own settings can only be lower. The default is no limit.
	Rates sandbox.Rates
	// PauseLimit is how long a sandbox stays paused before it is hibernated. The default is 30 minutes.
	PauseLimit time.Duration
	// RuntimeTimeout bounds each boot, restore or other runtime call. A snapshot gets as long again for each 256 MB. The default is one minute.
	RuntimeTimeout time.Duration
	// ColdBoot makes every new sandbox boot, where it could start from a snapshot of its template.
	ColdBoot bool
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// AddFlags adds the flags for the fields that have defaults, apart from Listen, TLS and Advertise.
func (c *Config) AddFlags(flags *flag.FlagSet) {
	flags.StringVar(&c.Runtime, "runtime", "auto", "sandbox runtime: firecracker, gvisor, or auto for Firecracker if --kernel is given")
	flags.StringVar(&c.Firecracker, "firecracker", "", "path of firecracker (default: on PATH)")
	flags.StringVar(&c.Jailer, "jailer", "", "path of Firecracker's jailer (default: beside firecracker)")
	flags.StringVar(&c.Kernel, "kernel", "", "path of the guest kernel for Firecracker")
	flags.Func("egress-allow", "private `ranges` that guests may reach, separated by commas", appendTo(&c.EgressAllow))
	flags.Func("egress-deny", "further `ranges` that no guest may reach; 0.0.0.0/0 turns outbound networking off", appendTo(&c.EgressDeny))
	flags.Func("registry", "`registries` that templates may be pulled from, separated by commas (default: none)", appendTo(&c.Registries))
	flags.Func("dns", "`resolvers` for guests, separated by commas (default: the host's)", appendTo(&c.DNS))
	flags.StringVar(&c.Runsc, "runsc", "", "path of rouse-runsc (default: beside this program, or on PATH)")
	flags.StringVar(&c.Agent, "agent", "", "path of rouse-agent (default: beside this program, or on PATH)")
	flags.StringVar(&c.BusyBox, "busybox", "", "path of a static busybox for the base template (default: on PATH)")
	flags.IntVar(&c.MemoryMB, "memory-mb", 0, "total memory_mb of running and paused sandboxes (default: twice the machine's memory)")
	flags.Float64Var(&c.CPU, "cpu", 0, "place no sandbox beyond this total cpu of running and paused ones (default: no limit)")
	flags.IntVar(&c.DiskGB, "disk-gb", 0, "place no sandbox beyond this total disk_gb (default: no limit)")
	flags.Int64Var(&c.Rates.DiskMBPerSecond, "disk-mb-per-second", 0, "the most that each sandbox's disk reads and writes (default: no limit)")
	flags.Int64Var(&c.Rates.DiskIOPS, "disk-iops", 0, "the most operations a second on each sandbox's disk (default: no limit)")
	flags.Int64Var(&c.Rates.NetworkMBPerSecond, "network-mb-per-second", 0, "the most that each sandbox sends, and receives (default: no limit)")
	flags.StringVar(&c.Storage, "storage", "", "S3-compatible bucket to copy sleepers and snapshots to, as s3://BUCKET?region=REGION")
	flags.StringVar(&c.StorageKey, "storage-key", "", "`file` with the key that encrypts sandboxes and snapshots in the bucket; `openssl rand -hex 32` makes one")
	flags.IntVar(&c.ArchiveBelowMB, "archive-below-mb", defaultArchiveBelowMB, "with less free disk than this, the longest sleepers stay only in the bucket; -1 is never")
	flags.DurationVar(&c.CompactAfter, "compact-after", defaultCompactAfter, "how long a sandbox is hibernated before its memory image is compressed")
	flags.BoolVar(&c.ColdBoot, "cold-boot", false, "boot every new sandbox, and keep no snapshots of templates")
	flags.DurationVar(&c.PauseLimit, "pause-limit", defaultPauseLimit, "how long a sandbox stays paused before it is hibernated")
	flags.DurationVar(&c.RuntimeTimeout, "runtime-timeout", defaultRuntimeTimeout, "limit on each boot or restore; a snapshot gets this long again for each 256 MB")
}

func appendTo(list *[]string) func(string) error {
	return func(value string) error {
		*list = append(*list, strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })...)
		return nil
	}
}

// Check reports what would keep the daemon from starting, without changing anything.
func (c *Config) Check() error {
	_, controlErr := c.controlURLs()
	_, networkErr := c.network()
	_, keyErr := c.storageKey()
	rates := sandbox.RateChange{DiskMBPerSecond: &c.Rates.DiskMBPerSecond, DiskIOPS: &c.Rates.DiskIOPS, NetworkMBPerSecond: &c.Rates.NetworkMBPerSecond}
	ratesErr := setting.Apply(rates, new(sandbox.Rates), time.Time{})
	switch runtime := c.runtime(); {
	case runtime != "firecracker" && runtime != "gvisor":
		return fmt.Errorf("there is no runtime %q; use auto, firecracker or gvisor", c.Runtime)
	case runtime == "firecracker" && c.Kernel == "":
		return errors.New("the Firecracker runtime needs a guest kernel; prepare one with `rouse kernel`, and give it with --kernel")
	case networkErr != nil:
		return networkErr
	case checkStorage(c.Storage) != nil:
		return checkStorage(c.Storage)
	case keyErr != nil:
		return keyErr
	case ratesErr != nil:
		return ratesErr
	case c.Dir == "":
		return errors.New("a data folder is required; give one with --dir")
	case controlErr != nil:
		return controlErr
	case c.MemoryMB < 0 || !(c.CPU >= 0) || math.IsInf(c.CPU, 0) || c.DiskGB < 0 || c.PauseLimit < 0 || c.CompactAfter < 0 || c.RuntimeTimeout < 0:
		return errors.New("--memory-mb, --cpu, --disk-gb, --pause-limit, --compact-after and --runtime-timeout must be numbers that are not negative")
	case os.Geteuid() != 0:
		return errors.New("sandboxes need root, for mounts, network namespaces and cgroups; run this command with sudo")
	}
	return nil
}
