package pager

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rouse-proxy/rouse/internal/chunks"
)

// The files of gVisor's image. The first holds the guest's pages end to end, and the second says where in memory each belongs.
const pagesFile, pagesMapFile, stateFile = "pages.img", "pages_meta.img", "checkpoint.img"

const (
	// maxRead bounds one request, and maxMessage its text.
	maxRead, maxMessage = 4 << 20, 64 << 10
	// readAhead is how far the pager looks beyond the reads with which gVisor loads the pages that nothing waits for.
	readAhead = 4 << 20
	// Such reads are quietPause apart for the first quietTime, or until the guest has waited for quietBytes.
	quietPause, quietTime, quietBytes = time.Millisecond, 300 * time.Millisecond, 24 << 20
)

// request is a message from rouse-runsc, whose pages.go has the same struct. It comes with the descriptor of a memory file.
// The answer is the number of bytes that were read, as text.
type request struct {
	File   string
	Offset int64
	// To is where in the memory file the bytes go.
	To []span
	// Awaited is a guess that the guest is waiting for the bytes.
	Awaited bool
}

// gvisorServer answers the reads that gVisor makes of its image. gVisor itself decides which page to read when.
type gvisorServer struct {
	*server
	files map[string]*chunks.Reader
	// ahead is where in pagesFile the reading ahead has got to.
	ahead atomic.Int64
	began time.Time
	// pacing is held during each pause.
	pacing sync.Mutex
}

// serveGVisor serves until the first connection ends, which rouse-runsc keeps open for that purpose.
func (s *server) serveGVisor() (err error) {
	g := &gvisorServer{server: s, began: time.Now(), files: map[string]*chunks.Reader{}}
	for _, name := range []string{stateFile, pagesMapFile, pagesFile} {
		if g.files[name], err = s.file(name); err != nil {
			return err
		}
	}
	g.files[stateFile].WillNeed(0, g.files[stateFile].Size())
	go g.fetchWorkingSet()
	session, err := s.listener.Accept()
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := s.listener.AcceptUnix()
			if err != nil {
				s.fail(err)
			}
			go g.answer(conn)
		}
	}()
	_, _ = io.Copy(io.Discard, session)
	return nil
}

func (g *gvisorServer) fetchWorkingSet() {
	var spans []span
	var saved []savedRange
	var steps sync.WaitGroup
	steps.Go(func() { spans = parseSpans(g.readWhole(WorkingSet)) })
	saved = parsePagesMap(g.readWhole(pagesMapFile))
	steps.Wait()
	for _, wanted := range spans {
		end := wanted.Start + wanted.Length
		for at := sort.Search(len(saved), func(i int) bool { return saved[i].end > wanted.Start }); at < len(saved) && saved[at].start < end; at++ {
			from := max(wanted.Start, saved[at].start)
			g.files[pagesFile].WillNeed(saved[at].offset+from-saved[at].start, min(end, saved[at].end)-from)
		}
	}
}

func (g *gvisorServer) answer(conn *net.UnixConn) {
	defer conn.Close()
	var data []byte
	for buffer := make([]byte, maxMessage); ; {
		message, memory, err := receive(conn, buffer)
		if err != nil || len(message) == 0 {
			return
		}
		var r request
		if err = json.Unmarshal(message, &r); err == nil {
			g.pace(r)
			data, err = g.read(r, data)
		}
		if err == nil {
			g.admitted()
			err = scatter(memory, data, r.To)
		}
		if _ = unix.Close(memory); err != nil {
			g.fail(err)
		}
		if _, err := fmt.Fprint(conn, len(data)); err != nil {
			return
		}
	}
}

// pace slows the loading of pages that nothing waits for, while the guest answers its first request. It cannot stop that
// loading, because gVisor asks for no page until one of its reads has ended.
func (g *gvisorServer) pace(r request) {
	if r.File != pagesFile || r.Awaited {
		return
	}
	g.pacing.Lock()
	defer g.pacing.Unlock()
	if time.Since(g.began) < quietTime && g.waited.total() < quietBytes {
		pause := unix.NsecToTimespec(int64(quietPause))
		_ = unix.Nanosleep(&pause, nil) // Go's timers would round the pause up. A signal only shortens it.
	}
}

// read returns the bytes of a request, in buffer if that has the room. They are fewer than asked at the end of a file.
func (g *gvisorServer) read(r request, buffer []byte) ([]byte, error) {
	var length int64
	for _, to := range r.To {
		length += min(max(to.Length, 0), maxRead+1)
	}
	file := g.files[r.File]
	if file == nil || length > maxRead || r.Offset < 0 {
		return nil, errors.New("gVisor asked for something that its image does not have")
	}
	if r.File == pagesFile && r.Awaited {
		g.waited.note(r.To...)
	} else if end := r.Offset + length; r.File == pagesFile && end+readAhead/2 > g.ahead.Load() {
		from := max(g.ahead.Swap(end+readAhead), r.Offset)
		file.WillNeed(from, end+readAhead-from)
	}
	buffer = slices.Grow(buffer[:0], int(length))[:length]
	n, err := file.ReadAt(buffer, r.Offset)
	if errors.Is(err, io.EOF) && !errors.Is(err, chunks.ErrDamaged) {
		err = nil
	}
	return buffer[:n], err
}

// scatter writes data to ranges of a memory file. That is twice as fast as copying it into a mapping, where each page would fault.
func scatter(memory int, data []byte, to []span) error {
	for _, place := range to {
		part := data[:min(max(place.Length, 0), int64(len(data)))]
		if n, err := unix.Pwrite(memory, part, place.Start); n < len(part) {
			return fmt.Errorf("write to the guest's memory: %w", cmp.Or(err, io.ErrShortWrite))
		}
		data = data[len(part):]
	}
	return nil
}

// savedRange is a range of the guest's memory, and its offset in pagesFile.
type savedRange struct{ start, end, offset int64 }

// parsePagesMap reads the start of pagesMapFile: a length, and gVisor's MemoryFileMetadataProto for the guest's memory.
// The result only steers the reading ahead, so a change of the format costs time and nothing else.
func parsePagesMap(data []byte) (saved []savedRange) {
	const rangesField, startField, endField, isSavedField = 3, 1, 2, 5
	if len(data) < 8 || binary.LittleEndian.Uint64(data) > uint64(len(data)-8) {
		return nil
	}
	var offset int64
	for number, value := range fields(data[8:][:binary.LittleEndian.Uint64(data)]) {
		if number != rangesField {
			continue
		}
		var numbers [isSavedField + 1]uint64
		message, _ := protowire.ConsumeBytes(value)
		for number, value := range fields(message) {
			if number <= isSavedField {
				numbers[number], _ = protowire.ConsumeVarint(value)
			}
		}
		if start, end := int64(numbers[startField]), int64(numbers[endField]); numbers[isSavedField] != 0 {
			saved, offset = append(saved, savedRange{start, end, offset}), offset+end-start
		}
	}
	return saved
}

// fields yields the number and the encoded value of each field of a protocol buffer.
func fields(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for {
			number, _, length := protowire.ConsumeField(message)
			_, _, tag := protowire.ConsumeTag(message)
			if length < 0 || !yield(number, message[tag:length]) {
				return
			}
			message = message[length:]
		}
	}
}
