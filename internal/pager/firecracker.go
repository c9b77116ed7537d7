package pager

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/chunks"
)

// memoryFile is the file of Firecracker's image that holds all the guest's memory.
const memoryFile = "memory"

const (
	// zerosSpan is the most that one page fault maps of a run of zeros.
	zerosSpan = 128 << 10
	// headStart is how much of the working set is loaded before any fault is answered. A fault costs far more than the chunk
	// that it asks for, and a guest that ran meanwhile would meet one at nearly every chunk.
	headStart = 32 << 20
)

// faultServer fills a microVM's memory. It loads a chunk at a time, since a page can be checked only with the rest of its chunk.
type faultServer struct {
	*server
	guest guestMemory
	image *chunks.Reader
	// loaded has the start of each chunk that a fault or the working set has put in place.
	loaded sync.Map
	// finished is set once every stored page is in place. A fault that is being answered then fails, and needs no answer.
	finished atomic.Bool

	answering   sync.Mutex // is held while faults have to wait, and guards faultBuffer
	faultBuffer [chunks.MaxChunk]byte
	aheadBuffer [chunks.MaxChunk]byte
}

// serveFirecracker loads the last wake's working set. It then loads the pages that the guest waits for, and behind those all the rest.
func (s *server) serveFirecracker() (err error) {
	// The thread that loads ahead may wait long for a CPU, and a fault must not have to wait for its place in Go's scheduler.
	runtime.GOMAXPROCS(2)
	f := &faultServer{server: s}
	if f.image, err = s.file(memoryFile); err != nil {
		return err
	}
	earlier := parseSpans(s.readWhole(WorkingSet))
	for _, wanted := range earlier {
		f.image.WillNeed(wanted.Start, wanted.Length)
	}
	if err := f.greet(); err != nil {
		return fmt.Errorf("take the guest's memory from Firecracker: %w", err)
	}
	s.admitted()
	first, later := cutAfter(earlier, headStart)
	f.answering.Lock()
	go func() { f.failUnlessGone(f.guest.watch(f.answerFault)) }()
	unasked := f.loadWorkingSet(first)
	f.answering.Unlock()
	withSpareCPU(func() {
		unasked = append(unasked, f.loadWorkingSet(later)...)
		f.loadRest()
	})
	// Pages that were loaded ahead cause no fault, and would otherwise drop out of the working set.
	s.waited.note(unasked...)
	f.finished.Store(true)
	f.failUnlessGone(f.guest.release())
	return nil
}

// withSpareCPU runs work on a thread that gives way to the others of its cgroup, which are the guest's and the VMM's.
func withSpareCPU(work func()) {
	const nicest = 19
	var done sync.WaitGroup
	done.Go(func() {
		runtime.LockOSThread()                                         // The thread ends with the goroutine, and its priority with it.
		_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), nicest) // Any thread may lower its own.
		work()
	})
	done.Wait()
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
	f.guest = guestMemory{events: os.NewFile(uintptr(fd), "userfaultfd"), fd: uintptr(fd)}
	return json.Unmarshal(message, &f.guest.regions)
}

func (f *faultServer) answerFault(offset int64) {
	f.answering.Lock()
	defer f.answering.Unlock()
	for start, chunk := range f.image.Overlapping(offset, 1) {
		wanted := span{start, int64(chunk.Size)}
		if chunk.Stored == 0 {
			from := offset / zerosSpan * zerosSpan
			wanted.Start = max(from, start)
			wanted.Length = min(from+zerosSpan, start+int64(chunk.Size)) - wanted.Start
		}
		err := f.load(wanted, f.faultBuffer[:], true)
		if f.finished.Load() {
			return
		}
		f.failUnlessGone(err)
		if _, again := f.loaded.LoadOrStore(start, true); !again && chunk.Stored > 0 {
			f.waited.note(wanted)
		}
	}
}

// loadWorkingSet returns the spans of which it has loaded some part before the guest asked for it.
func (f *faultServer) loadWorkingSet(earlier []span) (unasked []span) {
	for _, wanted := range earlier {
		var wasAhead bool
		for start, chunk := range f.image.Overlapping(wanted.Start, wanted.Length) {
			if f.loadAhead(start, chunk) {
				_, asked := f.loaded.LoadOrStore(start, true)
				wasAhead = wasAhead || !asked
			}
		}
		if wasAhead {
			unasked = append(unasked, wanted)
		}
	}
	return unasked
}

func (f *faultServer) loadRest() {
	var ahead int64
	for start, chunk := range f.image.Overlapping(0, f.image.Size()) {
		if start+readAhead/2 > ahead {
			from := max(ahead, start)
			ahead = start + readAhead
			f.image.WillNeed(from, ahead-from)
		}
		f.loadAhead(start, chunk)
	}
}

// loadAhead loads a chunk that the guest is not waiting for, and reports whether there was anything to load.
func (f *faultServer) loadAhead(start int64, chunk chunks.Chunk) bool {
	if _, loaded := f.loaded.Load(start); loaded || chunk.Stored == 0 {
		return false
	}
	f.failUnlessGone(f.load(span{start, int64(chunk.Size)}, f.aheadBuffer[:], false))
	return true
}

// load gives the guest a span of its memory. Zeros are left out unless it is waiting.
func (f *faultServer) load(wanted span, buffer []byte, waiting bool) error {
	if _, err := f.image.ReadAt(buffer[:wanted.Length], wanted.Start); err != nil {
		return err
	}
	return f.guest.write(wanted.Start, buffer[:wanted.Length], waiting)
}
