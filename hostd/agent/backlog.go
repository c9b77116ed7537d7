package agent

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	// A backlog keeps at least the last backlogBytes of output, unless that would take more than backlogPieces pieces.
	backlogBytes, backlogPieces = 1 << 20, 4096
	pieceBytes                  = 32 << 10
	// readerPatience is how long a command is held up for a reader that is a whole backlog behind.
	readerPatience = 10 * time.Second
)

// backlog keeps the end of a background command's output, for readers that come late or come back.
type backlog struct {
	mu      sync.Mutex // guards all below
	pieces  []sandbox.Output
	end     int64
	exit    *sandbox.Exit
	readers map[*int64]struct{} // the next offset of each
	changed chan struct{}       // closed and replaced at each change
	// expected stands in readers for a first reader that has yet to come.
	expected *int64
}

// expectReader keeps the output from its start, as if a reader were there already. It must come before any output.
func (b *backlog) expectReader() {
	b.expected = new(int64)
	b.readers[b.expected] = struct{}{}
}

func (b *backlog) expectsReader() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.expected != nil
}

func newBacklog() *backlog {
	return &backlog{readers: map[*int64]struct{}{}, changed: make(chan struct{})}
}

func (b *backlog) announce() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// await unlocks b.mu until the backlog next changes, and reports whether it changed before ctx ended.
func (b *backlog) await(ctx context.Context) bool {
	changed := b.changed
	b.mu.Unlock()
	defer b.mu.Lock()
	select {
	case <-changed:
		return true
	case <-ctx.Done():
		return false
	}
}

func (b *backlog) writer(stream string) writer {
	return func(data []byte) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if last := len(b.pieces) - 1; last >= 0 && b.pieces[last].Stream == stream && len(b.pieces[last].Data) < pieceBytes {
			b.pieces[last].Data = append(b.pieces[last].Data, data...)
		} else {
			b.pieces = append(b.pieces, sandbox.Output{Stream: stream, Offset: b.end, Data: slices.Clone(data)})
		}
		b.end += int64(len(data))
		b.announce()
		b.trim()
	}
}

// trim drops the oldest pieces. If a reader has yet to read such a piece, trim waits up to readerPatience
// and then drops the piece anyway.
func (b *backlog) trim() {
	patience, cancel := context.WithTimeout(context.Background(), readerPatience)
	defer cancel()
	for len(b.pieces) > backlogPieces || len(b.pieces) > 1 && b.end-b.pieces[1].Offset >= backlogBytes {
		needed := false
		for next := range b.readers {
			needed = needed || b.pieces[0].Offset <= *next && *next < b.pieces[1].Offset
		}
		if !needed || !b.await(patience) {
			b.pieces = slices.Delete(b.pieces, 0, 1)
		}
	}
}

func (b *backlog) close(exit sandbox.Exit) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.exit = &exit
	b.announce()
}

func (b *backlog) status() (end int64, exit *sandbox.Exit) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.end, b.exit
}

// replay sends the output from offset on, or from the oldest that is kept, and then the exit.
func (b *backlog) replay(ctx context.Context, offset int64, send func(sandbox.Output) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := min(offset, b.end)
	if len(b.pieces) > 0 {
		next = max(next, b.pieces[0].Offset)
	}
	delete(b.readers, b.expected)
	b.readers[&next], b.expected = struct{}{}, nil
	defer b.announce()
	defer delete(b.readers, &next)
	for output := (sandbox.Output{Offset: next}); ; {
		b.mu.Unlock()
		err := send(output)
		b.mu.Lock()
		if err != nil || output.Exit != nil {
			return
		}
		next = output.Offset + int64(len(output.Data))
		b.announce()
		for next == b.end && b.exit == nil {
			if !b.await(ctx) {
				return
			}
		}
		output = b.from(next)
	}
}

func (b *backlog) from(offset int64) sandbox.Output {
	for _, piece := range b.pieces {
		if skip := max(offset-piece.Offset, 0); skip < int64(len(piece.Data)) {
			return sandbox.Output{Stream: piece.Stream, Offset: piece.Offset + skip, Data: piece.Data[skip:]}
		}
	}
	return sandbox.Output{Offset: b.end, Exit: b.exit}
}
