// Package logfile keeps the end of a sandbox's service output in its folder,
// where it can be read while the sandbox sleeps.
package logfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// The files hold a sandbox.LogLine on each line. Once the newer has fileBytes it replaces the older.
const (
	newer, older = "log.jsonl", "log.old.jsonl"
	fileBytes    = 1 << 20
)

// Append adds lines. It does not sync, so a power cut can lose the latest.
func Append(dir string, lines []sandbox.LogLine) error {
	// The leading newline separates these lines from an earlier line that a crash has cut short.
	text := bytes.NewBufferString("\n")
	for _, line := range lines {
		if err := json.NewEncoder(text).Encode(line); err != nil {
			return err
		}
	}
	path := filepath.Join(dir, newer)
	if info, err := os.Stat(path); err == nil && info.Size() >= fileBytes {
		if err := os.Rename(path, filepath.Join(dir, older)); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = text.WriteTo(file)
	return errors.Join(err, file.Close())
}

// Read returns the last lines that the query selects.
func Read(dir string, query sandbox.LogQuery) ([]sandbox.LogLine, error) {
	var lines []sandbox.LogLine
	for _, name := range []string{older, newer} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		for text := range bytes.Lines(data) {
			var line sandbox.LogLine
			if json.Unmarshal(text, &line) == nil && query.Selects(line) {
				lines = append(lines, line)
			}
		}
	}
	return lines[max(0, len(lines)-query.Tail):], nil
}
