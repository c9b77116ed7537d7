// Package cgroup holds a machine's processes in a control group that limits
// them, on cgroup v1 or v2.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	root     = "/sys/fs/cgroup"
	periodUS = 100_000
)

// controllers are the cgroup v1 controllers that a group uses. In v2, cpu also does the work of cpuacct.
var controllers = []string{"memory", "cpu", "cpuacct", "pids"}

// Group is a control group directly under the root, and so outside the
// daemon's own, where a service manager would end it with the daemon. The
// zero Group has no processes, and destroying it does nothing.
type Group struct {
	name string
	v2   bool
}

// Named returns the group with this name, which need not exist.
func Named(name string) Group {
	var fs unix.Statfs_t
	return Group{name: name, v2: unix.Statfs(root, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC}
}

// WithPrefix lists the groups whose names start with prefix.
func WithPrefix(prefix string) []Group {
	dirs, _ := filepath.Glob(Named(prefix + "*").dir("memory")) // The pattern is well formed.
	groups := make([]Group, len(dirs))
	for i, dir := range dirs {
		groups[i] = Named(filepath.Base(dir))
	}
	return groups
}

// Name returns the group's name.
func (g Group) Name() string { return g.name }

// Check makes sure that groups can be created with the controllers that they need.
func Check() error {
	top := Named("")
	var err error
	for _, controller := range controllers {
		if top.v2 {
			err = errors.Join(err, top.write(controller, "cgroup.subtree_control", "+"+strings.TrimSuffix(controller, "acct")))
		} else if accessErr := unix.Access(top.dir(controller), unix.W_OK); accessErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", top.dir(controller), accessErr))
		}
	}
	if err != nil {
		return fmt.Errorf("sandbox limits need the memory, cpu and pids cgroup controllers, writable under %s; "+
			"in a container, run it privileged in the host's cgroup namespace: %w", root, err)
	}
	return nil
}

func (g Group) dir(controller string) string {
	if g.v2 {
		return filepath.Join(root, g.name)
	}
	return filepath.Join(root, controller, g.name)
}

// file picks between the v1 and v2 names of a file.
func (g Group) file(v1, v2 string) string {
	if g.v2 {
		return v2
	}
	return v1
}

