package template

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"testing"
)

// endless is an archive that repeats one header for ever, so only a refusal while it is read can end its import.
type endless struct{ rest, entry []byte }

func (e *endless) Read(p []byte) (int, error) {
	if len(e.rest) == 0 {
		e.rest = e.entry
	}
	n := copy(p, e.rest)
	e.rest = e.rest[n:]
	return n, nil
}

func endlessArchive(t *testing.T, header tar.Header) *endless {
	var entry bytes.Buffer
	if err := tar.NewWriter(&entry).WriteHeader(&header); err != nil {
		t.Fatal(err)
	}
	return &endless{entry: entry.Bytes()}
}

func TestArchiveWithTooManyFilesIsRefusedWhileItArrives(t *testing.T) {
	// Counting from zero would take many seconds under the race detector.
	nearlyFull, admitted := tally{entries: maxEntries - 10}, 0
	err := nearlyFull.countAll(endlessArchive(t, tar.Header{Name: "file"}), func(string) { admitted++ })
	if got := refusal(err, "the archive", "is bad").Error(); got != "the template is over the limit of 600000 files and folders" || admitted != 10 {
		t.Fatalf("after %d more files: %s", admitted, got)
	}
}

func TestSpoolAppliesTheLimitsWhileAnArchiveArrives(t *testing.T) {
	archive := endlessArchive(t, tar.Header{Name: "file", Size: MaxBytes + 1})
	// Without the limit, the import would reach the end of what it is given, and fail for that.
	if _, err := spool(io.LimitReader(archive, 1<<20), os.DevNull); !errors.Is(err, errOverLimit) {
		t.Fatal(err)
	}
}
