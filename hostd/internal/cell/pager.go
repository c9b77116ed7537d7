package cell

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"

	"github.com/rouse-proxy/rouse/internal/pager"
)

// pagerLog holds the cause for which a pager has killed its machine.
const pagerLog = "pager.log"

// StartPager starts the pager of a machine that is about to be restored, on a new socket. The channel is closed when the pager has ended.
func (c *Cell) StartPager(plan pager.Plan, socket *net.UnixAddr) (<-chan struct{}, error) {
	listener, err := net.ListenUnix(socket.Net, socket)
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	listening, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer listening.Close()
	log, err := os.Create(c.Path(pagerLog))
	if err != nil {
		return nil, err
	}
	// It keeps the daemon's environment, which says how to reach object storage. A session of its own keeps a Ctrl-C from reaching it.
	cmd := exec.Command(c.block.Pager)
	cmd.Stdout, cmd.ExtraFiles, cmd.SysProcAttr = log, []*os.File{listening}, &syscall.SysProcAttr{Setsid: true}
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the pager: %w", err), log.Close())
	}
	plan.Machine = c.Pid()
	machine, _ := os.FindProcess(plan.Machine) // It never fails on Linux, and its handle outlasts a reuse of the ID.
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer log.Close()
		// The move into the cgroup is slow, and overlaps the start of the restore.
		if errors.Join(json.NewEncoder(stdin).Encode(plan), c.Group.Add(cmd.Process.Pid), stdin.Close()) != nil {
			_ = cmd.Process.Kill() // The restore then fails.
		}
		// A pager that fails in its own way kills the machine, and exits with 1. After any other end the guest would hang.
		if exit, ok := errors.AsType[*exec.ExitError](cmd.Wait()); ok && exit.ExitCode() != 1 && plan.Machine > 0 {
			_, _ = fmt.Fprint(log, "its pager ended: ", exit)
			_ = machine.Kill() // It may have ended.
		}
		_ = machine.Release()
	}()
	return ended, nil
}

// PagerFailure returns why the machine's pager has killed it, or nil.
func (c *Cell) PagerFailure() error {
	cause, _ := os.ReadFile(c.Path(pagerLog)) // Most machines have no pager.
	if len(cause) == 0 {
		return nil
	}
	return fmt.Errorf("a page of its memory image could not be loaded: %.300s", cause)
}
