package templates

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// bar shows progress on standard error, if that is a terminal.
type bar struct {
	sandbox.Progress
	visible bool

	mu    sync.Mutex // guards shown; an upload may still be counting when the answer comes
	shown string
}

func newBar() *bar { return &bar{visible: term.IsTerminal(int(os.Stderr.Fd()))} }

// Write counts the bytes of an upload.
func (b *bar) Write(data []byte) (int, error) {
	b.Done += int64(len(data))
	b.draw()
	return len(data), nil
}

func (b *bar) draw() {
	const width = 30
	line := fmt.Sprintf("%d MB sent", b.Done>>20)
	if b.Total > 0 {
		line = fmt.Sprintf("[%-*s] %d of %d MB", width, strings.Repeat("=", int(width*min(b.Done, b.Total)/b.Total)), b.Done>>20, b.Total>>20)
	}
	if b.Done == b.Total {
		line += ", unpacking"
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.visible && line != b.shown {
		b.shown = line
		fmt.Fprint(os.Stderr, "\r", line)
	}
}

func (b *bar) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shown != "" {
		fmt.Fprintln(os.Stderr)
	}
}
