package gvisor

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/rouse-proxy/rouse/hostd/internal/cell"
)

// lateWriter is the input of a launcher whose daemon gets no CPU until the command has ended.
type lateWriter struct {
	io.WriteCloser
	ended chan struct{}
}

func (w lateWriter) Write(p []byte) (int, error) {
	defer func() { <-w.ended }()
	return w.WriteCloser.Write(p)
}

func TestCommandThatEndsBeforeItsInputIsClosedHasSucceeded(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "await"), []byte("read -r args"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	l, err := (&Runtime{Block: new(cell.Block), runsc: "/bin/sh"}).startLauncher()
	if err != nil {
		t.Fatal(err)
	}
	l.stdin = lateWriter{l.stdin, l.ended}
	if err := l.run(t.Context(), []string{"restore"}); err != nil {
		t.Fatal(err)
	}
}
