package rig

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
)

// Key is the operator's API key in every rig.
const Key = "test-operator-key"

// StorageEnv gives a host daemon credentials for the tests' object storage.
var StorageEnv = []string{"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true"}

// Up is a running `rouse up`.
type Up struct {
	*Client
	*Process
	// Dir is its data folder.
	Dir string
	// Programs is the folder that the next Start takes the programs from.
	Programs string

	// Env is added to the environment at the next Start.
	Env []string

	flags   []string
	runDirs []string
}

// StartUp runs `rouse up` on a new folder.
func StartUp(t T, flags ...string) *Up {
	t.Helper()
	return StartUpIn(t, filepath.Join(t.TempDir(), "data"), flags...)
}

// StartUpIn runs `rouse up` on dir. At the end of the test it must shut down and leave nothing behind.
func StartUpIn(t T, dir string, flags ...string) *Up {
	t.Helper()
	return StartUpFrom(t, "bin", dir, flags...)
}

// Release is the folder of the latest release's source, which has its programs in bin.
const Release = ".tools/release/latest"

// StartUpFrom is StartUpIn with the programs of another folder of the checkout.
func StartUpFrom(t T, programs, dir string, flags ...string) *Up {
	t.Helper()
	u := &Up{Client: NewClient(t, Address()), Dir: dir, Programs: programs, flags: flags}
	t.Cleanup(func() {
		if left := u.Leftovers(); len(left) > 0 {
			t.Errorf("rouse up left behind:\n%s", strings.Join(left, "\n"))
		}
	})
	u.Start()
	return u
}

// OnFirecracker says which runtime is under test.
var OnFirecracker = os.Getenv("ROUSE_TEST_FIRECRACKER") != ""

// HostFlags returns the flags that choose the runtime under test and fit the host daemon to this machine's speed.
func HostFlags() []string {
	flags := []string{"--runtime-timeout", isolated.Stretch(time.Minute).String()}
	if OnFirecracker {
		// A template's snapshot doubles the work of a test that makes one sandbox.
		flags = append(flags, "--cold-boot", "--firecracker", os.Getenv("ROUSE_TEST_FIRECRACKER"), "--kernel", os.Getenv("ROUSE_TEST_KERNEL"))
	}
	return flags
}

// Start runs it again on the same folder and address.
func (u *Up) Start() {
	t := u.Client.t
	t.Helper()
	// No such locale is installed, and the storage credentials keep the S3 client from looking for others.
	env := slices.Concat([]string{"ROUSE_API_KEY=" + Key, "LANG=xx_XX.UTF-8"}, StorageEnv, u.Env)
	u.Process = Start(t, env, Path(u.Programs+"/rouse"), slices.Concat(
		[]string{"up", "--dir", u.Dir, "--listen", u.Address, "--hold", isolated.Stretch(10 * time.Second).String()}, HostFlags(), u.flags)...)
	u.AwaitOutput("Rouse is running")
	u.runDirs = append(u.runDirs, RunDir(t, u.Dir), RunDir(t, filepath.Join(u.Dir, "host")))
}

// Stop ends it as a service manager would.
func (u *Up) Stop() {
	u.Client.t.Helper()
	if code := u.Signal(syscall.SIGTERM); code != 0 {
		u.Client.t.Fatalf("rouse up exited with %d after SIGTERM", code)
	}
}

// RunDir returns the folder under /run of a data folder that is in use.
func RunDir(t T, dir string) string {
	t.Helper()
	run, err := os.Readlink(filepath.Join(dir, "run"))
	Must(t, err)
	return run
}

// RedisSocket returns the socket of its private Redis.
func (u *Up) RedisSocket() string { return filepath.Join(RunDir(u.Client.t, u.Dir), "redis.sock") }

// Folder returns the folder of one of its sandboxes.
func (u *Up) Folder(s *Sandbox) string { return filepath.Join(u.Dir, "host", "sandboxes", s.ID) }

