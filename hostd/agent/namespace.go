package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A service with a private PID namespace is process 1 there, and has a /proc of its own. Other commands stay outside,
// because the kernel kills everything in the namespace when the service ends.

const (
	// initHelper is the name under which the agent runs itself to prepare a namespace. Only a process inside can mount its /proc.
	initHelper = "rouse-agent-init"
	// helperErrors is the helper's descriptor for the errno of a failure. It closes when the service's program starts.
	helperErrors = 3
	helperPlan   = 4
	// lastSkippedPid keeps the namespace's other process IDs far from those outside. A command that reads one from a pid
	// file then finds no process, where it would have signalled the wrong one.
	lastSkippedPid = 20000

	// These options of prctl are known only to rouse-runsc; see namespaces.go there.
	mayMakeNamespacesOption = 0x524f5554
	skipPidsOption          = 0x524f5555
)

// initPlan is what the helper reads from helperPlan. As arguments, the environment would be open to every user.
type initPlan struct {
	Path      string
	Argv, Env []string
	User      *syscall.Credential
}

// startAsInit is like start, but makes the program process 1 of a new namespace.
func (c *children) startAsInit(path string, argv []string, attr *syscall.ProcAttr) (pid int, exit <-chan int, err error) {
	failure, theirFailure, err1 := os.Pipe()
	theirPlan, plan, err2 := os.Pipe()
	defer closeAll([]*os.File{failure, theirFailure, theirPlan, plan})
	if err := errors.Join(err1, err2); err != nil {
		return 0, nil, err
	}
	helper := &syscall.ProcAttr{
		Dir: attr.Dir, Env: []string{"GOMAXPROCS=1"}, Files: append(attr.Files, theirFailure.Fd(), theirPlan.Fd()),
		Sys: &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS},
	}
	err = withNamespaceRights(func() (err error) {
		pid, exit, err = c.start("/proc/self/exe", []string{initHelper}, helper)
		return err
	})
	closeAll([]*os.File{theirFailure, theirPlan})
	_ = json.NewEncoder(plan).Encode(initPlan{path, argv, attr.Env, attr.Sys.Credential}) // A helper that has ended has an exit code.
	if errno, _ := io.ReadAll(failure); len(errno) > 0 {
		err = syscall.Errno(errno[0])
	}
	return pid, exit, err
}

// startBeside is like start, but starts the program in the namespaces of the process init.
func (c *children) startBeside(init int, path string, argv []string, attr *syscall.ProcAttr) (pid int, exit <-chan int, err error) {
	err = withNamespaceRights(func() error {
		handle, err := unix.PidfdOpen(init, 0)
		if err != nil {
			return err
		}
		defer unix.Close(handle)
		if err = errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(handle, unix.CLONE_NEWPID|unix.CLONE_NEWNS), dropNamespaceRights()); err == nil {
			pid, exit, err = c.start(path, argv, attr)
		}
		return err
	})
	return pid, exit, err
}

// withNamespaceRights runs fn on a thread that has CAP_SYS_ADMIN, which gVisor's guests lack, and that is not used again.
func withNamespaceRights(fn func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// /proc/self is the main thread, so that one must not change. While it is locked, the nested call gets another.
			defer runtime.UnlockOSThread()
			done <- withNamespaceRights(fn)
			return
		}
		_ = unix.Prctl(mayMakeNamespacesOption, 0, 0, 0, 0) // In a virtual machine root has every capability.
		done <- fn()
	}()
	return <-done
}

// dropNamespaceRights keeps the programs that this thread starts from getting the capability that gVisor has lent it.
func dropNamespaceRights() error {
	if _, onGVisor := gvisorMemoryKill(); !onGVisor {
		return nil
	}
	return unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SYS_ADMIN, 0, 0, 0)
}

// becomeInit is the helper's whole life. It returns only on failure.
func becomeInit() error {
	runtime.LockOSThread()
	syscall.CloseOnExec(helperErrors)
	syscall.CloseOnExec(helperPlan)
	var plan initPlan
	if err := json.NewDecoder(os.NewFile(helperPlan, "plan")).Decode(&plan); err != nil {
		return err
	}
	err := errors.Join(unix.Mount("", "/proc", "", unix.MS_PRIVATE, ""), unix.Mount("proc", "/proc", "proc", 0, ""), dropNamespaceRights())
	if unix.Prctl(skipPidsOption, lastSkippedPid, 0, 0, 0) != nil {
		_ = os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte(strconv.Itoa(lastSkippedPid)), 0) // A kernel may lack it.
	}
	if err == nil && plan.User != nil {
		err = errors.Join(syscall.Setgroups(account{Credential: plan.User}.groups()), syscall.Setgid(int(plan.User.Gid)), syscall.Setuid(int(plan.User.Uid)))
	}
	if err == nil {
		err = syscall.Exec(plan.Path, plan.Argv, plan.Env)
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	_, _ = unix.Write(helperErrors, []byte{byte(errno)})
	return err
}

// stopInit sends a stop signal to a process 1. The kernel discards a signal for which such a process has no handler, so if
// the signal would have ended the process anywhere else, and no other process needs the time, it is killed at once.
func (p *process) stopInit(sig syscall.Signal) {
	// A process that waits in sigwait shows no handler until it has the signal.
	const reaction = 100 * time.Millisecond
	unprepared := !p.heeds(sig)
	if p.signal(sig); !unprepared {
		return
	}
	if time.Sleep(reaction); !p.heeds(sig) && len(p.tree(func(int) {})) == 1 {
		p.signal(syscall.SIGKILL)
	}
}

// heeds reports whether the process catches, blocks or ignores a signal.
func (p *process) heeds(sig syscall.Signal) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid)) // A process that has ended heeds nothing.
	for line := range strings.Lines(string(status)) {
		if name, text, _ := strings.Cut(line, ":"); name == "SigCgt" || name == "SigBlk" || name == "SigIgn" {
			if mask, _ := strconv.ParseUint(strings.TrimSpace(text), 16, 64); mask&(1<<(sig-1)) != 0 {
				return true
			}
		}
	}
	return false
}
