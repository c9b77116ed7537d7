package chunks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/internal/readahead"
)

// Folder opens packs that are files, whose names are relative to dir.
func Folder(dir string) func(Pack) (Source, error) {
	return func(pack Pack) (Source, error) {
		file, err := os.Open(filepath.Join(dir, pack.Name))
		return localPack{file}, err
	}
}

type localPack struct{ *os.File }

func (p localPack) WillNeed(offset, length int64) { readahead.Start(p.File, offset, length) }

// Scan reads whole files pack by pack, which needs each pack only once and few of them at a time.
type Scan struct {
	*Index
	Key  Key
	Open func(Pack) (Source, error)
	// Strict also checks each chunk against its ID, which takes ten times as long as its checksum does.
	Strict bool
	// busy has a value for each goroutine that is decoding.
	busy chan struct{}
}

// piece is a chunk at one of its places in a file.
type piece struct {
	Chunk
	file  int
	start int64
}

// Verify reads and checks every chunk.
func (s Scan) Verify() error { return s.each(func(piece, []byte) error { return nil }) }

// Extract writes the files below dir, with holes for their zeros. It replaces files of the same names, and syncs nothing.
func (s Scan) Extract(dir string) error {
	if err := s.Create(dir); err != nil {
		return err
	}
	return s.Fill(dir)
}

// Create is the first half of Extract. It makes each file, as one hole.
func (x *Index) Create(dir string) error {
	for _, file := range x.Files {
		path := filepath.Join(dir, file.Name)
		// What is there may be a link to another sandbox's file, and so must not be written to.
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.RemoveAll(path)); err != nil {
			return err
		}
		empty, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(empty.Truncate(file.Size()), empty.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Fill is the second half of Extract.
func (s Scan) Fill(dir string) (err error) {
	var files []*os.File
	defer func() {
		for _, file := range files {
			err = errors.Join(err, file.Close())
		}
	}()
	for _, listed := range s.Files {
		file, err := os.OpenFile(filepath.Join(dir, listed.Name), os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	return s.each(func(p piece, content []byte) error {
		_, err := files[p.file].WriteAt(content, p.start)
		return err
	})
}

func (s Scan) each(use func(piece, []byte) error) error {
	byPack := make([][]piece, len(s.Packs))
	for i, file := range s.Files {
		var start int64
		for _, chunk := range file.Chunks {
			if chunk.Stored > 0 {
				byPack[chunk.Pack] = append(byPack[chunk.Pack], piece{chunk, i, start})
			}
			start += int64(chunk.Size)
		}
	}
	var packs errgroup.Group
	var failed atomic.Bool
	// One CPU is left for the rest of the wake, which would otherwise wait for Go's scheduler after each system call.
	s.busy = make(chan struct{}, max(runtime.GOMAXPROCS(0)-1, 1))
	packs.SetLimit(2 * packsAtOnce)
	for at, pieces := range byPack {
		packs.Go(func() error {
			if len(pieces) == 0 || failed.Load() {
				return nil
			}
			err := s.eachIn(s.Packs[at], pieces, use)
			failed.CompareAndSwap(false, err != nil)
			return err
		})
	}
	return packs.Wait()
}

func (s Scan) eachIn(pack Pack, pieces []piece, use func(piece, []byte) error) error {
	aead, err := s.Key.cipher()
	if err != nil {
		return err
	}
	source, err := s.Open(pack)
	if err != nil {
		return explain(pack, err)
	}
	defer source.Close()
	source.WillNeed(0, min(pack.Size, packSize))
	var batches errgroup.Group
	for len(pieces) > 0 {
		run := firstRunOf(pieces)
		pieces = pieces[len(run):]
		s.busy <- struct{}{}
		batches.Go(func() error {
			defer func() { <-s.busy }()
			buffer := runs.Get().(*[runBytes]byte)
			defer runs.Put(buffer)
			var length int
			for _, p := range run {
				content := buffer[length:][:p.Size]
				if err := s.readFrom(source, p.Chunk, content, aead); err != nil {
					return err
				} else if s.Strict && idOf(content) != p.ID {
					return fmt.Errorf("%w: a chunk in %s is not the one that was stored", ErrDamaged, pack.Name)
				}
				length += len(content)
			}
			return use(run[0], buffer[:length])
		})
	}
	return batches.Wait()
}

// runBytes bounds the neighbouring chunks that are passed on as one, since large writes are much faster.
const runBytes = 512 << 10

var runs = sync.Pool{New: func() any { return new([runBytes]byte) }}

func firstRunOf(pieces []piece) []piece {
	first, end := pieces[0], pieces[0].start
	for n, p := range pieces {
		if p.file != first.file || p.start != end || end+int64(p.Size)-first.start > runBytes {
			return pieces[:n]
		}
		end += int64(p.Size)
	}
	return pieces
}
