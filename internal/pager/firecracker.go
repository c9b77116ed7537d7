package pager

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/chunks"
)

// memoryFile is the file of Firecracker's image that holds all the guest's memory.
const memoryFile = "memory"

const (
	// faultSpan is the memory that is loaded at one page fault, and loadSpan at one step of loading the rest.
	faultSpan, loadSpan = 128 << 10, 1 << 20

	// These are from Linux's userfaultfd.h.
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

// faultServer fills a microVM's memory through userfaultfd.
//
// The VMM takes away the pages that the guest reports as free. The guest expects nothing of their content, so they are filled
// again like any other. But the VMM waits until its notice of a removal has been read, and until then every fill fails with EAGAIN.
type faultServer struct {
	*server
	faults  *os.File
	fd      uintptr
	regions []region
	memory  *chunks.Reader
	// finished is set once every stored page is in place. A fault that is being answered then fails, and needs no answer.
	finished atomic.Bool

	answering   sync.Mutex // guards faultBuffer
	faultBuffer [faultSpan]byte
}

// serveFirecracker loads the pages that the guest waits for, the last wake's working set and then all the rest. It then
// leaves the memory to the kernel, which gives zeros for every page that the image does not store.
func (s *server) serveFirecracker() (err error) {
	f := &faultServer{server: s}
	if f.memory, err = s.file(memoryFile); err != nil {
		return err
	}
	earlier := parseSpans(s.readWhole(WorkingSet))
	for _, wanted := range earlier {
		f.memory.WillNeed(wanted.Start, wanted.Length)
	}
	if err := f.greet(); err != nil {
		return fmt.Errorf("take the guest's memory from Firecracker: %w", err)
	}
	s.admitted()
	go func() { f.failUnlessGone(f.readEvents()) }()
	// Pages that were loaded ahead cause no fault, and would otherwise drop out of the working set.
	defer s.waited.note(earlier...)
	buffer := make([]byte, loadSpan)
	for _, wanted := range earlier {
		f.failUnlessGone(f.load(span{wanted.Start, min(wanted.Length, loadSpan)}, buffer, false))
	}
	for start := int64(0); start < f.memory.Size(); start += loadSpan {
		f.memory.WillNeed(start+readAhead, loadSpan)
		f.failUnlessGone(f.load(span{start, loadSpan}, buffer, false))
	}
	f.finished.Store(true)
	for _, r := range f.regions {
		f.failUnlessGone(f.ioctl(ioctlUnregister, &[5]int64{r.Address, r.Size}))
	}
	// A removal that began earlier would wait for ever if this process ended first. Once there is none, this fill fails in another way.
	for len(f.regions) > 0 && errors.Is(f.ioctl(ioctlZeroPage, &[5]int64{f.regions[0].Address, chunks.PageSize}), unix.EAGAIN) {
		runtime.Gosched()
	}
	return nil
}

func (f *faultServer) failUnlessGone(err error) {
	if errors.Is(err, unix.ESRCH) {
		os.Exit(0)
	} else if err != nil {
		f.fail(err)
	}
}

func (f *faultServer) greet() error {
	conn, err := f.listener.AcceptUnix()
	if err != nil {
		return err
	}
	defer conn.Close()
	message, fd, err := receive(conn, make([]byte, maxMessage))
	if err != nil || fd < 0 {
		return cmp.Or(err, errors.New("it sent no descriptor"))
	}
	f.faults, f.fd = os.NewFile(uintptr(fd), "userfaultfd"), uintptr(fd)
	return json.Unmarshal(message, &f.regions)
}

// readEvents never waits for a fill, which could itself be waiting for the next event to be read.
func (f *faultServer) readEvents() error {
	for event := make([]byte, eventBytes); ; {
		if _, err := f.faults.Read(event); err != nil {
			return err
		} else if event[0] == eventPageFault {
			go f.answerFault(int64(binary.NativeEndian.Uint64(event[eventAddressAt:])))
		}
	}
}

func (f *faultServer) answerFault(address int64) {
	f.answering.Lock()
	defer f.answering.Unlock()
	for _, r := range f.regions {
		if address < r.Address || address >= r.Address+r.Size {
			continue
		}
		wanted := span{(r.Offset + address - r.Address) / faultSpan * faultSpan, faultSpan}
		f.waited.note(wanted)
		if err := f.load(wanted, f.faultBuffer[:], true); !f.finished.Load() {
			f.failUnlessGone(err)
		}
	}
}

// load gives the guest a span of its memory. Zeros are left out unless it is waiting.
func (f *faultServer) load(wanted span, buffer []byte, waiting bool) error {
	for _, r := range f.regions {
		from, to := max(wanted.Start, r.Offset), min(wanted.Start+wanted.Length, r.Offset+r.Size, f.memory.Size())
		if from >= to || !waiting && f.memory.IsZeros(from, to-from) {
			continue
		}
		if _, err := f.memory.ReadAt(buffer[:to-from], from); err != nil {
			return err
		}
		for at, pages := from, buffer[:to-from]; len(pages) > 0; {
			n, zeros := chunks.FirstRun(pages)
			if !zeros || waiting {
				if err := f.fill(r.Address+at-r.Offset, pages[:n], zeros); err != nil {
					return err
				}
			}
			at, pages = at+int64(n), pages[n:]
		}
	}
	return nil
}

// fill puts pages at an address, and wakes whatever waits for them. It skips the pages that are there, which the guest may have changed.
func (f *faultServer) fill(address int64, pages []byte, zeros bool) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&pages[0])
	for len(pages) > 0 {
		// These are a struct uffdio_copy and a struct uffdio_zeropage, whose last fields return the bytes that were done.
		request, arguments, doneAt := uintptr(ioctlCopy), [5]int64{address, int64(uintptr(unsafe.Pointer(&pages[0]))), int64(len(pages))}, 4
		if zeros {
			request, arguments, doneAt = ioctlZeroPage, [5]int64{address, int64(len(pages))}, 3
		}
		err := f.ioctl(request, &arguments)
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

func (f *faultServer) ioctl(request uintptr, arguments *[5]int64) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.fd, request, uintptr(unsafe.Pointer(arguments))); errno != 0 {
		return errno
	}
	return nil
}
