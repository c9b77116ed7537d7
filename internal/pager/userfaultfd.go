package pager

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/chunks"
)

// These are from Linux's userfaultfd.h.
const (
	ioctlCopy, ioctlZeroPage, ioctlUnregister  = 0xc028aa03, 0xc020aa04, 0x8010aa01
	eventBytes, eventPageFault, eventAddressAt = 32, 0x12, 16
)

// region is a piece of the guest's memory, as Firecracker describes it.
type region struct {
	Address int64 `json:"base_host_virt_addr"`
	Size    int64 `json:"size"`
	// Offset is its place in memoryFile.
	Offset int64 `json:"offset"`
}

// guestMemory is a microVM's memory, reached through userfaultfd. Its methods name a place by its offset in memoryFile.
//
// The VMM takes away the pages that the guest reports as free. The guest expects nothing of their content, so they are filled
// again like any other. But the VMM waits until its notice of a removal has been read, and until then every fill fails with EAGAIN.
type guestMemory struct {
	events  *os.File
	fd      uintptr
	regions []region
}

// watch calls answer for each page fault. It never waits for an answer, whose fill could itself be waiting for the next event to be read.
func (m *guestMemory) watch(answer func(offset int64)) error {
	for event := make([]byte, eventBytes); ; {
		if _, err := m.events.Read(event); err != nil {
			return err
		}
		address := int64(binary.NativeEndian.Uint64(event[eventAddressAt:]))
		for _, r := range m.regions {
			if event[0] == eventPageFault && address >= r.Address && address < r.Address+r.Size {
				go answer(r.Offset + address - r.Address)
			}
		}
	}
}

// write gives the guest pages. It leaves out those of zeros unless withZeros is set.
func (m *guestMemory) write(offset int64, data []byte, withZeros bool) error {
	for _, r := range m.regions {
		for at, end := max(offset, r.Offset), min(offset+int64(len(data)), r.Offset+r.Size); at < end; {
			pages := data[at-offset : end-offset]
			n, zeros := chunks.FirstRun(pages)
			if !zeros || withZeros {
				if err := m.fill(r.Address+at-r.Offset, pages[:n], zeros); err != nil {
					return err
				}
			}
			at += int64(n)
		}
	}
	return nil
}

// fill puts pages at an address, and wakes whatever waits for them. It skips the pages that are there, which the guest may have changed.
func (m *guestMemory) fill(address int64, pages []byte, zeros bool) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&pages[0])
	for len(pages) > 0 {
		// These are a struct uffdio_copy and a struct uffdio_zeropage, whose last fields return the bytes that were done.
		request, arguments, doneAt := uintptr(ioctlCopy), [5]int64{address, int64(uintptr(unsafe.Pointer(&pages[0]))), int64(len(pages))}, 4
		if zeros {
			request, arguments, doneAt = ioctlZeroPage, [5]int64{address, int64(len(pages))}, 3
		}
		err := m.ioctl(request, &arguments)
		done := max(arguments[doneAt], 0)
		switch {
		case errors.Is(err, unix.EEXIST):
			done = chunks.PageSize
		case errors.Is(err, unix.EAGAIN):
			runtime.Gosched()
		case err != nil:
			return fmt.Errorf("write to the guest's memory: %w", err)
		}
		address, pages = address+done, pages[done:]
	}
	return nil
}

// release leaves the memory to the kernel, which gives zeros for every page that has not been written.
func (m *guestMemory) release() error {
	for _, r := range m.regions {
		if err := m.ioctl(ioctlUnregister, &[5]int64{r.Address, r.Size}); err != nil {
			return err
		}
	}
	// A removal that began earlier would wait for ever if this process ended first. Once there is none, this fill fails in another way.
	for len(m.regions) > 0 && errors.Is(m.ioctl(ioctlZeroPage, &[5]int64{m.regions[0].Address, chunks.PageSize}), unix.EAGAIN) {
		runtime.Gosched()
	}
	return nil
}

func (m *guestMemory) ioctl(request uintptr, arguments *[5]int64) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, m.fd, request, uintptr(unsafe.Pointer(arguments))); errno != 0 {
		return errno
	}
	return nil
}
