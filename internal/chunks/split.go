package chunks

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// PageSize is the unit at which files are cut, since both memory and disks change in pages.
	PageSize = 4 << 10
	// A chunk ends after a page whose checksum is a multiple of cutOneIn. The cuts then depend on the content alone, and so stay
	// where they were when a page is inserted before them, as happens in gVisor's images at every sleep.
	cutOneIn = 8
	// MaxChunk is the most that a chunk holds, unless it is all zeros.
	MaxChunk = 128 << 10
	maxZeros = 1 << 30
	// window is how much of a file is read at once.
	window = 2 << 20
	// blockSize is the size of the chunks of a file that is left as it is.
	blockSize = 64 << 10
)

var zeroPage [PageSize]byte

// Input is a file to be stored.
type Input struct {
	Name string
	Size int64
	Data io.ReaderAt
}

// split cuts a file into chunks that have no place yet. Those that are not zeros have a Stored of 1.
func split(in Input, yield func() error) (all []Chunk, _ error) {
	addZeros := func(n int64) {
		for n > 0 {
			if len(all) == 0 || all[len(all)-1].Stored > 0 || all[len(all)-1].Size == maxZeros {
				all = append(all, Chunk{})
			}
			last := &all[len(all)-1]
			step := min(n, maxZeros-int64(last.Size))
			last.Size, n = last.Size+uint32(step), n-step
		}
	}
	buffer := make([]byte, min(window, in.Size))
	for at := int64(0); at < in.Size; {
		hole := holeAt(in, at)
		addZeros(hole)
		at += hole
		data := buffer[:min(window, in.Size-at)]
		if err := errors.Join(yield(), readFull(in.Data, data, at)); err != nil {
			return nil, err
		}
		// The end of the window is left for the next, so that it makes no cut.
		for isLast := at+int64(len(data)) == in.Size; len(data) >= MaxChunk || isLast && len(data) > 0; {
			n, zeros := firstChunk(data)
			if zeros {
				addZeros(int64(n))
			} else {
				all = append(all, Chunk{ID: idOf(data[:n]), Size: uint32(n), Stored: 1, CRC: Checksum(data[:n])})
			}
			data, at = data[n:], at+int64(n)
		}
	}
	return all, nil
}

// firstChunk returns the length of the chunk at the start of data, which is either all zeros or has no page of them.
func firstChunk(data []byte) (n int, zeros bool) {
	n, zeros = FirstRun(data[:min(len(data), MaxChunk)])
	for end := PageSize; end < n && !zeros; end += PageSize {
		if Checksum(data[end-PageSize:end])%cutOneIn == 0 {
			return end, false
		}
	}
	return n, zeros
}

// FirstRun returns the length of the pages at the start of data that are all zeros, or of which none is.
func FirstRun(data []byte) (n int, zeros bool) {
	isZero := func(page []byte) bool { return bytes.Equal(page, zeroPage[:len(page)]) }
	zeros = isZero(data[:min(PageSize, len(data))])
	for n < len(data) && isZero(data[n:min(n+PageSize, len(data))]) == zeros {
		n = min(n+PageSize, len(data))
	}
	return n, zeros
}

// holeAt returns the length of the hole at an offset of a sparse file, in whole pages unless it ends the file.
func holeAt(in Input, at int64) int64 {
	file, ok := in.Data.(*os.File)
	if !ok {
		return 0
	}
	next, err := file.Seek(at, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) || next >= in.Size {
		return in.Size - at
	} else if err != nil {
		return 0
	}
	return (next - at) / PageSize * PageSize
}

func readFull(from io.ReaderAt, data []byte, at int64) error {
	if n, err := from.ReadAt(data, at); n < len(data) {
		return err
	}
	return nil
}

// AddInPlace adds a file to the index as its own pack. That needs no more than a checksum of each block, and lets the file be
// read with checks, piece by piece. It returns the file's size and its CRC-32C.
func (x *Index) AddInPlace(name string, content io.Reader) (size int64, crc uint32, _ error) {
	file, buffer := File{Name: name}, make([]byte, 4*blockSize)
	for {
		n, err := io.ReadFull(content, buffer)
		crc = crc32.Update(crc, castagnoli, buffer[:n])
		for at := 0; at < n; at += blockSize {
			block := buffer[at:min(at+blockSize, n)]
			chunk := Chunk{Size: uint32(len(block))}
			// Most of a microVM's image is zeros, which a pager then need not read.
			if run, zeros := FirstRun(block); !zeros || run < len(block) {
				chunk.Stored, chunk.CRC, chunk.Pack, chunk.Offset = chunk.Size, Checksum(block), uint32(len(x.Packs)), size
			}
			file.Chunks, size = append(file.Chunks, chunk), size+int64(len(block))
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			x.Files, x.Packs = append(x.Files, file), append(x.Packs, Pack{name, size})
			return size, crc, nil
		} else if err != nil {
			return 0, 0, err
		}
	}
}
