// Command rouse-runsc is gVisor's runsc, pinned to the version that Rouse is
// tested with and linked with its sidecars into one static binary.
//
// Upstream ships the sentry and two small C helpers as separate files. Here
// they are links to this binary, which picks its role from argv[0].
// The other files are what Rouse adds to the sentry.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/runsc/cli/maincli"
	"gvisor.dev/gvisor/runsc/cli/sentrycli"
	"gvisor.dev/gvisor/runsc/gvisorbinaries"
)

// handedFD is where runsc gives a sidecar its first extra descriptor.
const handedFD = 3

// maxSpecBytes is far more than the spec of a prepared machine needs. It has nothing of the guest's but its size.
const maxSpecBytes = 64 << 10

func main() {
	switch role := filepath.Base(os.Args[0]); {
	case role == "runsc-sandbox":
		closeHandedExecutable()
		os.Args = withSpecFlags(os.Args)
		hookSyscalls()
		holdTasksWhileShort()
		exportState()
		sentrycli.Main(&gvisorbinaries.GvisorSentry)
	case role == "runsc-checkpointgofer":
		exit(relayImageReads())
	case role == gvisorbinaries.ProcUmounter.Name && len(os.Args) == 2:
		exit(unmountWhenTold(os.Args[1]))
	case len(os.Args) == 3 && os.Args[1] == "link-sidecars":
		exit(linkSidecars(os.Args[2]))
	case len(os.Args) == 2 && os.Args[1] == "await":
		exit(awaitArgs())
		maincli.Main()
	default:
		maincli.Main()
	}
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "rouse-runsc:", err)
		os.Exit(1)
	}
}

// awaitArgs takes the command line from a JSON array on standard input, which
// lets the host daemon start this program before it has a use for it.
func awaitArgs() error {
	var args []string
	if err := json.NewDecoder(os.Stdin).Decode(&args); err != nil {
		return fmt.Errorf("read the arguments: %w", err)
	}
	os.Args = append(os.Args[:1], args...)
	// The guest inherits standard input.
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	return errors.Join(unix.Dup3(int(null.Fd()), 0, 0), null.Close())
}

// closeHandedExecutable closes the sentry binary that runsc hands to the
// prewarmer to execute. The sentry re-executes itself later, and by then the
// descriptor may be something else, so only our own file is closed.
func closeHandedExecutable() {
	var handed, self unix.Stat_t
	if unix.Fstat(handedFD, &handed) == nil && unix.Stat("/proc/self/exe", &self) == nil &&
		handed.Dev == self.Dev && handed.Ino == self.Ino {
		_ = unix.Close(handedFD)
	}
}

// withSpecFlags adds the flags in the spec's annotation rouse.sentry-flags to the sentry's command line, just before the
// container's name. runsc tells a guest its size only when it manages the cgroup itself, which Rouse does instead, and a
// guest that sees the whole host sizes its heaps and worker pools for it.
//
// The spec is read through its descriptor. runsc does not wait for the sentry to start, so the bundle may have moved by now.
func withSpecFlags(args []string) []string {
	for _, arg := range args {
		var fd int
		if _, err := fmt.Sscanf(arg, "--spec-fd=%d", &fd); err != nil {
			continue
		}
		var spec struct{ Annotations map[string]string }
		data := make([]byte, maxSpecBytes)
		n, err := unix.Pread(fd, data, 0)
		exit(err)
		exit(json.Unmarshal(data[:n], &spec))
		return slices.Insert(args, len(args)-1, strings.Fields(spec.Annotations["rouse.sentry-flags"])...)
	}
	return args
}

// unmountWhenTold unmounts dir for a parent that has since dropped the
// privilege to do so.
func unmountWhenTold(dir string) error {
	if _, err := io.ReadFull(os.NewFile(handedFD, "signal"), make([]byte, 1)); err != nil {
		return fmt.Errorf("wait for the signal to unmount %s: %w", dir, err)
	}
	return unix.Unmount(dir, unix.MNT_DETACH)
}

// linkSidecars fills dir with the links that runsc looks for, and prints the
// version that a checkpoint taken by this binary is tied to. runsc's own
// version is empty in a build from the Go module.
func linkSidecars(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	for _, sidecar := range []gvisorbinaries.Binary{
		gvisorbinaries.GvisorSentry, gvisorbinaries.GvisorSentryPrewarmer, gvisorbinaries.ProcUmounter, gvisorbinaries.CheckpointGofer,
	} {
		if err := os.Symlink(self, filepath.Join(dir, sidecar.Name)); err != nil {
			return err
		}
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == "gvisor.dev/gvisor" {
				_, err := fmt.Println(dep.Version + "/" + runtime.GOARCH)
				return err
			}
		}
	}
	return errors.New("this binary does not record its gVisor version")
}
