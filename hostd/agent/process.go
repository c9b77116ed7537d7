package agent

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// outputGrace is how long output is still collected after a command exits
// while something that it left running holds its pipes open.
const outputGrace = 100 * time.Millisecond

// command is what to run.
type command struct {
	argv           []string
	cwd            string
	env            map[string]string
	defaults       defaults
	stdin          string
	stdout, stderr io.Writer
}

// defaults are the sandbox's environment and working folder, which a command can override.
type defaults struct {
	env map[string]string
	cwd string
}

func shellLine(line string) []string { return []string{"/bin/sh", "-c", line} }

// process is a running command, the leader of its own process group.
type process struct {
	pid     int
	exit    <-chan int
	stdin   *os.File
	outputs []*os.File
	copying sync.WaitGroup
}

func (c *children) run(cmd command) (*process, error) {
	dir := cmd.cwd
	if !filepath.IsAbs(dir) {
		dir = filepath.Join("/", cmd.defaults.cwd, dir)
	}
	env := map[string]string{"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "PWD": dir}
	maps.Copy(env, cmd.defaults.env)
	maps.Copy(env, cmd.env)
	attr := &syscall.ProcAttr{Dir: dir, Sys: &syscall.SysProcAttr{Setsid: true}}
	if info, err := os.Stat(attr.Dir); err != nil || !info.IsDir() {
		return nil, sandbox.Invalid("cwd", "%q is not a folder in the sandbox", attr.Dir)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		attr.Env = append(attr.Env, name+"="+env[name])
	}
	var ours []*os.File
	for fd := range 3 {
		our, their, err := os.Pipe()
		if err != nil {
			closeAll(ours)
			return nil, err
		}
		if fd == 0 {
			our, their = their, our
		}
		defer their.Close()
		ours, attr.Files = append(ours, our), append(attr.Files, their.Fd())
	}
	p := &process{stdin: ours[0], outputs: ours[1:]}
	path, err := findProgram(cmd.argv[0], env["PATH"])
	if err == nil {
		p.pid, p.exit, err = c.start(path, cmd.argv, attr)
	}
	if err != nil {
		closeAll(ours)
		return nil, &fs.PathError{Op: "run", Path: cmd.argv[0], Err: err}
	}
	go func() {
		_, _ = io.WriteString(p.stdin, cmd.stdin) // A command need not read its input.
		_ = p.stdin.Close()
	}()
	p.copying.Add(2)
	go p.collect(cmd.stdout, p.outputs[0])
	go p.collect(cmd.stderr, p.outputs[1])
	return p, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// findProgram searches the command's PATH; exec.LookPath would search the agent's.
func findProgram(name, searchPath string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(searchPath) {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", syscall.ENOENT
}

func (p *process) collect(to io.Writer, pipe *os.File) {
	defer pipe.Close()
	if _, err := io.Copy(to, pipe); errors.Is(err, os.ErrDeadlineExceeded) {
		// On a busy guest the grace can pass with the command's last bytes still in the pipe.
		_ = pipe.SetReadDeadline(time.Time{})
		_, _ = io.CopyN(to, pipe, buffered(pipe))
	}
	p.copying.Done()
	// A background job would die of SIGPIPE if nobody read its output.
	_, _ = io.Copy(io.Discard, pipe)
}

func buffered(pipe *os.File) int64 {
	var n int
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	return int64(n)
}

// signal reaches the command and everything in its process group.
func (p *process) signal(sig syscall.Signal) { _ = syscall.Kill(-p.pid, sig) }

// finish waits, once the command has exited, for the rest of its output.
func (p *process) finish() {
	_ = p.stdin.Close()
	for _, pipe := range p.outputs {
		_ = pipe.SetReadDeadline(time.Now().Add(outputGrace))
	}
	p.copying.Wait()
}

// endGroup gives what is left of the process group until grace to end, then kills it.
func (p *process) endGroup(grace time.Duration) {
	for deadline := time.Now().Add(grace); syscall.Kill(-p.pid, 0) == nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.signal(syscall.SIGKILL)
			return
		}
	}
}
