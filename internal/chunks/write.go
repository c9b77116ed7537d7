package chunks

import (
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	// packSize is where a pack ends. Packs are held in memory while they are written, packsAtOnce at a time.
	packSize    = 16 << 20
	packsAtOnce = 2
)

// Writer stores files, apart from the chunks that are stored already.
type Writer struct {
	// Known has chunks that need not be stored again, and is usually made of the indexes of earlier versions of the files. A
	// pack is used again only if at least half of it is, which bounds the space that dead chunks take.
	Known *Index
	// Check, if set, is asked about each known pack before it is used again. It gets an index of just the chunks concerned.
	Check func(*Index) error
	// Prefix starts the name of each new pack.
	Prefix string
	// Put stores a new pack, and may be called for several at once. contents is an index of just that pack.
	Put func(data []byte, contents *Index) error
	// Yield is called between steps of a few milliseconds. It can wait for more urgent work, or end the writing with an error.
	Yield func() error
	Codec Codec
	Key   Key
}

// Write stores the files and returns their index. No new pack holds parts of two files. After a failure, the packs that it has put are of no use.
func (w Writer) Write(inputs []Input) (*Index, error) {
	aead, err := w.Key.cipher()
	if err != nil {
		return nil, err
	}
	x := new(Index)
	for _, in := range inputs {
		all, err := split(in, w.Yield)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", in.Name, err)
		}
		x.Files = append(x.Files, File{in.Name, all})
	}
	p := &packer{Writer: w, index: x, aead: aead, placed: map[ID]Chunk{}}
	p.puts.SetLimit(packsAtOnce)
	if err = p.reuse(); err != nil {
		return nil, err
	}
	for i := 0; i < len(inputs) && err == nil; i++ {
		err = p.place(inputs[i], x.Files[i].Chunks)
	}
	if err = errors.Join(err, p.puts.Wait()); err != nil {
		return nil, err
	}
	return x, nil
}

// packer gives each chunk of an index its place.
type packer struct {
	Writer
	index  *Index
	aead   cipher.AEAD
	placed map[ID]Chunk
	puts   errgroup.Group
	// data and contents are the pack that is being filled.
	data     []byte
	contents []Chunk
}

// reuse places the chunks that known packs have.
func (p *packer) reuse() error {
	if p.Known == nil {
		return nil
	}
	missing := map[ID]bool{}
	for _, file := range p.index.Files {
		for _, chunk := range file.Chunks {
			missing[chunk.ID] = chunk.Stored > 0
		}
	}
	for at, offered := range p.Known.byPack(func(c Chunk) bool { return missing[c.ID] }) {
		var useful int64
		offered = slices.DeleteFunc(offered, func(c Chunk) bool { return !missing[c.ID] })
		for i := range offered {
			useful, offered[i].Pack = useful+int64(offered[i].Stored), 0
		}
		pack := p.Known.Packs[at]
		if useful == 0 || 2*useful < pack.Size {
			continue
		}
		if err := p.Yield(); err != nil {
			return err
		}
		if p.Check != nil && p.Check(&Index{[]Pack{pack}, []File{{pack.Name, offered}}}) != nil {
			continue
		}
		for _, chunk := range offered {
			chunk.Pack = uint32(len(p.index.Packs))
			p.placed[chunk.ID], missing[chunk.ID] = chunk, false
		}
		p.index.Packs = append(p.index.Packs, pack)
	}
	return nil
}

// byPack lists the stored chunks for which keep returns true, each once, by the position of their packs.
func (x *Index) byPack(keep func(Chunk) bool) [][]Chunk {
	all, seen := make([][]Chunk, len(x.Packs)), map[[2]int64]bool{}
	for _, file := range x.Files {
		for _, chunk := range file.Chunks {
			if place := [2]int64{int64(chunk.Pack), chunk.Offset}; chunk.Stored > 0 && keep(chunk) && !seen[place] {
				all[chunk.Pack], seen[place] = append(all[chunk.Pack], chunk), true
			}
		}
	}
	return all
}

// place stores those of a file's chunks that have no place yet, and writes every chunk's place into all.
func (p *packer) place(in Input, all []Chunk) error {
	var at, sinceYield int64
	buffer := make([]byte, MaxChunk)
	for i, chunk := range all {
		if _, done := p.placed[chunk.ID]; chunk.Stored > 0 && !done {
			content := buffer[:chunk.Size]
			if err := readFull(in.Data, content, at); err != nil {
				return fmt.Errorf("read %s: %w", in.Name, err)
			} else if Checksum(content) != chunk.CRC {
				return fmt.Errorf("%s changed while it was being stored", in.Name)
			}
			p.add(chunk, content)
			if sinceYield += int64(chunk.Size); sinceYield >= window {
				if err := p.Yield(); err != nil {
					return err
				}
				sinceYield = 0
			}
		}
		if at += int64(chunk.Size); chunk.Stored > 0 {
			all[i] = p.placed[chunk.ID]
		}
	}
	p.flush()
	return nil
}

func (p *packer) add(chunk Chunk, content []byte) {
	chunk.Offset, p.data = int64(len(p.data)), p.Codec.appendStored(p.data, content, chunk.ID, p.aead)
	chunk.Stored = uint32(int64(len(p.data)) - chunk.Offset)
	p.contents = append(p.contents, chunk)
	chunk.Pack = uint32(len(p.index.Packs))
	if p.placed[chunk.ID] = chunk; len(p.data) >= packSize {
		p.flush()
		p.data = make([]byte, 0, packSize+2*MaxChunk)
	}
}

func (p *packer) flush() {
	if len(p.data) == 0 {
		return
	}
	pack := Pack{p.Prefix + rand.Text(), int64(len(p.data))}
	data, contents := p.data, &Index{[]Pack{pack}, []File{{pack.Name, p.contents}}}
	p.index.Packs, p.data, p.contents = append(p.index.Packs, pack), nil, nil
	p.puts.Go(func() error { return p.Put(data, contents) })
}

// Add lists another index's packs and files too.
func (x *Index) Add(other *Index) {
	for _, file := range other.Files {
		file.Chunks = slices.Clone(file.Chunks)
		for i := range file.Chunks {
			file.Chunks[i].Pack += uint32(len(x.Packs))
		}
		x.Files = append(x.Files, file)
	}
	x.Packs = append(x.Packs, other.Packs...)
}
