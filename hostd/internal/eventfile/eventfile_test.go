package eventfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/history"
)

func TestFileStaysSmallAndSurvivesACutLine(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(`{"id": "1-0", "ty`), 0o600); err != nil {
		t.Fatal(err)
	}
	var batch []sandbox.Event
	for n := 1; n <= 10_000; n++ {
		if batch = append(batch, sandbox.Event{ID: fmt.Sprint(n, "-0")}); n%500 == 0 {
			if err := errors.Join(Append(dir, batch), Append(dir, batch[:9])); err != nil {
				t.Fatal(err)
			}
			batch = nil
		}
	}
	events, err := Read(dir)
	if err != nil || len(events) != history.Length || events[0].ID != "9001-0" || events[999].ID != "10000-0" {
		t.Fatalf("got %d events, %v", len(events), err)
	}
	if info, _ := os.Stat(filepath.Join(dir, name)); info.Size() > tidyEvery {
		t.Errorf("the file has %d bytes", info.Size())
	}
}
