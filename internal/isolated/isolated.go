// Package isolated runs tests and benchmarks in network, mount and PID
// namespaces of their own. Nothing that they start can reach beyond loopback,
// or outlive them.
package isolated

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
)

const stageEnv = "ROUSE_ISOLATED"

// Enter starts this program again inside the namespaces, and returns only
// there. Call it first in main or TestMain.
func Enter() {
	var code int
	var err error
	switch os.Getenv(stageEnv) {
	case "inside":
		return
	case "init":
		code, err = beInit()
	default:
		code, err = unshare()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot run in namespaces:", err)
		code = 1
	}
	os.Exit(code)
}

func again(stage string) *exec.Cmd {
	self, _ := os.Executable()
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageEnv+"="+stage, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

func unshare() (int, error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("real sandboxes need root; the make targets use sudo")
	}
	runtime.LockOSThread() // The parent-death signal fires when this thread ends.
	cmd := again("init")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL,
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	_ = cmd.Wait() // The exit code carries the result.
	return cmd.ProcessState.ExitCode(), nil
}

// beInit is the namespace's first process, which has to reap the orphans of killed daemons.
func beInit() (int, error) {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	loopback, err := netlink.LinkByName("lo")
	if err == nil {
		err = errors.Join(netlink.LinkSetUp(loopback),
			syscall.Mount("proc", "/proc", "proc", 0, ""), syscall.Mount("run", "/run", "tmpfs", 0, "mode=755"),
			// Mounts propagate as under systemd, but only to the namespaces that are made from this one.
			syscall.Mount("", "/", "", syscall.MS_SHARED|syscall.MS_REC, ""))
	}
	if err != nil {
		return 0, err
	}
	cmd := again("inside")
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	for err == nil || errors.Is(err, syscall.EINTR) {
		var status syscall.WaitStatus
		var pid int
		if pid, err = syscall.Wait4(-1, &status, 0, nil); pid == cmd.Process.Pid {
			return status.ExitStatus(), nil
		}
	}
	return 0, err
}

// Stretch multiplies a test's time limit by ROUSE_TEST_SLOWDOWN, for slow or emulated machines.
func Stretch(limit time.Duration) time.Duration {
	factor, _ := strconv.Atoi(os.Getenv("ROUSE_TEST_SLOWDOWN"))
	return limit * time.Duration(max(factor, 1))
}
