// Package rig starts the built programs and uses them as a client would, for
// the black-box tests and the benchmarks.
package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
)

// T is the part of testing.TB that the rig needs.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	TempDir() string
}

// Path returns the path of a file in the checkout, which holds the working folder.
func Path(name string) string {
	dir, _ := os.Getwd()
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "caddy.json")); err == nil {
			break
		}
	}
	return filepath.Join(dir, name)
}

// Must fails at an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually waits for a condition. Its limit is there to end a broken test, not to time anything.
func Eventually(t T, what string, holds func() bool) {
	t.Helper()
	within(t, 2*time.Minute, what, holds)
}

func within(t T, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(isolated.Stretch(limit)); !holds(); time.Sleep(isolated.Stretch(10 * time.Millisecond)) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

var lastPort atomic.Int32

// Address returns a loopback address that nothing else in the namespace has been given.
func Address() string { return fmt.Sprintf("127.0.0.1:%d", 20000+lastPort.Add(1)) }

// PortRange returns count loopback ports that nothing else in the namespace has used, as --edge-ports takes them, and the first.
func PortRange(count int) (text string, first int) {
	last := 20000 + int(lastPort.Add(int32(count)))
	return fmt.Sprintf("127.0.0.1:%d-%d", last-count+1, last), last - count + 1
}

// Run runs a command to its end and returns its output.
func Run(t T, name string, args ...string) string {
	t.Helper()
	out, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}

// Process is a program that the rig started.
type Process struct {
	// Name heads its output in the log of a failed test.
	Name string

	t    T
	cmd  *exec.Cmd
	done chan struct{}

	mu     sync.Mutex // guards output
	output bytes.Buffer
}

// Start starts a program, which is stopped at the end of the test. env is added to the rig's own.
func Start(t T, env []string, name string, args ...string) *Process {
	t.Helper()
	p := &Process{Name: filepath.Base(name), t: t, cmd: exec.Command(name, args...), done: make(chan struct{})}
	home := t.TempDir()
	p.cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}, env...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = p, p, time.Second
	Must(t, p.cmd.Start())
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // Wait gives the exit code.
	}()
	t.Cleanup(func() {
		p.Signal(syscall.SIGTERM)
		if t.Failed() {
			out := p.Output()
			t.Logf("end of the output of %s:\n%s", p.Name, out[max(0, len(out)-6000):])
		}
	})
	return p
}

// maxOutput bounds what is kept of a program's output. The oldest goes first.
const maxOutput = 32 << 20

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.output.Len() > maxOutput {
		p.output.Next(maxOutput / 2)
	}
	return p.output.Write(data)
}

// Output returns what the program has printed so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Pid returns the process ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Ended reports whether the program has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits for the program to exit, and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	within(p.t, 10*time.Minute, p.cmd.Path+" exits", p.Ended) // It may be a whole suite of tests.
	return p.cmd.ProcessState.ExitCode()
}

// Send sends a signal that does not end the program, such as SIGSTOP.
func (p *Process) Send(signal syscall.Signal) { Must(p.t, p.cmd.Process.Signal(signal)) }

// Signal sends a signal and waits for the program to exit.
func (p *Process) Signal(signal syscall.Signal) int {
	p.t.Helper()
	_ = p.cmd.Process.Signal(signal) // It may have ended already.
	return p.Wait()
}

// AwaitOutput waits until the program has printed text.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	Eventually(p.t, "the output has "+text, func() bool { return p.Ended() || strings.Contains(p.Output(), text) })
	if !strings.Contains(p.Output(), text) {
		p.t.Fatalf("the program ended without printing %q:\n%s", text, p.Output())
	}
}
