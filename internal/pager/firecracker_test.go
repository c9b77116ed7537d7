package pager

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/chunks"
)

// block is the size of each chunk of an image that is stored as it was written.
const block = 64 << 10

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// watchedPack notes the reads of a memory file, and holds up the read of its first block until release is closed.
type watchedPack struct {
	plainPack
	held, release chan struct{}

	mu sync.Mutex
	// nice has, for each block, the nice value of each thread that has read it.
	nice map[int64][]int
}

func (p *watchedPack) ReadAt(data []byte, at int64) (int, error) {
	if at == 0 {
		close(p.held)
		<-p.release
	}
	priority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.nice[at/block] = append(p.nice[at/block], 20-priority)
	return p.plainPack.ReadAt(data, at)
}

type plainPack struct{ *bytes.Reader }

func (plainPack) Close() error        { return nil }
func (plainPack) WillNeed(_, _ int64) {}

// handOver does as Firecracker does at a restore. It returns memory whose page faults go to the pager at socket, as two regions.
func handOver(t *testing.T, socket *net.UnixAddr, size int) []byte {
	const ioctlAPI, ioctlRegister, version, missingPages = 0xc018aa3f, 0xc020aa00, 0xaa, 1
	fd, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC|unix.O_NONBLOCK, 0, 0)
	if errno != 0 {
		t.Skip("NOT RUN: this needs root, and a kernel with userfaultfd: ", errno)
	}
	t.Cleanup(func() { _ = unix.Close(int(fd)) })
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	must(t, err)
	address, own := int64(uintptr(unsafe.Pointer(&memory[0]))), guestMemory{fd: fd}
	must(t, own.ioctl(ioctlAPI, &[5]int64{version}))
	must(t, own.ioctl(ioctlRegister, &[5]int64{address, int64(size), missingPages}))
	const border = 2*block + chunks.PageSize
	regions, _ := json.Marshal([]region{{address, border, 0}, {address + border, int64(size) - border, border}})
	conn, err := net.DialUnix(socket.Net, nil, socket)
	must(t, err)
	defer conn.Close()
	_, _, err = conn.WriteMsgUnix(regions, unix.UnixRights(int(fd)), nil)
	must(t, err)
	return memory
}

// inKernel copies a few bytes through a pipe. Go's scheduler cannot tell that a thread is waiting for a page, unless it is in a system call.
func inKernel(t *testing.T, to, from []byte) {
	var pipe [2]int
	must(t, unix.Pipe(pipe[:]))
	defer func() { _, _ = unix.Close(pipe[0]), unix.Close(pipe[1]) }()
	_, err := unix.Write(pipe[1], from)
	must(t, err)
	_, err = unix.Read(pipe[0], to)
	must(t, err)
}

func TestMicroVMIsServedBeforeTheRestIsLoaded(t *testing.T) {
	image := make([]byte, 10*block)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image[:8*block])
	clear(image[5*block:][:2*chunks.PageSize])
	// The second span is past the image's end. It only uses up the head start.
	hint, _ := binary.Append(nil, binary.LittleEndian, []span{{block, block}, {10 * block, headStart}, {0, block}, {2 * block, block}, {4 * block, block}})
	pack := &watchedPack{plainPack: plainPack{bytes.NewReader(image)}, held: make(chan struct{}), release: make(chan struct{}), nice: map[int64][]int{}}
	sources := map[string]chunks.Source{"memory/memory": pack, "memory/working-set": plainPack{bytes.NewReader(hint)}}
	index := new(chunks.Index)
	for name, content := range map[string][]byte{"memory/memory": image, "memory/working-set": hint} {
		_, _, err := index.AddInPlace(name, bytes.NewReader(content))
		must(t, err)
	}
	set, err := index.Open(nil, func(p chunks.Pack) (chunks.Source, error) { return sources[p.Name], nil })
	must(t, err)
	socket := &net.UnixAddr{Net: "unix", Name: filepath.Join(t.TempDir(), "pages")}
	listener, err := net.ListenUnix(socket.Net, socket)
	must(t, err)
	defer listener.Close()
	memory := handOver(t, socket, len(image))
	s, ended := &server{set: set, listener: listener, admitted: func() {}}, make(chan error)
	go func() { ended <- s.serveFirecracker() }()

	// The guest reads and writes while the loading of the rest of its working set is stuck.
	<-pack.held
	got := make([]byte, 16)
	for _, at := range []int{3*block - len(got), 5 * block, 9 * block} {
		if inKernel(t, got, memory[at:][:len(got)]); !bytes.Equal(got, image[at:][:len(got)]) {
			t.Errorf("at %d the guest reads %x, want %x", at, got, image[at:][:len(got)])
		}
	}
	inKernel(t, memory[6*block:][:7], []byte("changed"))
	inKernel(t, got, memory[8*block:][:len(got)]) // Faults are answered in turn, so the last one has now been noted.
	close(pack.release)
	must(t, <-ended)

	want := slices.Clone(image)
	if copy(want[6*block:], "changed"); !bytes.Equal(memory, want) {
		t.Error("the guest's memory is not the image with its one change")
	}
	own, _ := unix.Getpriority(unix.PRIO_PROCESS, 0)
	for n, nice := range []int{19, 20 - own, 20 - own, 19, 19, 20 - own, 20 - own, 19} {
		if !slices.Equal(pack.nice[int64(n)], []int{nice}) {
			t.Errorf("block %d was read at the nice values %v, want once at %d", n, pack.nice[int64(n)], nice)
		}
	}
	if want := []span{{2 * block, block}, {5 * block, block}, {6 * block, block}, {block, block}, {0, block}, {4 * block, block}}; !slices.Equal(s.waited.spans, want) {
		t.Errorf("the next working set is %v, want %v", s.waited.spans, want)
	}
}
