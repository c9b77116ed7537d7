// Package chunks stores large files as chunks that are named by their content, compressed, and checked when they are read.
// Memory images and replicas are kept this way. docs/storage.md specifies the format.
//
// Chunks lie side by side in packs, which never change. An Index says which chunks make up each file. The package does not
// know where packs are kept: its callers store them on a disk or in a bucket.
package chunks

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
)

// ErrDamaged means that stored bytes are missing, or are not those that were written.
var ErrDamaged = errors.New("it is damaged")

// ID is the start of the SHA-256 digest of a chunk's content.
type ID [16]byte

// Chunk is a piece of a file, and where it is stored.
type Chunk struct {
	ID ID
	// Size is the length of the content, and Stored what it takes in its pack. A chunk of zeros is not stored at all.
	Size, Stored uint32
	// CRC is the CRC-32C of the content.
	CRC uint32
	// Pack is a position in Index.Packs.
	Pack   uint32
	Offset int64
}

// Pack is a file or an object that holds chunks.
type Pack struct {
	Name string `json:"name"`
	// Size is the bytes that all its chunks take, whichever files use them.
	Size int64 `json:"size"`
}

// File is the chunks of one file, in order.
type File struct {
	Name   string
	Chunks []Chunk
}

// Size returns the length of the file.
func (f File) Size() (total int64) {
	for _, chunk := range f.Chunks {
		total += int64(chunk.Size)
	}
	return total
}

// Index describes a set of files.
type Index struct {
	Packs []Pack
	Files []File
}

// Only returns an index of the files for which keep returns true, with just the packs that those use.
func (x *Index) Only(keep func(name string) bool) *Index {
	only, renumbered := new(Index), map[uint32]uint32{}
	for _, file := range x.Files {
		if !keep(file.Name) {
			continue
		}
		file.Chunks = slices.Clone(file.Chunks)
		for i, chunk := range file.Chunks {
			if chunk.Stored == 0 {
				continue
			}
			if _, seen := renumbered[chunk.Pack]; !seen {
				renumbered[chunk.Pack] = uint32(len(only.Packs))
				only.Packs = append(only.Packs, x.Packs[chunk.Pack])
			}
			file.Chunks[i].Pack = renumbered[chunk.Pack]
		}
		only.Files = append(only.Files, file)
	}
	return only
}

const (
	magic      = "rousechk"
	format     = 1
	entryBytes = 40
)

// header is the part of a stored index that is JSON. The chunks follow as entries of a fixed size, which load many times faster.
type header struct {
	Format int          `json:"format"`
	Packs  []Pack       `json:"packs"`
	Files  []fileHeader `json:"files"`
}

type fileHeader struct {
	Name   string `json:"name"`
	Chunks int    `json:"chunks"`
}

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	order      = binary.LittleEndian
)

// Checksum returns the CRC-32C of data.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// Encode returns the stored form of the index.
func (x *Index) Encode() []byte {
	head := header{Format: format, Packs: x.Packs}
	for _, file := range x.Files {
		head.Files = append(head.Files, fileHeader{file.Name, len(file.Chunks)})
	}
	text, _ := json.Marshal(head) // It has only strings and numbers.
	data := append(order.AppendUint32([]byte(magic), uint32(len(text))), text...)
	for _, file := range x.Files {
		for _, c := range file.Chunks {
			data = append(data, c.ID[:]...)
			for _, field := range [...]uint32{c.Size, c.Stored, c.CRC, c.Pack} {
				data = order.AppendUint32(data, field)
			}
			data = order.AppendUint64(data, uint64(c.Offset))
		}
	}
	return order.AppendUint32(data, Checksum(data))
}

// Decode reads what Encode has written.
func Decode(data []byte) (*Index, error) {
	damaged := fmt.Errorf("%w: its index of chunks is not whole", ErrDamaged)
	body := len(data) - 4
	if body < len(magic)+4 || string(data[:len(magic)]) != magic || Checksum(data[:body]) != order.Uint32(data[body:]) {
		return nil, damaged
	}
	length, data := int(order.Uint32(data[len(magic):])), data[len(magic)+4:body]
	var head header
	if length > len(data) || json.Unmarshal(data[:length], &head) != nil {
		return nil, damaged
	} else if head.Format != format {
		return nil, fmt.Errorf("an index of chunks has format %d, and this release reads %d; upgrade Rouse", head.Format, format)
	}
	x, data := &Index{Packs: head.Packs}, data[length:]
	for _, listed := range head.Files {
		if listed.Chunks < 0 || listed.Chunks > len(data)/entryBytes || !filepath.IsLocal(listed.Name) {
			return nil, damaged
		}
		file := File{listed.Name, make([]Chunk, listed.Chunks)}
		for i := range file.Chunks {
			c := Chunk{ID(data), order.Uint32(data[16:]), order.Uint32(data[20:]), order.Uint32(data[24:]), order.Uint32(data[28:]), int64(order.Uint64(data[32:]))}
			if c.Size == 0 || c.Stored > 0 && (int(c.Pack) >= len(x.Packs) || c.Offset < 0 || c.Size > MaxChunk || c.Stored > MaxChunk+sealOverhead) {
				return nil, damaged
			}
			file.Chunks[i], data = c, data[entryBytes:]
		}
		x.Files = append(x.Files, file)
	}
	if len(data) > 0 || slices.ContainsFunc(x.Packs, func(p Pack) bool { return !filepath.IsLocal(p.Name) }) {
		return nil, damaged
	}
	return x, nil
}
