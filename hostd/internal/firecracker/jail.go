package firecracker

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/cell"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
	"github.com/rouse-proxy/rouse/internal/retry"
)

// Paths in the run folder, and inside the jail. Snapshots record the paths inside the jail, so those must never change.
const (
	jailMount = "jail"
	// Each machine has its own base folder, so one name serves for all, and keeps the socket's path short.
	jailID = "vm"

	socketFile, logFile          = "/api.sock", "/log"
	diskFile                     = "/disk.img"
	kernelFile, initrdFile       = "/vmlinux", "/initrd"
	exchangeDir                  = "/exchange"
	stateFile, memoryFile        = "state", "memory"
	restorePrefix, capturePrefix = "in-", "out-"
)

// overheadMB is what a machine may use beyond its guest's memory. The fixed part is for the VMM, its pager and the disk's cache. The host's
// page tables, KVM's, and KVM's reverse map each take 1/512 of the memory, and each vCPU has a thread and KVM's state for it.
func overheadMB(guest machine.Guest) int { return 64 + guest.MemoryMB/128 + vCPUs(guest) }

// jail is the root folder of one VMM.
type jail struct {
	*cell.Cell
	runtime *Runtime
}

func (r *Runtime) jail(guest machine.Guest) jail { return jail{r.Cell(guest), r} }

// user is the VMM's user and group, far above those of people and of other services.
func (j jail) user() int { return 1<<30 + int(binary.BigEndian.Uint32(j.Guest.ID[:])>>4) }

// inside returns the host's path of a file in the jail.
func (j jail) inside(path string) string {
	return j.Path(jailMount, "firecracker", jailID, "root", path)
}

// exchange is the one folder on disk that the VMM can write to. Memory images pass through it by link or rename.
func (j jail) exchange() string { return filepath.Join(j.Guest.Dir, "exchange") }

// start builds the jail and starts a VMM in it, which then waits for API calls.
func (j jail) start(ctx context.Context, boot bool) (*microVM, error) {
	if err := j.Make(); err != nil {
		return nil, err
	}
	if err := errors.Join(j.populate(boot), j.MakeNetwork(network.Tap(j.user())), j.limit()); err != nil {
		return nil, err
	}
	if err := j.Connect(); err != nil {
		return nil, err
	}
	if err := j.spawn(); err != nil {
		return nil, err
	}
	vm, err := j.attach()
	// Each look takes CPU from the jailer, so it is only a dial, and they grow further apart.
	for began := time.Now(); vm != nil && err == nil; {
		var conn net.Conn
		if conn, err = net.Dial("unix", j.inside(socketFile)); err == nil {
			return vm, conn.Close()
		} else if retry.Pause(ctx, time.Millisecond+time.Since(began)/8) && len(j.Group.Pids()) > 0 {
			err = nil
		}
	}
	return vm, fmt.Errorf("firecracker did not start: %s: %w", j.logTail(), errors.Join(context.Cause(ctx), err))
}

func (j jail) limit() error {
	return errors.Join(j.Group.LimitMemory(j.Guest.MemoryMB+overheadMB(j.Guest)), j.Group.LimitCPU(j.Guest.CPU))
}

func (j jail) populate(boot bool) error {
	// The jail gets a tmpfs of its own, because /run forbids the programs and devices that the jailer puts in a jail. The
	// size of the tmpfs also bounds the VMM's log.
	if err := os.Mkdir(j.Path(jailMount), 0o700); err != nil {
		return err
	}
	if err := unix.Mount("jail", j.Path(jailMount), "tmpfs", unix.MS_NOSUID, "size=128m,mode=700"); err != nil {
		return fmt.Errorf("mount the jail: %w", err)
	}
	err := errors.Join(
		os.MkdirAll(j.inside(exchangeDir), 0o700), os.RemoveAll(j.exchange()), os.Mkdir(j.exchange(), 0o700),
		os.Chown(j.exchange(), j.user(), j.user()), unix.Mount(j.exchange(), j.inside(exchangeDir), "", unix.MS_BIND, ""),
		os.Chown(j.Disk(), j.user(), j.user()), j.bindFile(j.Disk(), diskFile),
	)
	if !boot {
		return err
	}
	return errors.Join(err, disk.Extend(j.Disk(), j.Guest.DiskGB), j.bindFile(j.runtime.config.Kernel, kernelFile),
		writeInitrd(j.inside(initrdFile), j.Guest.Agent, j.runtime.config.Kernel+".modules"))
}

func (j jail) bindFile(from, to string) error {
	if err := os.WriteFile(j.inside(to), nil, 0o600); err != nil {
		return err
	}
	return unix.Mount(from, j.inside(to), "", unix.MS_BIND, "")
}

// spawn starts the jailer, which becomes the VMM. The SDK's Machine is not used
// for this: it turns seccomp off, and ends the VM with the process that started it.
func (j jail) spawn() error {
	// The jailer names the jail after the program, so the program gets a fixed name.
	program := j.Path(jailMount, "bin", "firecracker")
	if err := errors.Join(os.Mkdir(filepath.Dir(program), 0o700), os.WriteFile(program, nil, 0o600),
		unix.Mount(j.runtime.config.Firecracker, program, "", unix.MS_BIND, "")); err != nil {
		return err
	}
	log, err := os.OpenFile(j.Path(jailMount, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	user := strconv.Itoa(j.user())
	cmd := exec.Command(j.runtime.config.Jailer, "--id", jailID, "--exec-file", program, "--uid", user, "--gid", user,
		"--chroot-base-dir", j.Path(jailMount), "--netns", network.GatewayPath(j.Dir), "--", "--api-sock", socketFile, "--level", "Warn")
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	// The VMM has no guest memory or threads to speak of yet, so joining the cgroup now is soon enough.
	pid := cmd.Process.Pid
	if err := errors.Join(j.Group.Add(pid), os.WriteFile(j.Path(cell.PidFile), []byte(strconv.Itoa(pid)), 0o600)); err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return cmd.Process.Release() // The cell reaps the process.
}

// logTail returns the end of what the jailer and the VMM have printed.
func (j jail) logTail() string {
	log, err := os.Open(j.Path(jailMount, logFile))
	if err != nil {
		return ""
	}
	defer log.Close()
	_, _ = log.Seek(-400, io.SeekEnd) // A shorter log is read from its start.
	tail, _ := io.ReadAll(io.LimitReader(log, 400))
	return strings.TrimSpace(string(tail))
}
