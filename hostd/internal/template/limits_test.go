package template

import (
	"archive/tar"
	"bytes"
	"os"
	"testing"
)

// endless is an archive of empty files that never ends, so only a refusal while it is read can end its import.
type endless struct{ rest, entry []byte }

func (e *endless) Read(p []byte) (int, error) {
	if len(e.rest) == 0 {
		e.rest = e.entry
	}
	n := copy(p, e.rest)
	e.rest = e.rest[n:]
	return n, nil
}

func TestArchiveWithTooManyFilesIsRefusedWhileItArrives(t *testing.T) {
	var entry bytes.Buffer
	if err := tar.NewWriter(&entry).WriteHeader(&tar.Header{Name: "file"}); err != nil {
		t.Fatal(err)
	}
	_, err := spool(&endless{entry: entry.Bytes()}, os.DevNull)
	if got := refusal(err, "the archive", "is bad").Error(); got != "the template is over the limit of 600000 files and folders" {
		t.Fatal(got)
	}
}
