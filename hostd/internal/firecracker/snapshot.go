package firecracker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
)

func (vm *microVM) Snapshot(ctx context.Context, image string) error {
	// The guest is frozen, so only the VMM gains from the higher limit, which Resume lowers again.
	err := errors.Join(vm.MakeRoomForSnapshot(), vm.Group.LimitCPU(vm.Guest.CPU+2))
	// While a pager is at work a snapshot has to be a full one. That asks for each missing chunk by a page fault, which is
	// slow, and fills the next wake's working set with memory that the guest never wanted.
	vm.awaitPager(ctx)
	kind := models.SnapshotCreateParamsSnapshotTypeFull
	if vm.holdsAllItsPages() {
		kind = models.SnapshotCreateParamsSnapshotTypeDiff
	}
	if err == nil {
		err = vm.api.put(ctx, "/snapshot/create", models.SnapshotCreateParams{
			SnapshotType: kind,
			SnapshotPath: new(path.Join(exchangeDir, capturePrefix+stateFile)), MemFilePath: new(path.Join(exchangeDir, capturePrefix+memoryFile)),
		})
	}
	for _, name := range []string{stateFile, memoryFile} {
		if err == nil {
			err = collect(filepath.Join(vm.jail.exchange(), capturePrefix+name), filepath.Join(image, name))
		}
	}
	if err == nil {
		err = vm.SaveLookups(image)
	}
	return errors.Join(err, vm.clearExchange(capturePrefix))
}

// collect moves a file that the VMM has written out of its reach. The file becomes read-only to every VMM,
// since several may restore from it.
func collect(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	// A VMM that its guest has taken over could have left a link or a pipe.
	file, err := os.OpenFile(to, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return errors.Join(fmt.Errorf("%s is not a regular file", filepath.Base(to)), err)
	}
	return errors.Join(file.Chown(0, 0), file.Chmod(0o444))
}

// borrowedPages matches, in a process's smaps, memory that a pager has yet to fill or that is mapped from an image's file.
var borrowedPages = regexp.MustCompile(`(?m)^VmFlags:.* um |` + path.Join(exchangeDir, restorePrefix+memoryFile))

// holdsAllItsPages reports whether every page of the guest that is not in the host's memory is all zeros. Without dirty page
// tracking, a diff snapshot has the pages that are in memory. It is then a whole image, with holes for what the guest does not use.
func (vm *microVM) holdsAllItsPages() bool {
	swaps, _ := os.ReadFile("/proc/swaps") // A kernel without swap has no such file.
	if !vm.jail.runtime.returnsMemory || bytes.Count(swaps, []byte("\n")) > 1 {
		return false
	}
	mappings, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps", vm.Pid()))
	return err == nil && len(mappings) > 0 && !borrowedPages.Match(mappings)
}

func (vm *microVM) ImageSize() int64 {
	whole := int64(vm.Guest.MemoryMB) << 20
	if vm.holdsAllItsPages() {
		return min(vm.Usage().RSSBytes, whole)
	}
	return whole
}
