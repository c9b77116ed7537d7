package rig

import (
	"os"
	"path/filepath"
	"strings"
)

// Faults stands between the host daemon and the real rouse-runsc, and can hold its commands back.
type Faults struct {
	t   T
	dir string
}

const faultScript = `#!/bin/sh
dir=$(dirname "$0")
if [ "$1" = link-sidecars ]; then
	version=$("$dir/real" "$@") || exit
	cat "$dir/version" 2>/dev/null || echo "$version"
	exit
fi
read -r args || exit
for command in start restore checkpoint; do
	case $args in *\"$command\"*) ;; *) continue ;; esac
	echo $$ > "$dir/waiter-$command"
	while [ -e "$dir/block-$command" ]; do
		touch "$dir/entered-$command"
		sleep 0.02
	done
done
echo "$args" | "$dir/real" await
`

// NewFaults returns faults that hold nothing back yet.
func NewFaults(t T) Faults {
	f := Faults{t, t.TempDir()}
	// Copying it from another process keeps a concurrent fork from holding it open for writing.
	Must(t, os.WriteFile(f.Path("script"), []byte(faultScript), 0o600))
	Run(t, "install", f.Path("script"), f.Path("runsc"))
	f.Use("bin")
	return f
}

// Use takes the real rouse-runsc from a folder of the checkout.
func (f Faults) Use(programs string) {
	_ = os.Remove(f.Path("real"))
	Must(f.t, os.Symlink(Path(programs+"/rouse-runsc"), f.Path("real")))
}

// Flags returns the host flags that put them in place.
func (f Faults) Flags() []string { return []string{"--runtime", "gvisor", "--runsc", f.Path("runsc")} }

// Path returns that of one of the script's files.
func (f Faults) Path(name string) string { return filepath.Join(f.dir, name) }

// Block holds back start, restore or checkpoint.
func (f Faults) Block(command string) {
	_ = os.Remove(f.Path("entered-" + command))
	Must(f.t, os.WriteFile(f.Path("block-"+command), nil, 0o600))
	f.t.Cleanup(func() { f.Unblock(command) })
}

// AwaitEntered waits until a command is being held back.
func (f Faults) AwaitEntered(command string) {
	f.t.Helper()
	Eventually(f.t, "the runtime is asked to "+command, func() bool {
		_, err := os.Stat(f.Path("entered-" + command))
		return err == nil
	})
}

// Waiting reports whether a command that was held back is still there.
func (f Faults) Waiting(command string) bool {
	pid, err := os.ReadFile(f.Path("waiter-" + command))
	Must(f.t, err)
	cmdline, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/cmdline")
	return len(cmdline) > 0
}

// Unblock lets a command go on.
func (f Faults) Unblock(command string) { _ = os.Remove(f.Path("block-" + command)) }