// AwaitCompacted waits until a hibernated sandbox's memory image is in packs, and nothing else is left of it.
func (u *Up) AwaitCompacted(s *Sandbox) {
	u.Client.t.Helper()
	Eventually(u.Client.t, "the memory image is compacted", func() bool {
		files := glob(filepath.Join(u.Folder(s), "memory", "*"))
		return len(files) == 1 && filepath.Base(files[0]) == "packs.index"
	})
}

// Leftovers lists the processes, mounts, cgroups, loop devices, links, firewall rules and run files that are its.
func (u *Up) Leftovers() []string {
	left := Traces(u.Dir)
	for _, run := range slices.Compact(slices.Sorted(slices.Values(u.runDirs))) {
		name := filepath.Base(run)
		left = append(left, Traces(name)...)
		for kind, table := range map[string]string{"link": "ip -o link", "rule": "iptables -S; iptables -t nat -S"} {
			for line := range strings.Lines(Run(u.Client.t, "sh", "-c", table)) {
				if strings.Contains(line, name[:8]) {
					left = append(left, kind+" "+line)
				}
			}
		}
	}
	return left
}

// Traces lists the processes, mounts, cgroups, loop devices and run files whose names contain mark.
func Traces(mark string) []string {
	var traces []string
	for _, pid := range Pids(mark) {
		traces = append(traces, "process "+strconv.Itoa(pid))
	}
	for _, mount := range Mounts(mark) {
		traces = append(traces, "mount "+mount)
	}
	for _, path := range glob("/sys/block/loop*/loop/backing_file") {
		if file, _ := os.ReadFile(path); strings.Contains(string(file), mark) {
			traces = append(traces, "loop device on "+string(file))
		}
	}
	for _, path := range glob("/sys/fs/cgroup/rouse-*", "/sys/fs/cgroup/*/rouse-*", "/run/rouse/*", "/run/rouse/*/*") {
		if strings.Contains(path, mark) {
			traces = append(traces, path)
		}
	}
	return traces
}

func glob(patterns ...string) []string {
	var paths []string
	for _, pattern := range patterns {
		found, _ := filepath.Glob(pattern)
		paths = append(paths, found...)
	}
	return paths
}

// groups has the cgroup that each sandbox was last seen with, so that a process that outlives its run folder is still found.
var groups sync.Map

// Pids lists the processes of the rig's namespace whose command line, cgroup or folder contains mark, or that are of the sandbox mark.
func Pids(mark string) []int {
	for _, link := range glob("/run/rouse/*/" + mark + "/cgroup") {
		if name, err := os.Readlink(link); err == nil {
			groups.Store(mark, name)
		}
	}
	group, seen := groups.Load(mark)
	var pids []int
	for _, dir := range glob("/proc/[0-9]*") {
		cmdline, _ := os.ReadFile(dir + "/cmdline")
		cgroup, _ := os.ReadFile(dir + "/cgroup")
		cwd, _ := os.Readlink(dir + "/cwd")
		if strings.Contains(string(cmdline)+string(cgroup)+cwd, mark) || seen && strings.Contains(string(cgroup), group.(string)) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			pids = append(pids, pid)
		}
	}
	return pids
}

// Mounts lists the mount points that contain mark, the latest first.
func Mounts(mark string) []string {
	table, _ := os.ReadFile("/proc/self/mounts")
	var points []string
	for line := range strings.Lines(string(table)) {
		if point := strings.Fields(line)[1]; strings.Contains(point, mark) {
			points = append(points, point)
		}
	}
	slices.Reverse(points)
	return points
}

// Kill ends the processes that Pids lists for mark, as a crash would.
func Kill(t T, mark string) {
	t.Helper()
	Eventually(t, "the killed processes are gone", func() bool {
		alive := 0
		for _, pid := range Pids(mark) {
			if cmdline, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline"); len(cmdline) > 0 {
				_ = syscall.Kill(pid, syscall.SIGKILL)
				alive++
			}
		}
		return alive == 0
	})
}

// StartRedis runs a redis-server at address, with its files in dir.
func StartRedis(t T, address, dir string) *Process {
	t.Helper()
	_, port, _ := strings.Cut(address, ":")
	p := Start(t, nil, "redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", dir, "--appendonly", "yes", "--save", "")
	p.AwaitOutput("Ready to accept connections")
	return p
}
