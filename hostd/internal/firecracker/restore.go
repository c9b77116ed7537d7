package firecracker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"path/filepath"

	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/internal/chunks"
	"github.com/rouse-proxy/rouse/internal/pager"
)

// pagerSocket is where, in the jail, the VMM finds its pager.
const pagerSocket = "/pages"

// CheckUserfaultfd reports whether a VMM in its jail can hand its page faults to a pager.
func CheckUserfaultfd() error {
	devices, _ := os.ReadFile("/proc/misc") // The jailer looks there too.
	anyone, _ := os.ReadFile("/proc/sys/vm/unprivileged_userfaultfd")
	if !bytes.Contains(devices, []byte("userfaultfd")) && !bytes.HasPrefix(anyone, []byte("1")) {
		return errors.New("each wake reads a whole memory image first; to load pages on demand, use Linux 6.1 or later")
	}
	return nil
}

func (vm *microVM) restore(ctx context.Context, image machine.Image) error {
	offer := vm.offerFiles
	if image.Paged != nil {
		offer = vm.offerPager
	}
	kind, memory, err := offer(image)
	if err != nil && !errors.Is(err, chunks.ErrDamaged) {
		err = fmt.Errorf("%w: %w", machine.ErrNeverRan, err)
	} else if err == nil {
		err = vm.api.put(ctx, "/snapshot/load", map[string]any{
			"snapshot_path": path.Join(exchangeDir, restorePrefix+stateFile),
			"mem_backend":   map[string]string{"backend_type": kind, "backend_path": memory},
			"resume_vm":     true,
		})
	}
	return errors.Join(cmp.Or(vm.PagerFailure(), err), vm.clearExchange(restorePrefix))
}

// offerFiles has the VMM map the memory file privately. The file then never changes, and forks share its pages.
func (vm *microVM) offerFiles(image machine.Image) (kind, memory string, err error) {
	for _, name := range []string{stateFile, memoryFile} {
		file := filepath.Join(image.Dir, name)
		err = errors.Join(err, os.Chmod(file, 0o444), os.Link(file, filepath.Join(vm.jail.exchange(), restorePrefix+name)))
	}
	return "File", path.Join(exchangeDir, restorePrefix+memoryFile), err
}

// offerPager starts a pager for the memory, and writes out the state of the devices, which is small.
func (vm *microVM) offerPager(image machine.Image) (kind, memory string, _ error) {
	socket := vm.jail.inside(pagerSocket)
	if _, err := vm.StartPager(pager.Plan{Image: *image.Paged, Userfaultfd: true}, &net.UnixAddr{Net: "unix", Name: socket}); err != nil {
		return "", "", err
	}
	set, err := image.Paged.Open()
	if err != nil {
		return "", "", err
	}
	defer set.Close()
	state, err := set.File(path.Join(pager.ImageDir, stateFile))
	if err != nil {
		return "", "", err
	}
	data, err := io.ReadAll(io.NewSectionReader(state, 0, state.Size()))
	file, user := filepath.Join(vm.jail.exchange(), restorePrefix+stateFile), vm.jail.user()
	return "Uffd", pagerSocket, errors.Join(err, os.WriteFile(file, data, 0o600), os.Chown(file, user, user), os.Chown(socket, user, user))
}

// awaitPager returns when the machine has no pager, or ctx ends. A pager accepts only the VMM's connection, so another lasts until the pager exits.
func (vm *microVM) awaitPager(ctx context.Context) {
	conn, err := net.Dial("unix", vm.jail.inside(pagerSocket))
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, _ = conn.Read(make([]byte, 1))
}
