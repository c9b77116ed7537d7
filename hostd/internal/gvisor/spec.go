package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
)

// agentPath is under /dev, a tmpfs, so that the agent leaves no trace on the disk.
const agentPath = "/dev/.rouse-agent"

// capabilities are root's inside gVisor's kernel, and grant nothing on the host.
var capabilities = []string{
	"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
	"CAP_NET_BIND_SERVICE", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT", "CAP_SYS_PTRACE",
}

// bootFD is the agent's descriptor for its agentapi.Boot.
const bootFD = "3"

// writeBundle writes the OCI bundle of a prepared machine, with stand-ins for the root and the agent. An image restores
// only onto the mounts that it was taken with, so a change to the mounts needs a change of Version too.
func (p place) writeBundle(size size) error {
	root, agent := p.Path("empty"), p.Path("empty-agent")
	// Each thread is costly under gVisor, so the agent starts with few. It lifts that limit at its first call.
	env := []string{agentapi.BootEnv + "=" + bootFD, "HOME=/root", "GOMAXPROCS=1"}
	spec, err := json.Marshal(specs.Spec{
		Version:  "1.1.0",
		Hostname: "sandbox",
		Root:     &specs.Root{Path: root},
		// rouse-runsc passes these to the sentry.
		Annotations: map[string]string{"rouse.sentry-flags": fmt.Sprintf("--total-memory=%d --cpu-num=%d", int64(size.memoryMB)<<20, size.cpus)},
		Process: &specs.Process{
			Args:         []string{agentPath},
			Env:          env,
			Cwd:          "/",
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
			Rlimits:      []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: 65536, Hard: 65536}},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs"},
			// The size is Linux's default. gVisor's own is half of the host's memory.
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{fmt.Sprintf("size=%dm", size.memoryMB/2)}},
			{Destination: agentPath, Type: "bind", Source: agent, Options: []string{"bind", "ro"}},
			// Left alone, gVisor would make /tmp a tmpfs, and a stop would lose its
			// files. Any entry prevents that, and one of an unknown type mounts nothing.
			{Destination: "/tmp", Type: "on-disk", Source: "none"},
		},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
			{Type: specs.NetworkNamespace, Path: network.GuestPath(p.Dir)},
		}},
	})
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(root+stagingDir, 0o755), os.WriteFile(agent, nil, 0o600), os.WriteFile(p.Path("config.json"), spec, 0o600))
}
