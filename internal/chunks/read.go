package chunks

import (
	"crypto/cipher"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
)

// Source is an open pack.
type Source interface {
	io.ReaderAt
	io.Closer
	// WillNeed starts to bring a range near, and does not wait for it.
	WillNeed(offset, length int64)
}

// Set reads the files of an index. It opens each pack when that is first needed.
type Set struct {
	*Index
	aead    cipher.AEAD
	sources []func() (Source, error)

	mu     sync.Mutex // guards opened
	opened []Source
}

// Open returns a set whose packs come from open. The caller must close it.
func (x *Index) Open(key Key, open func(Pack) (Source, error)) (*Set, error) {
	aead, err := key.cipher()
	s := &Set{Index: x, aead: aead}
	for _, pack := range x.Packs {
		s.sources = append(s.sources, sync.OnceValues(func() (Source, error) {
			source, err := open(pack)
			if err == nil {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.opened = append(s.opened, source)
			}
			return source, err
		}))
	}
	return s, err
}

// Hold opens the packs for which now returns true, so that they can be read after their names are gone.
func (s *Set) Hold(now func(Pack) bool) error {
	for at, pack := range s.Packs {
		if !now(pack) {
			continue
		}
		if _, err := s.sources[at](); err != nil {
			return explain(pack, err)
		}
	}
	return nil
}

// Close closes the packs.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, source := range s.opened {
		_ = source.Close() // Nothing was written to it.
	}
}

// explain marks the failures that no second try would mend.
func explain(pack Pack, err error) error {
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, io.EOF) || errors.Is(err, syscall.EIO) {
		return fmt.Errorf("%w: %s is missing, cut short or unreadable", ErrDamaged, pack.Name)
	}
	return err
}

func (s *Set) read(c Chunk, content []byte) error {
	source, err := s.sources[c.Pack]()
	if err != nil {
		return explain(s.Packs[c.Pack], err)
	}
	return s.readFrom(source, c, content, s.aead)
}

// readFrom fills content with a stored chunk, and checks it.
func (x *Index) readFrom(source io.ReaderAt, c Chunk, content []byte, aead cipher.AEAD) error {
	stored, isPlain := content, c.Stored == c.Size && aead == nil
	if !isPlain {
		buffer := buffers.Get().(*chunkBuffer)
		defer buffers.Put(buffer)
		stored = buffer[:c.Stored]
	}
	if err := readFull(source, stored, c.Offset); err != nil {
		return explain(x.Packs[c.Pack], err)
	}
	if !isPlain && c.decode(content, stored, aead) != nil || Checksum(content) != c.CRC {
		return fmt.Errorf("%w: the checksum of a chunk in %s does not match", ErrDamaged, x.Packs[c.Pack].Name)
	}
	return nil
}

// Reader reads one file of a set, from any number of goroutines.
type Reader struct {
	set    *Set
	chunks []Chunk
	// ends has the offset in the file at which each chunk ends.
	ends []int64
}

// File returns a reader of the named file.
func (s *Set) File(name string) (*Reader, error) {
	at := slices.IndexFunc(s.Files, func(file File) bool { return file.Name == name })
	if at < 0 {
		return nil, fmt.Errorf("%w: it has no %s", ErrDamaged, name)
	}
	r := &Reader{set: s, chunks: s.Files[at].Chunks, ends: make([]int64, len(s.Files[at].Chunks))}
	var end int64
	for i, chunk := range r.chunks {
		end += int64(chunk.Size)
		r.ends[i] = end
	}
	return r, nil
}

// Size returns the length of the file.
func (r *Reader) Size() int64 {
	if len(r.ends) == 0 {
		return 0
	}
	return r.ends[len(r.ends)-1]
}

// Overlapping yields the chunks that overlap a range, each with the offset at which it starts.
func (r *Reader) Overlapping(offset, length int64) func(yield func(int64, Chunk) bool) {
	return func(yield func(int64, Chunk) bool) {
		first, _ := slices.BinarySearch(r.ends, offset+1)
		for i := first; i < len(r.chunks); i++ {
			if start := r.ends[i] - int64(r.chunks[i].Size); start >= offset+length || !yield(start, r.chunks[i]) {
				return
			}
		}
	}
}

// ReadAt implements io.ReaderAt. After an error other than io.EOF, nothing in p may be used.
func (r *Reader) ReadAt(p []byte, offset int64) (n int, err error) {
	for start, chunk := range r.Overlapping(offset, int64(len(p))) {
		skip := offset + int64(n) - start
		part := p[n:][:min(int64(len(p)-n), int64(chunk.Size)-skip)]
		switch {
		case chunk.Stored == 0:
			clear(part)
		case len(part) == int(chunk.Size):
			err = r.set.read(chunk, part)
		default:
			buffer := buffers.Get().(*chunkBuffer)
			err = r.set.read(chunk, buffer[:chunk.Size])
			copy(part, buffer[skip:])
			buffers.Put(buffer)
		}
		if err != nil {
			return 0, err
		}
		n += len(part)
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// WillNeed starts to bring a range of the file near. A failure shows when the range is read.
func (r *Reader) WillNeed(offset, length int64) {
	var run Chunk // Neighbours in a pack are asked for as one.
	ask := func() {
		if run.Stored == 0 {
			return
		}
		if source, err := r.set.sources[run.Pack](); err == nil {
			source.WillNeed(run.Offset, int64(run.Stored))
		}
	}
	for _, chunk := range r.Overlapping(offset, length) {
		if chunk.Pack == run.Pack && chunk.Offset == run.Offset+int64(run.Stored) {
			run.Stored += chunk.Stored
		} else if chunk.Stored > 0 {
			ask()
			run = chunk
		}
	}
	ask()
}