func (g Group) write(controller, file string, value any) error {
	handle, err := os.OpenFile(filepath.Join(g.dir(controller), file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(handle, value)
	return errors.Join(err, handle.Close())
}

func (g Group) read(controller, file string) []string {
	data, _ := os.ReadFile(filepath.Join(g.dir(controller), file)) // A group that is gone reads as empty.
	return strings.Fields(string(data))
}

// Create makes the group, with a limit on its processes and threads.
func (g Group) Create(tasks int) error {
	for _, controller := range controllers {
		if err := os.MkdirAll(g.dir(controller), 0o755); err != nil {
			return err
		}
	}
	// Swap would let a machine use more than its memory limit.
	if err := g.write("memory", g.file("memory.swappiness", "memory.swap.max"), 0); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return g.write("pids", "pids.max", tasks)
}

// LimitMemory sets the group's memory limit.
func (g Group) LimitMemory(megabytes int) error {
	return g.write("memory", g.file("memory.limit_in_bytes", "memory.max"), int64(megabytes)<<20)
}

// LimitCPU sets how many cores' worth of time the group gets.
func (g Group) LimitCPU(cores float64) error {
	quota := int(cores * periodUS)
	if g.v2 {
		return g.writeEnabled("cpu", "cpu.max", fmt.Sprint(quota, periodUS))
	}
	return errors.Join(g.write("cpu", "cpu.cfs_period_us", periodUS), g.write("cpu", "cpu.cfs_quota_us", quota))
}

// writeEnabled is write for cgroup v2 that turns the controller on if it is off. systemd turns off the controllers that none of its units asks for.
func (g Group) writeEnabled(controller, file string, value any) error {
	err := g.write(controller, file, value)
	if errors.Is(err, os.ErrNotExist) && Named("").write(controller, "cgroup.subtree_control", "+"+controller) == nil {
		return g.write(controller, file, value)
	}
	return err
}

// diskController is the cgroup v1 controller for disks. A group joins it only once it has a limit.
const diskController = "blkio"

// LimitDisk limits the group's reads from a block device, and its writes. 0 is no limit.
func (g Group) LimitDisk(device uint64, bytesPerSecond, iops int64) error {
	name, lifts := fmt.Sprintf("%d:%d", unix.Major(device), unix.Minor(device)), bytesPerSecond == 0 && iops == 0
	if _, err := os.Stat(filepath.Join(g.dir(diskController), g.file("", "io.max"))); err != nil && lifts {
		return nil
	}
	if g.v2 {
		limits := fmt.Sprintf("%s rbps=%d wbps=%[2]d riops=%d wiops=%[3]d ", name, bytesPerSecond, iops)
		return g.writeEnabled("io", "io.max", strings.ReplaceAll(limits, "=0 ", "=max "))
	}
	err := os.MkdirAll(g.dir(diskController), 0o755)
	for file, limit := range map[string]int64{"read_bps": bytesPerSecond, "write_bps": bytesPerSecond, "read_iops": iops, "write_iops": iops} {
		err = errors.Join(err, g.write(diskController, "blkio.throttle."+file+"_device", fmt.Sprint(name, " ", limit)))
	}
	for _, pid := range g.Pids() {
		if addErr := g.write(diskController, "cgroup.procs", pid); !errors.Is(addErr, unix.ESRCH) {
			err = errors.Join(err, addErr)
		}
	}
	return err
}

// OutOfMemory reports whether the kernel has killed a process of the group for its memory.
func (g Group) OutOfMemory() bool {
	return g.counter(g.file("memory.oom_control", "memory.events"), "oom_kill") > 0
}

// SharedMemory returns the bytes that the group holds in memory files, which is where gVisor keeps a guest's pages.
func (g Group) SharedMemory() int64 { return g.counter("memory.stat", "shmem") }

// Usage returns the memory that the group holds, apart from cached files, and the CPU time that it has used.
func (g Group) Usage() (bytes int64, cpu time.Duration) {
	bytes = g.SharedMemory() + g.counter("memory.stat", g.file("rss", "anon"))
	if g.v2 {
		return bytes, time.Duration(g.counter("cpu.stat", "usage_usec")) * time.Microsecond
	}
	nanoseconds, _ := strconv.ParseInt(strings.Join(g.read("cpuacct", "cpuacct.usage"), ""), 10, 64) // 0 once the group is gone.
	return bytes, time.Duration(nanoseconds)
}

func (g Group) counter(file, name string) int64 {
	fields := g.read("memory", file)
	if at := slices.Index(fields, name); at >= 0 {
		value, _ := strconv.ParseInt(fields[at+1], 10, 64)
		return value
	}
	return 0
}

// Add moves a process into the group.
func (g Group) Add(pid int) error {
	var err error
	for _, controller := range controllers {
		err = errors.Join(err, g.write(controller, "cgroup.procs", pid))
	}
	return err
}

// Pids lists the group's processes.
func (g Group) Pids() []int {
	if g.name == "" {
		return nil // The zero Group's folder would be the root, which lists every process.
	}
	var pids []int
	for _, field := range g.read("memory", "cgroup.procs") {
		// Processes outside our PID namespace are listed as 0.
		if pid, err := strconv.Atoi(field); err == nil && pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Destroy kills every process in the group and removes it.
func (g Group) Destroy(ctx context.Context) error {
	for g.name != "" {
		for _, pid := range g.Pids() {
			_ = unix.Kill(pid, unix.SIGKILL) // It may have ended already.
		}
		var err error
		// The memory controller's folder is removed last, because Pids reads it.
		for _, controller := range slices.Backward(append(slices.Clip(controllers), diskController)) {
			if err == nil || errors.Is(err, unix.ENOENT) {
				err = unix.Rmdir(g.dir(controller))
			}
		}
		if err == nil || errors.Is(err, unix.ENOENT) {
			return nil
		}
		if !errors.Is(err, unix.EBUSY) || ctx.Err() != nil {
			return fmt.Errorf("remove cgroup %s: %w", g.name, err)
		}
		time.Sleep(2 * time.Millisecond)
	}
	return nil
}
