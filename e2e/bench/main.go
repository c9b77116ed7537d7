// Command bench measures Rouse against its baselines, in interleaved rounds of
// one run, and fails if a target is missed. Run it with `make bench`.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

var (
	only        = flag.String("only", "warm,wakes,busy,burst,cluster,tcp,deploys,copies,sleepers,fleet,files,sharing", "the parts to run; large stands for "+largeParts)
	runtimeName = flag.String("runtime", "", "gvisor or firecracker; the default is firecracker if make was given FIRECRACKER and KERNEL")
	wakes       = flag.Int("wakes", 21, "rounds of each wake, create, fork and delete")
	rounds      = flag.Int("rounds", 9, "rounds of each warm load")
	connections = flag.Int("connections", 256, "connections of the heavier warm load; the lighter has an eighth as many")
	length      = flag.Duration("length", time.Second, "length of one round of warm load")
	languages   = flag.String("apps", "go,python,node", "the apps to wake from hibernation")
	largeRounds = flag.Int("large-rounds", 5, "rounds of each measure against the release")
	holderNames = flag.String("holders", "python,node,java,postgres", "the apps to wake with little and with much in use")
	heldMB      = flag.Int("held-mb", gigabyte, "the data that those apps hold")
	curveFile   = flag.String("plot-sizes", "", "write wake time against memory in use to this SVG file")
	waiters     = flag.Int("waiters", 500, "requests that wait for one sleeper")
	sleepers    = flag.Int("sleepers", 1000, "real sleepers, which are compared with a hundredth as many")
	simulated   = flag.Int("simulated", 100_000, "simulated sandboxes, which are compared with a tenth as many")
	hostCount   = flag.Int("hosts", 100, "simulated hosts")
	fileMB      = flag.Int64("file-mb", 1024, "size of the upload and download")
	smallFiles  = flag.Int("small-files", 20_000, "files in the folder that is deployed and copied")
	plotFile    = flag.String("plot", "", "write the ratios to this SVG file")
)

// largeParts take long and need 12 GB of memory, so they run only if asked for.
const largeParts = "sizes,holders,disk,replicas"

var parts = map[string]func(*bench){
	"busy": measureBusy, "burst": measureBurst, "cluster": measureCluster, "sizes": measureSizes, "holders": measureHolders, "disk": measureDisk, "replicas": measureReplicas,
	"warm": measureWarm, "wakes": measureWakes, "copies": measureCopies, "sleepers": measureSleepers,
	"fleet": measureFleet, "files": measureFiles, "tcp": measureTCP, "deploys": measureDeploys, "sharing": measureSharing,
	"lists": measureFleet, "forks": measureSharing, // other names
}

func main() {
	flag.Parse()
	if err := checkFlags(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	isolated.Enter()

	b, began := new(bench), time.Now()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for name := range strings.SplitSeq(*only, ",") {
			b.Logf("%4.0f s  %s", time.Since(began).Seconds(), name)
			b.scope(func() { parts[name](b) })
		}
	}()
	<-done
	if !b.print(time.Since(began)) || b.failed {
		os.Exit(1)
	}
}

func checkFlags() error {
	*only = strings.ReplaceAll(*only, "large", largeParts)
	for name := range strings.SplitSeq(*holderNames, ",") {
		if _, ok := holders[name]; !ok {
			return fmt.Errorf("there is no holder %q", name)
		}
	}
	for name := range strings.SplitSeq(*only, ",") {
		if parts[name] == nil {
			return fmt.Errorf("there is no part %q", name)
		}
	}
	for name := range strings.SplitSeq(*languages, ",") {
		if _, ok := apps[name]; !ok {
			return fmt.Errorf("there is no app %q", name)
		}
	}
	if min(*largeRounds, *wakes, *rounds, *waiters, *sleepers, *hostCount) < 1 || *connections < 8 || *simulated < 1000 {
		return errors.New("each count must be at least 1, -connections at least 8, and -simulated at least 1000")
	}
	switch name := strings.ToLower(*runtimeName); {
	case name == "gvisor":
		return os.Unsetenv("ROUSE_TEST_FIRECRACKER")
	case name == "firecracker" && (!rig.OnFirecracker || os.Getenv("ROUSE_TEST_KERNEL") == ""):
		return fmt.Errorf("usage: make bench ARGS='--runtime firecracker' FIRECRACKER=/path/to/firecracker KERNEL=/path/to/vmlinux")
	case name != "" && name != "firecracker":
		return fmt.Errorf("the runtime is gvisor or firecracker, not %q", name)
	}
	return nil
}

// bench collects the rows, and stands in for a test, for the rig.
type bench struct {
	rows     []row
	cleanups []func()
	failed   bool
}

func (b *bench) Helper() {}

func (b *bench) Cleanup(fn func()) { b.cleanups = append(b.cleanups, fn) }

func (b *bench) Failed() bool { return b.failed }

func (b *bench) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (b *bench) Errorf(format string, args ...any) {
	b.Logf(format, args...)
	b.failed = true
}

func (b *bench) Fatalf(format string, args ...any) {
	b.Errorf(format, args...)
	runtime.Goexit()
}

// TempDir is under /var/tmp, because /tmp is often a tmpfs, where a sync costs nothing.
func (b *bench) TempDir() string {
	dir, err := os.MkdirTemp("/var/tmp", "rouse-bench-")
	rig.Must(b, err)
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// write makes a file in a new folder, and returns its path.
func (b *bench) write(name, content string) string {
	path := filepath.Join(b.TempDir(), name)
	rig.Must(b, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// scope runs fn, and then the clean-ups that it asked for.
func (b *bench) scope(fn func()) {
	outer := len(b.cleanups)
	defer func() {
		own := slices.Clone(b.cleanups[outer:])
		b.cleanups = b.cleanups[:outer]
		for _, cleanUp := range own {
			defer cleanUp()
		}
	}()
	fn()
}
