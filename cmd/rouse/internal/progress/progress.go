// Package progress draws a bar on standard error, if that is a terminal.
package progress

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

// Bar counts bytes. It is safe for concurrent use.
type Bar struct {
	// then is the text shown after a full bar.
	then    string
	visible bool

	mu          sync.Mutex // guards all below
	done, total int64
	drawn       time.Time
	ended       bool
}

// New returns a bar that shows nothing until it has a count. then is shown after a full bar.
func New(then string) *Bar { return &Bar{then: then, visible: term.IsTerminal(int(os.Stderr.Fd()))} }

// Expect adds to the total.
func (b *Bar) Expect(bytes int64) { b.update(func() { b.total += bytes }) }

// Set replaces both counts.
func (b *Bar) Set(done, total int64) { b.update(func() { b.done, b.total = done, total }) }

// Write counts data as done.
func (b *Bar) Write(data []byte) (int, error) {
	b.update(func() { b.done += int64(len(data)) })
	return len(data), nil
}

// End leaves the bar as it stands, and moves to the next line.
func (b *Bar) End() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ended && !b.drawn.IsZero() {
		fmt.Fprintln(os.Stderr, b.line())
	}
	b.ended = true
}

func (b *Bar) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	if b.visible && !b.ended && b.done > 0 && (b.done == b.total || time.Since(b.drawn) > 100*time.Millisecond) {
		b.drawn = time.Now()
		fmt.Fprint(os.Stderr, b.line())
	}
}

func (b *Bar) line() string {
	const width, restart = 30, "\r\x1b[K"
	if b.total == 0 {
		return restart + humanize.Bytes(uint64(b.done))
	}
	done := min(b.done, b.total) // A file that is sent again counts twice.
	line := fmt.Sprintf("%s[%-*s] %s of %s", restart, width, strings.Repeat("=", int(width*done/b.total)), humanize.Bytes(uint64(done)), humanize.Bytes(uint64(b.total)))
	if done == b.total && b.then != "" {
		line += ", " + b.then
	}
	return line
}
