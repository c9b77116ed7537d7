package pager

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"sync"
)

// maxWorkingSet bounds the memory that is fetched ahead of a guest's need.
const maxWorkingSet = 64 << 20

// span is a range of a guest's memory. Unlike an offset in an image, it means the same after the next sleep.
type span struct{ Start, Length int64 }

// parseSpans reads a working set, which is little-endian pairs of 64-bit numbers.
func parseSpans(data []byte) []span {
	spans := make([]span, len(data)/16)
	_, _ = binary.Decode(data, binary.LittleEndian, spans) // The data is long enough.
	return spans
}

// cutAfter splits spans after the one that brings their length to at least size.
func cutAfter(spans []span, size int64) (first, rest []span) {
	var n int
	for ; n < len(spans) && size > 0; n++ {
		size -= spans[n].Length
	}
	return spans[:n], spans[n:]
}

// recorder notes the first memory that a guest waits for.
type recorder struct {
	mu    sync.Mutex // guards all below
	spans []span
	bytes int64
}

func (r *recorder) note(spans ...span) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range spans {
		if r.bytes < maxWorkingSet {
			r.spans, r.bytes = append(r.spans, s), r.bytes+s.Length
		}
	}
}

func (r *recorder) total() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.bytes
}

// save leaves the working set for the sandbox's next image. It is only a hint, so a failure does not matter.
func (r *recorder) save(dir string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	data, _ := binary.Append(nil, binary.LittleEndian, r.spans)
	_ = os.WriteFile(filepath.Join(dir, WorkingSet), data, 0o600)
}
