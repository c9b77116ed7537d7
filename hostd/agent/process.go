package agent

import (
	"context"
	"crypto/rand"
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

// outputGrace is how long output is still collected after a command exits while a process that the command
// left running holds its pipes open.
const outputGrace = 100 * time.Millisecond

// command is what to run.
type command struct {
	argv           []string
	cwd            string
	env            map[string]string
	user           string
	defaults       defaults
	stdout, stderr io.Writer
	// terminal, if set, takes the place of the three pipes. Its output goes to stdout.
	terminal *sandbox.Terminal
	// asInit makes the command process 1 of a new PID namespace. beside, if set, is the process whose namespace it joins.
	asInit bool
	beside int
	// standIn, if set, returns a folder that the command sees in place of its working folder.
	standIn func(dir string) (string, error)
}

// defaults are the sandbox's environment and working folder, which a command can override.
type defaults struct {
	env map[string]string
	cwd string
}

// process is a running command, the leader of its own process group.
type process struct {
	pid  int
	mark string
	// earlierKill is lastMemoryKill as the command started.
	earlierKill uint64
	exit        <-chan int
	stdin       *os.File
	outputs     []*os.File
	copying     sync.WaitGroup
}

func (c *children) run(cmd command) (*process, error) {
	user, err := findAccount(cmd.user)
	if err != nil {
		return nil, err
	}
	dir := cmd.cwd
	if sandbox.InHome(dir) {
		dir = filepath.Join(homeOf(cmd.user), dir[1:])
	} else if !filepath.IsAbs(dir) {
		dir = filepath.Join("/", cmd.defaults.cwd, dir)
	}
	env := map[string]string{"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "PWD": dir}
	if user.addEnv(env); cmd.terminal != nil {
		env["TERM"] = "xterm-256color"
	}
	maps.Copy(env, cmd.defaults.env)
	maps.Copy(env, cmd.env)
	p := &process{mark: rand.Text(), earlierKill: lastMemoryKill()}
	env[markEnv] = p.mark
	attr := &syscall.ProcAttr{Dir: dir, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: cmd.terminal != nil, Credential: user.Credential}}
	var standIn string
	if cmd.standIn != nil {
		if standIn, err = cmd.standIn(filepath.Clean(dir)); err != nil {
			return nil, releaseError(err)
		}
	}
	if info, err := os.Stat(attr.Dir); err != nil || !info.IsDir() {
		return nil, sandbox.Invalid("cwd", "%q is not a folder in the sandbox", attr.Dir)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		attr.Env = append(attr.Env, name+"="+env[name])
	}
	theirs, err := p.openStdio(cmd.terminal)
	defer closeAll(theirs)
	if err == nil {
		err = user.own(theirs)
	}
	if err == nil {
		for _, file := range theirs {
			attr.Files = append(attr.Files, file.Fd())
		}
		var path string
		if path, err = findProgram(cmd.argv[0], env["PATH"]); err == nil {
			p.pid, p.exit, err = c.startFor(cmd, standIn, path, attr)
		}
	}
	if err != nil {
		closeAll(append(p.outputs, p.stdin))
		return nil, &fs.PathError{Op: "run", Path: cmd.argv[0], Err: err}
	}
	p.copying.Add(len(p.outputs))
	for i, output := range p.outputs {
		go p.collect([]io.Writer{cmd.stdout, cmd.stderr}[i], output)
	}
	return p, nil
}

// startFor starts a command's program in the namespaces that the command asks for.
func (c *children) startFor(cmd command, standIn, path string, attr *syscall.ProcAttr) (int, <-chan int, error) {
	switch {
	case standIn != "":
		return c.startOver(standIn, path, cmd.argv, attr)
	case cmd.asInit:
		return c.startAsInit(path, cmd.argv, attr)
	case cmd.beside != 0:
		return c.startBeside(cmd.beside, path, cmd.argv, attr)
	}
	return c.start(path, cmd.argv, attr)
}

// openStdio opens the command's standard input and outputs. It keeps the agent's ends in p, and returns the
// ends that the command inherits.
func (p *process) openStdio(terminal *sandbox.Terminal) ([]*os.File, error) {
	if terminal != nil {
		ours, theirs, err := openTerminal(*terminal)
		p.stdin, p.outputs = ours, []*os.File{ours}
		return []*os.File{theirs, theirs, theirs}, err
	}
	theirIn, in, err1 := os.Pipe()
	out, theirOut, err2 := os.Pipe()
	errs, theirErrs, err3 := os.Pipe()
	p.stdin, p.outputs = in, []*os.File{out, errs}
	return []*os.File{theirIn, theirOut, theirErrs}, errors.Join(err1, err2, err3)
}

// feed gives the command all the input that it will get.
func (p *process) feed(input string) {
	_, _ = io.WriteString(p.stdin, input) // A command need not read its input.
	_ = p.stdin.Close()
}

// wait returns once the command has ended and its output is delivered. If ctx ends or the timeout passes, the command is
// killed with all its descendants.
func (p *process) wait(ctx context.Context, timeoutSeconds float64) (exit sandbox.Exit) {
	var timeout <-chan time.Time
	if timeoutSeconds > 0 {
		timeout = time.After(time.Duration(timeoutSeconds * float64(time.Second)))
	}
	select {
	case exit.ExitCode = <-p.exit:
		exit.OutOfMemory = p.ranOutOfMemory(exit.ExitCode)
	case <-timeout:
		p.killTree()
		exit.ExitCode, exit.TimedOut = <-p.exit, true
	case <-ctx.Done():
		p.killTree()
		exit.ExitCode = <-p.exit
	}
	p.finish()
	return exit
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
	_ = onDescriptor(pipe, func(fd int) (err error) { n, err = unix.IoctlGetInt(fd, unix.TIOCINQ); return err }) // A failure counts as an empty pipe.
	return int64(n)
}

// signal reaches the command and everything in its process group.
func (p *process) signal(sig syscall.Signal) { _ = syscall.Kill(-p.pid, sig) }

// finish waits, once the command has exited, for the rest of its output.
func (p *process) finish() {
	for _, pipe := range p.outputs {
		_ = pipe.SetReadDeadline(time.Now().Add(outputGrace))
	}
	p.copying.Wait()
	_ = p.stdin.Close() // Closing a terminal hangs it up.
}

// endGroup waits up to grace for the rest of the process group to end, and then kills the group.
func (p *process) endGroup(grace time.Duration) {
	for deadline := time.Now().Add(grace); syscall.Kill(-p.pid, 0) == nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.signal(syscall.SIGKILL)
			return
		}
	}
}
